"""The `explorer` command: the library's verbs, with flags derived from their settings."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import explorer as ex
from explorer.core.errors import InputError
from explorer.core.options import Settings
from explorer.nas.settings import TABLE_SUFFIXES
from explorer.verbs import VERBS, Verb


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    given = vars(_parser().parse_args(words))
    verb = given.pop("verb")
    if verb == "serve":
        return _serve(**given)
    try:
        _run(verb, given, command=shlex.join(["explorer", *words]))
    except InputError as error:
        print(f"explorer {verb}: {error}", file=sys.stderr)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="explorer", description="Explore the robustness of image classifiers.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="verb")
    serve = verbs.add_parser("serve", help="Start the dashboard.")
    serve.add_argument("--port", type=int, default=5006)
    serve.add_argument("--show", action="store_true", help="Open a browser.")
    serve.add_argument("--share", action="store_true", help="Let other machines in, with no password.")
    for name, verb in VERBS.items():
        each = verbs.add_parser(name, help=verb.summary, description=verb.summary, argument_default=argparse.SUPPRESS)
        if verb.subject is not None:
            each.add_argument("model", **verb.subject)
        each.add_argument("images", help="A bundled set, a folder, a picture, Parquet, .npz, or a saved result.")
        each.add_argument("--split", help="train or test.")
        each.add_argument("--limit", help="Read only the first images.")
        each.add_argument("--device", help="cuda, mps or cpu.")
        each.add_argument("--output", required=verb.makes_model, help="The file to save to.")
        for flag, declared in verb.arguments.items():
            each.add_argument(flag, **declared)
        _add_options(each, verb.settings)
    return parser


def _add_options(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for option in settings.options().values():
        flag = "--" + option.name.replace("_", "-")
        text = option.help + ("" if option.default is None else f" Default: {option.default}.")
        if option.kind is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            parser.add_argument(flag, choices=option.choices or None, help=text)


def _run(name: str, given: dict[str, Any], command: str) -> None:
    verb = VERBS[name]
    # Bad options and paths are refused before torch loads, and before hours of work.
    verb.settings.of(**{each: given[each] for each in given.keys() & verb.settings.options().keys()})
    output, numbers_only, source = given.pop("output", None), given.pop("numbers_only", False), given["images"]
    exports = {each: given.pop(each) for each in ("log", "write_architecture") if each in given}
    model_source = given.get("model")
    if output is not None and Path(output).is_dir():
        raise InputError(f"{output} is a folder. Give --output the name of a file.")
    if output is not None and verb.resumes:
        given["checkpoint"] = Path(f"{output}.unfinished").expanduser()
    if isinstance(given.get("eps"), list) and len(given["eps"]) == 1:
        given["eps"] = given["eps"][0]
    subject = [] if verb.subject is None else [_models(given.pop("model"), given.pop("device", None))]
    images = _images(verb, given, subject[0] if subject else None)
    if "reversal" in given:
        given["reversal"] = ex.load_result(given["reversal"])
    result = getattr(ex, name.replace("-", "_"))(*subject, images, **given)
    print(result)
    if name == "fit-reverser":
        result.head.blueprint["command"] = command
    else:
        # A result that builds on saved ones needs their commands too.
        earlier = [
            each
            for given_result in (images, given.get("reversal"))
            for each in getattr(given_result, "command", "").split(" && ")
        ]
        if isinstance(model_source, str) and Path(model_source).is_file():
            earlier.insert(0, subject[0].card.get("command", ""))
        result.command = " && ".join(dict.fromkeys(filter(None, [*earlier, command])))
    if name == "train":
        result.model.card.update(command=command, data=source)
    if output is not None:
        print(f"Saved {(result.without_images() if numbers_only else result).save(output)}")
    for kind, path in exports.items():
        print(f"Saved {(result.write_log if kind == 'log' else result.write_architecture)(path)}")
    if "checkpoint" in given and result.finished:
        given["checkpoint"].unlink()


def _models(source: str | list[str], device: str | None) -> Any:
    """Several models go by the names that were typed."""
    if isinstance(source, str):
        return ex.load_model(source, device=device)
    return {each: ex.load_model(each, device=device) for each in source}


def _images(verb: Verb, given: dict[str, Any], model: Any) -> Any:
    """Takes the options that choose the images out of `given`."""
    from explorer.attacks.result import AttackResult
    from explorer.data.load import load_for_fitting
    from explorer.training.start import is_new

    source, reading = given.pop("images"), {name: given.pop(name) for name in ("split", "limit") if name in given}
    if verb.reads_tables and Path(source).suffix.lower() in TABLE_SUFFIXES:
        return source
    if source.endswith(".safetensors") or verb.needs_attack:
        result = ex.load_result(source)
        if not reading:
            return result
        images = ex.load_images(result, **reading)
        return result[: len(images)] if isinstance(result, AttackResult) else images
    if isinstance(model, dict):
        model = next(iter(model.values()))
    if "architecture" in given and not is_new(given["architecture"]):
        model = given["architecture"] = ex.load_model(given["architecture"], device=given.get("device"))
    return (load_for_fitting if verb.learns and "split" not in reading else ex.load_images)(
        source, model=model, **reading
    )


def _serve(port: int, show: bool, share: bool) -> int:
    command = [sys.executable, "-m", "panel", "serve", str(Path(__file__).parent), "--port", str(port)]
    command += ["--show"] if show else []
    # --args takes the rest of the line, so it comes last.
    command += ["--allow-websocket-origin", "*", "--args", "--share"] if share else ["--address", "localhost"]
    try:
        return subprocess.call(command)
    except KeyboardInterrupt:
        return 0
