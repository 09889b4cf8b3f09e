"""`load_model`: every kind of model source, as a `Classifier`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.device import choose_device
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.storage import PathLike
from explorer.models.checkpoints import DEFENCE_KIND, load_weights, read_checkpoint, restore, restore_defence

ModelSource = nn.Module | PathLike


def bundled_models() -> list[str]:
    return sorted(path.stem for path in (ASSETS / "models").glob("*.safetensors"))


def bundled_defences() -> list[str]:
    """Denoisers, each of which loads with the bundled model that it stands in front of."""
    return sorted(path.stem for path in (ASSETS / "defences").glob("*.safetensors"))


def load_model(
    source: ModelSource,
    *,
    weights: PathLike | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    device: str | torch.device | None = None,
) -> Classifier:
    """A classifier from pixels in [0, 1] to logits.

    Args:
        source: A bundled name, "timm/<name>", the path of a saved model, or any `nn.Module`.
        weights: A saved model, state dict or safetensors file, loaded into a copy of `source`; or a defence
            from `robustify`, to stand in front of it.
        mean, std: The normalisation that the network expects, applied inside the classifier.
        classes: The names of the classes, in the order of the outputs.
        device: Where methods run. The default is CUDA, else MPS, else the CPU.
    """
    chosen = choose_device(device)
    with global_state_kept(), torch.inference_mode(False):
        model = _open(source, chosen, pretrained=weights is None)
        if weights is not None:
            model = _with_weights(model, weights)
    if device is not None and model.device != chosen:
        model = model.but(device=chosen)
    if mean is not None:
        model = model.but(spec=replace(model.spec, mean=_per_channel("mean", mean)))
    if std is not None:
        model = model.but(spec=replace(model.spec, std=_per_channel("std", std)))
        if min(model.spec.std) <= 0:
            raise InputError(f"std must be above zero, not {std}.")
    if isinstance(classes, str):
        raise InputError("classes must be a list of names, not one string.")
    return model if classes is None else model.but(classes=classes)


def _open(source: ModelSource, device: torch.device, *, pretrained: bool) -> Classifier:
    if isinstance(source, Classifier):
        return source
    if isinstance(source, nn.Module):
        first = next((each for each in source.modules() if isinstance(each, nn.Conv2d | nn.Linear)), None)
        # Wider first layers follow a rearrangement of the pixels, and say nothing about the input.
        channels = first.in_channels if isinstance(first, nn.Conv2d) and first.in_channels in (1, 3) else None
        return Classifier(source, name=type(source).__name__, spec=InputSpec(channels), device=device)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A model is a name, a path or an nn.Module, not a {type(source).__name__}.")
    if source in bundled_models():
        return restore(*read_checkpoint(ASSETS / "models" / f"{source}.safetensors"), device).but(name=source)
    if source in bundled_defences():
        return _open_file(ASSETS / "defences" / f"{source}.safetensors", device).but(name=source)
    if Path(source).expanduser().is_file():
        return _open_file(source, device)
    if str(source).startswith("timm/"):
        from explorer.models.timm_models import load_timm

        return load_timm(str(source).removeprefix("timm/"), device, pretrained=pretrained)
    raise InputError(
        f"{str(source)!r} is not a file, a timm/<name> or a bundled model ({', '.join(bundled_models())})."
    )


def _open_file(path: PathLike, device: torch.device) -> Classifier:
    description, tensors = read_checkpoint(path)
    if description.get("kind") != DEFENCE_KIND:
        return restore(description, tensors, device)
    stored = description["fields"]
    black_box = (
        _open(stored["model_name"], device, pretrained=True) if stored["model_name"] in bundled_models() else None
    )
    if black_box is None or black_box.weights_hash() != stored["model_hash"]:
        raise InputError("This file holds a defence without its black box: use load_model(black_box, weights=path).")
    return restore_defence(stored | tensors, black_box)


def _with_weights(model: Classifier, path: PathLike) -> Classifier:
    description, tensors = read_checkpoint(path)
    if description.get("kind") == DEFENCE_KIND:
        return restore_defence(description["fields"] | tensors, model)
    network = private_copy(model.network)
    if description:
        return restore(description, tensors, model.device, network)
    load_weights(network, tensors)
    return model.but(network=network, head=None, card={})


def _per_channel(name: str, values: float | Sequence[float]) -> list[float]:
    try:
        numbers = np.asarray(values, dtype=float).ravel()
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if len(numbers) == 0 or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be a number, or one for each channel, not {values!r}.")
    return numbers.tolist()
