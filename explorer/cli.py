"""The `explorer` command: the library's verbs, with flags derived from their settings."""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import explorer as ex
from explorer.attacks.settings import AttackSettings, BudgetSettings, EvaluateSettings, LandscapeSettings
from explorer.causal.settings import AttributionSettings, EffectSettings
from explorer.core.errors import InputError
from explorer.core.options import Settings
from explorer.nas.settings import SearchSettings
from explorer.reversal.settings import FitSettings, ReverseSettings
from explorer.smoothing.settings import CertifySettings
from explorer.training.settings import TrainSettings

_VERBS: dict[str, tuple[type[Settings], str]] = {
    "attack": (AttackSettings, "Look for adversarial images."),
    "evaluate": (EvaluateSettings, "Measure robust accuracy under a cascade of attacks."),
    "load-adversarial": (BudgetSettings, "Judge adversarial images that were made elsewhere."),
    "export": (Settings, "Write a saved attack as PNG files, arrays and a table."),
    "loss-landscape": (LandscapeSettings, "Map the loss around the images of a saved attack."),
    "attributions": (AttributionSettings, "Attribute predictions to pixels."),
    "reverse": (ReverseSettings, "Run the reverse attack."),
    "fit-reverser": (FitSettings, "Fit a contrastive head, and save the model with it."),
    "causal-effects": (EffectSettings, "Measure each patch's effect."),
    "certify": (CertifySettings, "Certify by randomized smoothing."),
    "search": (SearchSettings, "Search for a robust architecture."),
    "train": (TrainSettings, "Train a classifier."),
}
_WITHOUT_MODEL = ("search", "train")
_ON_SAVED_ATTACKS = ("export", "loss-landscape")
_MAKING_MODELS = ("train", "fit-reverser")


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
    for verb, (settings, summary) in _VERBS.items():
        each = verbs.add_parser(verb, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        if verb not in _WITHOUT_MODEL:
            each.add_argument("model", help="A bundled name, timm/<name>, or a saved model.")
        each.add_argument("images", help="A bundled set, a folder, a picture, Parquet, .npz, or a saved result.")
        each.add_argument("--split", help="train or test.")
        each.add_argument("--limit", help="Read only the first images.")
        each.add_argument("--device", help="cuda, mps or cpu.")
        each.add_argument("--output", required=verb in _MAKING_MODELS, help="The file to save to.")
        _add_options(each, settings)
    verbs.choices["attack"].add_argument("--target", help="A class index or name, random or least-likely.")
    verbs.choices["evaluate"].add_argument("--eps", nargs="+", help="The budget, or several for the curve.")
    verbs.choices["evaluate"].add_argument("--numbers-only", action="store_true", help="Save without the images.")
    verbs.choices["load-adversarial"].add_argument("adversarial", help="A folder, .npz or Parquet file.")
    verbs.choices["load-adversarial"].add_argument("--target", help="The class that the attack aimed at.")
    verbs.choices["export"].add_argument("folder", help="A new folder.")
    verbs.choices["attack"].add_argument("--surrogate", help="Make the images on this other model.")
    verbs.choices["causal-effects"].add_argument("--explain", help="predicted, label, or a class index or name.")
    verbs.choices["certify"].add_argument("--decide-at", nargs="+", help="Stop once these radii are decided.")
    verbs.choices["train"].add_argument("--architecture", help="small-resnet, small-vit, or a model to start from.")
    return parser


def _add_options(parser: argparse.ArgumentParser, settings: type[Settings]) -> None:
    for option in settings.options().values():
        flag = "--" + option.name.replace("_", "-")
        text = option.help + ("" if option.default is None else f" Default: {option.default}.")
        if option.kind is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=text)
        else:
            parser.add_argument(flag, choices=option.choices or None, help=text)


def _run(verb: str, given: dict[str, Any], command: str) -> None:
    settings = _VERBS[verb][0]
    # Bad options and paths are refused before torch loads, and before hours of work.
    settings.of(**{name: given[name] for name in given.keys() & settings.options().keys()})
    output = given.pop("output", None)
    if output is not None and Path(output).is_dir():
        raise InputError(f"{output} is a folder. Give --output the name of a file.")
    numbers_only = given.pop("numbers_only", False)
    if isinstance(given.get("eps"), list) and len(given["eps"]) == 1:
        given["eps"] = given["eps"][0]
    model = None if verb in _WITHOUT_MODEL else ex.load_model(given.pop("model"), device=given.pop("device", None))
    images = _images(verb, given, model)
    result = getattr(ex, verb.replace("-", "_"))(*([] if model is None else [model]), images, **given)
    print(result)
    if verb == "fit-reverser":
        result.head.blueprint["command"] = command
    else:
        result.command = command
    if verb == "train":
        result.model.card["command"] = command
    if output is not None:
        print(f"Saved {(result.without_images() if numbers_only else result).save(output)}")


def _images(verb: str, given: dict[str, Any], model: Any) -> Any:
    """Takes the options that choose the images out of `given`."""
    from explorer.attacks.result import AttackResult
    from explorer.data.load import load_for_fitting
    from explorer.training.train import ARCHITECTURES

    source, reading = given.pop("images"), {name: given.pop(name) for name in ("split", "limit") if name in given}
    if source.endswith(".safetensors") or verb in _ON_SAVED_ATTACKS:
        result = ex.load_result(source)
        if not reading:
            return result
        images = ex.load_images(result, **reading)
        return result[: len(images)] if isinstance(result, AttackResult) else images
    if given.get("architecture", ARCHITECTURES[0]) not in ARCHITECTURES:
        model = given["architecture"] = ex.load_model(given["architecture"], device=given.get("device"))
    learns = verb in (*_WITHOUT_MODEL, *_MAKING_MODELS) and "split" not in reading
    return (load_for_fitting if learns else ex.load_images)(source, model=model, **reading)


def _serve(port: int, show: bool, share: bool) -> int:
    command = [sys.executable, "-m", "panel", "serve", str(Path(__file__).parent), "--port", str(port)]
    command += ["--show"] if show else []
    # --args takes the rest of the line, so it comes last.
    command += ["--allow-websocket-origin", "*", "--args", "--share"] if share else ["--address", "localhost"]
    try:
        return subprocess.call(command)
    except KeyboardInterrupt:
        return 0
