"""Working out a call, a step at a time. The page's rules for loading and its checkpoints are applied here."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import explorer
from explorer.app import catalog, checkpoints, uploads
from explorer.app.call import Call, Expression, Given, Part, Upload, expressions_in
from explorer.calls import start
from explorer.causal.effects import run_refinement
from explorer.causal.result import EffectResult
from explorer.core.progress import Progress, Run, stage

Values = dict[Expression, Any]

_RESUMED = ("certify", "compare_defences", "evaluate", "search", "sweep_pairing", "train")
# Of a job's progress bar, for each input that is itself a long run.
_SHARE_OF_AN_INPUT = 0.1


def perform(call: Expression, known: Values, *, resumes: bool) -> Run[Any]:
    """Adds to `known` the values of the call's inputs, as far as they are missing."""
    done = 0.0
    for each in _missing_inputs(call, known):
        is_long = isinstance(each, Call) and isinstance(each.function, str) and not each.function.startswith("load_")
        known[each] = yield from stage(_one(each, known, resumes=False), done, _SHARE_OF_AN_INPUT * is_long)
        done += _SHARE_OF_AN_INPUT * is_long
    if call in known:
        return known[call]
    last = _one(call, known, resumes=resumes)
    return (yield from stage(last, done, 1 - done) if done else last)


def needed_for(call: Expression, known: Values) -> Values:
    """The known values that the call rests on. A job holds no others, so that those can be freed."""
    needed = {call: known[call]} if call in known else {}
    for each in expressions_in(call.inputs):
        needed |= needed_for(each, known)
    return needed


def _missing_inputs(call: Expression, known: Values) -> Iterator[Expression]:
    for each in () if call in known else expressions_in(call.inputs):
        yield from _missing_inputs(each, known)
        if each not in known:
            yield each


def _one(call: Expression, known: Values, *, resumes: bool) -> Run[Any]:
    match call:
        case Given():
            return call.value
        case Part(whole=whole, which=which):
            return getattr(known[whole], which) if isinstance(which, str) else known[whole][which]
    assert isinstance(call, Call)
    arguments, options = _filled(call.inputs, known)
    if not isinstance(call.function, str):
        made = call.function(*arguments, **options)
    else:
        options |= zip(inspect.signature(getattr(explorer, call.function)).parameters, arguments, strict=False)
        if resumes and call.function in _RESUMED:
            with checkpoints.file_for(call) as path:
                return (yield from _start(call.function, **options, checkpoint=path))
        made = _THE_PAGES_WAY[call.function](**options) if call.function in _THE_PAGES_WAY else None
        made = _start(call.function, **options) if made is None else made
    return (yield from made) if inspect.isgenerator(made) else made


def _start(function: str, /, **options: Any) -> Run[Any]:
    if isinstance(options.get("images"), Upload):
        options["images"] = uploads.open_training_set(options["images"])
    return (yield from start(function, **options))


def _filled(value: Any, known: Values) -> Any:
    if isinstance(value, list):
        return [_filled(each, known) for each in value]
    if isinstance(value, dict):
        return {name: _filled(each, known) for name, each in value.items()}
    return known[value] if isinstance(value, Expression) else value


def _effects_after_a_preview(model: Any, **options: Any) -> Run[EffectResult]:
    """The same maps, with an estimate from one gradient to look at in the meantime."""
    preview = yield from stage(start("causal_effects", model=model, **options, exact=False), 0, 0)
    yield Progress(0, 1, lambda: replace(preview))
    return (yield from run_refinement(model, preview))


# Names and files come from the browser, so they never reach the library's loaders unchecked.
_THE_PAGES_WAY: dict[str, Callable[..., Any]] = {
    "load_model": catalog.open_model,
    "load_images": catalog.open_images,
    "load_result": lambda path: uploads.open_curve(path),
    "causal_effects": _effects_after_a_preview,
}
