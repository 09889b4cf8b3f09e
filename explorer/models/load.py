"""`load_model`: every kind of model source, as a `Classifier`."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.device import choose_device
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError, a_kind
from explorer.core.options import Settings, option
from explorer.core.pipeline import private_copy
from explorer.core.storage import PathLike
from explorer.core.unwrap import unwrapped
from explorer.models.checkpoints import (
    DEFENCE_KIND,
    load_weights,
    other_class_count,
    read_checkpoint,
    restore,
    restore_defence,
)
from explorer.models.hugging_face import load_hugging_face, refuse_several_labels
from explorer.models.own_code import make_own_network, names_code
from explorer.models.programs import is_program, open_program
from explorer.models.purifier import BEHIND_PURIFIER, Purifying, behind_defences, behind_purifier
from explorer.models.weight_choice import Choice, choose_weights, stored_normaliser

ModelSource = nn.Module | PathLike
LIBRARIES = ("timm/", "torchvision/", "hf/")
STATED_RESIZE = "shorter-side"
"""The crop mode of `resize=`."""


class _Numbers(Settings):
    size: int = option(224, "A side of the model's input.", low=1, high=8192)
    resize: int = option(256, "The shorter side before the crop.", low=1, high=8192)
    threshold: float = option(0.0, "Of a single output.")


def bundled_models() -> list[str]:
    return sorted(path.stem for path in (ASSETS / "models").glob("*.safetensors"))


def bundled_defences() -> list[str]:
    """Denoisers, each of which loads with the bundled model that it stands in front of."""
    return sorted(path.stem for path in (ASSETS / "defences").glob("*.safetensors"))


def load_model(
    source: ModelSource,
    *,
    weights: PathLike | None = None,
    weights_key: str | None = None,
    mean: float | Sequence[float] | str | None = None,
    std: float | Sequence[float] | str | None = None,
    classes: Sequence[str] | PathLike | None = None,
    size: int | Sequence[int] | str | None = None,
    resize: int | str | None = None,
    interpolation: str | None = None,
    output: int | str | None = None,
    threshold: float | str | None = None,
    device: str | torch.device | None = None,
) -> Classifier:
    """A classifier from pixels in [0, 1] to logits.

    Args:
        source: A bundled name; "timm/<name>", "torchvision/<name>" or "hf/<owner>/<name>"; the path of a saved
            model or of a transformers folder; any `nn.Module`; or code to run: "file.py:Name", or the path of a
            TorchScript or .pt2 file.
        weights: A saved model, state dict or safetensors file, loaded into a copy of `source`; or a defence
            from `robustify`, to stand in front of it.
        weights_key: Which weights to take from a file that holds several: "raw", "ema", or their key or prefix.
        mean: What the network expects to be taken from each channel. The classifier does that itself, after
            any purifier or denoiser.
        std: What it expects each channel to be divided by, likewise.
        classes: The names of the classes, in the order of the outputs, or a text file with one on each line.
        size: The side, or the height and width, to which images are fitted for this model.
        resize: The shorter side before the centre crop to `size`, as in torchvision's `Resize` and `CenterCrop`.
        interpolation: "bilinear" or "bicubic". The default is bilinear with `resize`, and else the model's own.
        output: The position or name of the class scores, for a network that returns several things.
        threshold: For a network with one output: class 1 is where the output, as it is returned, is above this.
            The default is 0 for a logit and 0.5 for a probability.
        device: Where methods run. The default is CUDA, else MPS, else the CPU.
    """
    chosen = choose_device(device)
    if weights is None and weights_key is not None:
        raise InputError("weights_key chooses among the weights in a file. Give that file as weights=.")
    with global_state_kept(), torch.inference_mode(False):
        if weights is None:
            model = _open(source, chosen, pretrained=True)
        else:
            model = _with_weights(source, chosen, Path(weights).expanduser(), weights_key)
    if device is not None and model.device != chosen:
        model = model.but(device=chosen)
    if mean is not None:
        model = _normalising(model, mean=_per_channel("mean", mean))
    if std is not None:
        if min(divisors := _per_channel("std", std)) <= 0:
            raise InputError(f"std must be above zero, not {std}.")
        model = _normalising(model, std=divisors)
    if (spec := _with_geometry(model.spec, size, resize, interpolation)) != model.spec:
        model = model.but(spec=spec)
    if isinstance(classes, str | os.PathLike):
        classes = _names_in(Path(classes).expanduser())
    if classes is not None:
        names = list(classes)
        model = model.but(classes=names, readout=replace(model.readout, class_count=len(names)))
    if output is not None:
        if not isinstance(output, int | str) or isinstance(output, bool):
            raise InputError(f"output must be a position or a name, not {output!r}.")
        model = _reading_out(model, output=output)
    if threshold is not None:
        model = _reading_out(model, threshold=_Numbers.of(threshold=threshold).threshold)
    return model


def bpda(model: ModelSource, purifier: Callable[[torch.Tensor], Any]) -> Classifier:
    """A model that purifies before it classifies, and whose gradient takes the purifier for the identity.

    Args:
        model: As for `load_model`.
        purifier: From a batch of pixels to one of the same shape. It need not be differentiable.
    """
    if not callable(purifier):
        raise InputError(f"The purifier must be a function of a batch of images, not {a_kind(purifier)}.")
    return behind_purifier(Purifying(purifier), load_model(model))


def _normalising(model: Classifier, **changes: Any) -> Classifier:
    return behind_defences(model, lambda inner: inner.but(spec=replace(inner.spec, **changes)))


def _reading_out(model: Classifier, **changes: Any) -> Classifier:
    return behind_defences(model, lambda inner: inner.but(readout=replace(inner.readout, **changes)))


def _with_geometry(spec: InputSpec, size: Any, resize: Any, interpolation: str | None) -> InputSpec:
    if size is not None:
        sides = [_Numbers.of(size=each).size for each in _per_channel("size", size)]
        if len(sides) > 2:
            raise InputError(f"size must be a side, or a height and a width, not {size!r}.")
        crop_mode = "center" if spec.crop_mode == STATED_RESIZE else spec.crop_mode
        spec = replace(spec, size=[sides[0], sides[-1]], crop_fraction=1.0, crop_mode=crop_mode)
    if resize is not None:
        shorter = _Numbers.of(resize=resize).resize
        if spec.size is None or shorter < max(spec.size):
            raise InputError(f"resize={shorter} comes before a centre crop. Give that as size=, of at most {shorter}.")
        # The size before the crop is rounded down, so aim between two whole numbers.
        fraction = min(spec.size) / (shorter + 0.5)
        spec = replace(spec, crop_fraction=fraction, crop_mode=STATED_RESIZE, interpolation="bilinear")
    if interpolation not in (None, "bilinear", "bicubic"):
        raise InputError(f"interpolation must be bilinear or bicubic, not {interpolation!r}.")
    return replace(spec, interpolation=interpolation or spec.interpolation)


def _open(source: ModelSource, device: torch.device, *, pretrained: bool, class_count: int | None = None) -> Classifier:
    if names_code(source):
        source = make_own_network(str(source))
    if isinstance(source, nn.Module):
        source = unwrapped(source)
    if isinstance(source, Classifier):
        return source
    if isinstance(source, nn.Module):
        for layer in source.modules():
            refuse_several_labels(vars(layer).get("config"), type(source).__name__)
        first = next((each for each in source.modules() if isinstance(each, nn.Conv2d | nn.Linear)), None)
        # Wider first layers follow a rearrangement of the pixels, and say nothing about the input.
        channels = first.in_channels if isinstance(first, nn.Conv2d) and first.in_channels in (1, 3) else None
        return Classifier(source, name=type(source).__name__, spec=InputSpec(channels), device=device)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A model is a name, a path or an nn.Module, not {a_kind(source)}.")
    if source in bundled_models():
        return _open_file(ASSETS / "models" / f"{source}.safetensors", device).but(name=source)
    if source in bundled_defences():
        return _open_file(ASSETS / "defences" / f"{source}.safetensors", device).but(name=source)
    path = Path(source).expanduser()
    if is_program(path):
        network, spec = open_program(path, device)
        return Classifier(network, name=path.name, spec=spec, device=device)
    if path.is_file():
        return _open_file(path, device)
    if (path / "config.json").is_file():
        return load_hugging_face(path, device, pretrained=pretrained, class_count=class_count)
    if str(source).startswith(LIBRARIES):
        return _open_by_name(str(source), device, pretrained=pretrained, class_count=class_count)
    raise InputError(
        f"{str(source)!r} is not a file, a name that starts with {', '.join(LIBRARIES)}, "
        f"or a bundled model ({', '.join(bundled_models())})."
    )


def _open_by_name(name: str, device: torch.device, *, pretrained: bool, class_count: int | None) -> Classifier:
    library, _, rest = name.partition("/")
    loader: Callable[..., Classifier]
    if library == "timm":
        from explorer.models.timm_models import load_timm as loader
    elif library == "torchvision":
        from explorer.models.torchvision_models import load_torchvision as loader
    else:
        loader = load_hugging_face
    return loader(rest, device, pretrained=pretrained, class_count=class_count)


def _open_file(path: PathLike, device: torch.device) -> Classifier:
    description, state_dicts = read_checkpoint(path)
    tensors = state_dicts.get("", {})
    if description.get("kind") != DEFENCE_KIND:
        return restore(description, tensors, device)
    stored = description["fields"]
    black_box = (
        _open(stored["model_name"], device, pretrained=True) if stored["model_name"] in bundled_models() else None
    )
    if black_box is None or black_box.weights_hash() != stored["model_hash"]:
        raise InputError("This file holds a defence without its black box: use load_model(black_box, weights=path).")
    return restore_defence(stored | tensors, black_box)


def _with_weights(source: ModelSource, device: torch.device, path: Path, key: str | None) -> Classifier:
    description: dict[str, Any]
    if is_program(path):
        description, state_dicts = {}, {"": dict(open_program(path, device)[0].state_dict())}
    else:
        description, state_dicts = read_checkpoint(path)
    if description.get("kind") == DEFENCE_KIND:
        return restore_defence(description["fields"] | state_dicts[""], _open(source, device, pretrained=True))
    model = _open(source, device, pretrained=False)
    choice = Choice(state_dicts[""]) if description else choose_weights(model.network, state_dicts, key)
    is_named = isinstance(source, str) and source.startswith(LIBRARIES)
    if is_named and (class_count := other_class_count(model.network, choice.weights)) is not None:
        model = _open(source, device, pretrained=False, class_count=class_count)
    network = private_copy(model.network)
    if description:
        return restore(description, choice.weights, model.device, network)
    load_weights(network, choice.weights)
    normaliser, unused = stored_normaliser(choice.beside)
    told = list(choice.warnings)
    if unused:
        told.append(
            f"{path.name} also holds {', '.join(unused[:6])}{', ...' * (len(unused) > 6)}, which the model does not "
            "use. If they normalise its input, give mean= and std=."
        )
    for each in told:
        warnings.warn(each, stacklevel=3)
    model = model.but(
        network=network,
        name=f"{model.name} ({choice.title})" if choice.title else model.name,
        head=None,
        card={name: each for name, each in model.card.items() if name == BEHIND_PURIFIER},
    )
    return _normalising(model, **normaliser) if normaliser else model


def _names_in(path: Path) -> list[str]:
    try:
        names = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeError) as error:
        raise InputError(f"classes must be a list of names, or a UTF-8 file with one on each line: {error}") from error
    if not names:
        raise InputError(f"{path} is empty. It must have a class name on each line.")
    return names


def _per_channel(name: str, values: Any) -> list[float]:
    """Text may be typed as 0.5, 0.4, 0.3 or copied from code, with its brackets."""
    try:
        parts = [part for each in np.ravel(values).tolist() for part in re.findall(r"[^\s,()\[\]]+", str(each))]
        numbers = np.asarray(parts, dtype=float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) == 0 or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number, or one for each channel, not {values!r}.")
    return numbers.tolist()
