"""Working out a call, a step at a time. The page's rules for loading and its checkpoints are applied here."""

from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import explorer
from explorer.app import catalog, uploads
from explorer.app.call import Call, Expression, Given, Part, Upload, expressions_in
from explorer.calls import start
from explorer.causal.effects import run_refinement
from explorer.causal.result import EffectResult
from explorer.core.progress import Progress, Run, stage
from explorer.run import unfinished
from explorer.verbs import VERBS

Values = dict[Expression, Any]

# Of a job's progress bar, for each input that is itself a long run.
_SHARE_OF_AN_INPUT = 0.1


def perform(call: Expression, known: Values, *, resumes: bool) -> Run[Any]:
    """Adds to `known` the values of the call's inputs, as far as they are missing."""
    done = 0.0
    for each in _missing_inputs(call, known):
        is_long = isinstance(each, Call) and each.function in VERBS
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
    function = call.function
    if isinstance(function, str):
        usual = partial(start, function) if function in VERBS else getattr(explorer, function)
        function = _THE_PAGES_WAY.get(function, usual)
    is_kept = resumes and call.function in VERBS and "checkpoint" in VERBS[str(call.function)].execution
    with unfinished.file_for(call.key) if is_kept else nullcontext() as path:
        made = function(*arguments, **options, **({"checkpoint": path} if path else {}))
        if not isinstance(made, Generator):
            return made
        # Only a public function promises that its finished part is a result.
        return (yield from made if isinstance(call.function, str) else stage(made, 0, 1))


def _filled(value: Any, known: Values) -> Any:
    if isinstance(value, list):
        return [_filled(each, known) for each in value]
    if isinstance(value, dict):
        return {name: _filled(each, known) for name, each in value.items()}
    return known[value] if isinstance(value, Expression) else value


def _effects_after_a_preview(model: Any, images: Any, **options: Any) -> Run[EffectResult]:
    """The same maps, with an estimate from one gradient to look at in the meantime."""
    preview = yield from stage(start("causal_effects", model, images, **options, exact=False), 0, 0)
    yield Progress(0, 1, lambda: preview)
    return (yield from run_refinement(model, preview))


def _train(images: Any, **options: Any) -> Run[Any]:
    return start("train", uploads.open_training_set(images) if isinstance(images, Upload) else images, **options)


# Names and files come from the browser, so they never reach the library's loaders unchecked.
_THE_PAGES_WAY: dict[str, Callable[..., Any]] = {
    "load_model": catalog.open_model,
    "load_images": catalog.open_images,
    "load_result": uploads.open_curve,
    "train": _train,
    "causal_effects": _effects_after_a_preview,
}
