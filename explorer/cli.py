"""The `explorer` command: the library's verbs, with flags derived from their settings."""

import argparse
import runpy
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import explorer as ex
from explorer.core.errors import InputError
from explorer.core.flags import (
    IMAGE_FLAGS,
    IMAGES_HELP,
    MODEL_FLAGS,
    MODEL_HELP,
    add_flags,
    add_launch_flags,
    flag_of,
    take,
)
from explorer.core.options import TABLE_SUFFIXES, Settings
from explorer.delivery import Delivery
from explorer.verbs import COMMON, SHOW, VERBS, Verb

_REPORT_FLAGS = {
    "html": {"help": "Also write the result as one page that opens offline."},
    "figure": {"help": "Also write its figure, as .svg or .png."},
}
_WRITING_FLAGS: dict[str, dict[str, dict[str, Any]]] = {
    "certify": {"log": {"help": "Also write a log in Cohen et al.'s format."}},
    "search": {"write-architecture": {"help": "Also write the result as JSON, for train."}},
}
# As shells report a program that Ctrl-C ended.
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    given = vars(_parser().parse_args(words))
    name, delivery = given.pop("verb"), None
    verb = VERBS.get(name.replace("-", "_"), SHOW)
    try:
        if name == "serve":
            return _serve(**given)
        # Bad options and paths are refused before hours of work.
        verb.settings(**{each: given[each] for each in given.keys() & verb.settings.options().keys()})
        _import_torch()
        delivery = Delivery(verb, given)
        if verb is SHOW:
            delivery.write(ex.load_result(given["result"]))
        else:
            _run(name.replace("-", "_"), given, delivery, words)
    except InputError as error:
        print(f"explorer {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        advice = " The same command goes on from where it stopped." if delivery and delivery.can_resume() else ""
        print(f"explorer {name}: interrupted.{advice}", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _import_torch() -> None:
    """With Ctrl-C put off until it has loaded: torch swallows one that comes while it imports NumPy."""
    if threading.current_thread() is not threading.main_thread():
        return
    presses = []
    handler = signal.signal(signal.SIGINT, lambda *_: presses.append(True))
    try:
        import torch  # noqa: F401
    finally:
        signal.signal(signal.SIGINT, handler)
    if presses:
        signal.raise_signal(signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="explorer", description="Explore the robustness of image classifiers.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="verb")
    serve = verbs.add_parser("serve", help="Start the dashboard.")
    serve.add_argument("--port", type=int, default=5006)
    serve.add_argument("--show", action="store_true", help="Open a browser.")
    add_launch_flags(serve)
    show = verbs.add_parser("show", help=SHOW.summary)
    show.add_argument("result", help="A saved result, or a certification log.")
    add_flags(show, _REPORT_FLAGS)
    for name, verb in VERBS.items():
        if verb.is_command:
            about: dict[str, Any] = {"help": verb.summary, "description": verb.summary}
            _add_verb(verbs.add_parser(name.replace("_", "-"), **about, argument_default=argparse.SUPPRESS), name, verb)
    return parser


def _add_verb(parser: argparse.ArgumentParser, name: str, verb: Verb) -> None:
    if verb.models is not None:
        parser.add_argument("model", help=MODEL_HELP, nargs="+" if verb.models == "several" else None)
    parser.add_argument("images", help=IMAGES_HELP)
    add_flags(parser, (MODEL_FLAGS if verb.takes_one_model else {}) | IMAGE_FLAGS)
    parser.add_argument("--device", help=COMMON["device"].help)
    parser.add_argument("--output", required=verb.makes is not None, help="The file to save to.")
    add_flags(parser, ({} if verb.adds_to_model else _REPORT_FLAGS) | _WRITING_FLAGS.get(name, {}))
    for key, argument in (verb.arguments | {each: COMMON[each] for each in verb.execution}).items():
        if argument.flag is not None:
            flag = key if argument.is_positional else "--" + key.replace("_", "-")
            parser.add_argument(flag, help=argument.help, **argument.flag)
    _add_options(parser, verb.settings)


def _add_options(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for option in settings.options().values():
        flag = "--" + option.name.replace("_", "-")
        text = option.help + ("" if option.default is None else f" Default: {option.default}.")
        if option.kind is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            parser.add_argument(flag, choices=option.choices or None, help=text)


def _run(name: str, given: dict[str, Any], delivery: Delivery, words: list[str]) -> None:
    stops: list[BaseException] = []
    if delivery.unfinished is not None:
        given["checkpoint"] = delivery.unfinished
    result = _compute(name, given, shlex.join(["explorer", *words]), stops.append)
    delivery.write(result, is_part=bool(stops))
    if stops:
        raise stops[0]
    # The work so far stays until every file is written.
    delivery.forget_unfinished()


def _compute(name: str, given: dict[str, Any], command: str, on_stop: Callable[[BaseException], object]) -> Any:
    from explorer.calls import start
    from explorer.run.finish import finish

    verb, source, model_source = VERBS[name], given["images"], given.get("model")
    if isinstance(given.get("eps"), list) and len(given["eps"]) == 1:
        given["eps"] = given["eps"][0]
    loading = take(given, MODEL_FLAGS) if verb.takes_one_model else {}
    subject = [] if verb.models is None else [_models(given.pop("model"), given.pop("device", None), loading)]
    images = _images(verb, given, subject[0] if subject else _model_to_train(given, loading))
    if "reversal" in given:
        given["reversal"] = ex.load_result(given["reversal"])
    result = finish(start(name, *subject, images, **given), name, on_stop)
    if verb.adds_to_model:
        result.head.blueprint["command"] = command
        return result
    # A result that builds on saved ones needs their commands too.
    earlier = [each for made in (images, given.get("reversal")) for each in getattr(made, "command", "").split(" && ")]
    if isinstance(model_source, str) and Path(model_source).is_file():
        earlier.insert(0, subject[0].card.get("command", ""))
    result.command = " && ".join(dict.fromkeys(filter(None, [*earlier, command])))
    if name == "train":
        result.model.card.update(command=command, data=source)
    return result


def _models(source: str | list[str], device: str | None, loading: dict[str, Any]) -> Any:
    """Several models go by the names that were typed."""
    if isinstance(source, str):
        return ex.load_model(source, device=device, **loading)
    return {each: ex.load_model(each, device=device) for each in source}


def _model_to_train(given: dict[str, Any], loading: dict[str, Any]) -> Any:
    """The model that --architecture names, if it names one. It takes that place in `given`."""
    from explorer.training.start import is_new

    if "architecture" in given and not is_new(given["architecture"]):
        given["architecture"] = ex.load_model(given["architecture"], device=given.get("device"), **loading)
        return given["architecture"]
    if loading:
        raise InputError(f"{flag_of(next(iter(loading)))} is for an --architecture that is a model already.")
    return None


def _images(verb: Verb, given: dict[str, Any], model: Any) -> Any:
    """Takes the options that choose the images out of `given`."""
    from explorer.attacks.result import AttackResult
    from explorer.data.load import load_for_fitting
    from explorer.training.common_task import reader_for

    source, reading = given.pop("images"), take(given, IMAGE_FLAGS)
    if verb.reads_tables and Path(source).suffix.lower() in TABLE_SUFFIXES:
        return source
    if source.endswith(".safetensors") or verb.needs_attack:
        result = ex.load_result(source)
        if not reading:
            return result
        images = ex.load_images(result, **reading)
        return result[: len(images)] if isinstance(result, AttackResult) else images
    if isinstance(model, dict):
        model = reader_for(list(model.values()))
    load = load_for_fitting if verb.learns and "split" not in reading else ex.load_images
    images = load(source, model=model, **reading)
    for line in images.describe_mapping():
        print(line)
    return images


def _serve(port: int, show: bool, share: bool, **launch: Any) -> int:
    command = ["panel", "serve", str(Path(__file__).parent), "--port", str(port)]
    command += ["--show"] if show else []
    command += ["--allow-websocket-origin", "*"] if share else ["--address", "localhost"]
    # --args takes the rest of the line, so it comes last.
    command += ["--args", *["--share"] * share]
    for name, value in launch.items():
        command += [flag_of(name), *(value if isinstance(value, list) else [value])]
    # In this process, so that stopping the command stops the server.
    sys.argv = command
    runpy.run_module("panel", run_name="__main__")
    return 0
