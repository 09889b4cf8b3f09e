"""The images and the network with which training starts."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.device import choose_device
from explorer.core.errors import InputError
from explorer.core.lazy import as_lazy
from explorer.core.pipeline import private_copy
from explorer.data.image_set import ImageSet
from explorer.data.load import load_for_fitting
from explorer.models.cells import checked_design
from explorer.models.load import ModelSource, load_model
from explorer.models.networks import build_network
from explorer.training.settings import ARCHITECTURES
from explorer.training.split import class_count_of, labels_of

Architecture = ModelSource | Mapping[str, Any]


def is_new(architecture: Architecture) -> bool:
    """Whether it is a network to build, and not a model to start from."""
    is_json = isinstance(architecture, str | os.PathLike) and Path(architecture).suffix.lower() == ".json"
    return is_json or isinstance(architecture, Mapping) or architecture in ARCHITECTURES


def _design_in(source: Any) -> dict[str, Any]:
    try:
        return checked_design(
            source if isinstance(source, Mapping) else json.loads(Path(source).expanduser().read_bytes())
        )
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Could not read {source} as JSON: {error}.") from error


def images_to_learn(source: Any, architecture: Architecture, device: str | None) -> tuple[ImageSet, Classifier | None]:
    """The images, and the model that they were fitted to where the architecture is one."""
    given = None if is_new(architecture) else load_model(cast(ModelSource, architecture), device=device)
    if given is not None and given.given_classes is None:
        # A network that was given no names learns those of the images.
        source = load_for_fitting(source)
        if source.classes is not None and len(source.classes) == len(given.classes):
            given = given.but(classes=source.classes)
    return load_for_fitting(source, given), given


def untrained_model(architecture: Architecture, images: ImageSet, width: int | None, device: str | None) -> Classifier:
    """A new network, or a copy of the given one."""
    if width is not None and architecture != "small-resnet":
        raise InputError("width is for small-resnet only.")
    if isinstance(architecture, Classifier):
        return _copy_of(architecture, images)
    name = str(architecture) if architecture in ARCHITECTURES else "cells"
    channels, *size = images.images.shape[1:]
    if min(size) < (smallest := 12 if name == "small-cnn" else 8):
        raise InputError(f"{name} needs images of at least {smallest}x{smallest} pixels.")
    blueprint = {"architecture": name, "channels": channels, "size": size, "class_count": class_count_of(images)}
    blueprint |= {} if width is None else {"width": width}
    blueprint |= {"design": _design_in(architecture)} if name == "cells" else {}
    std, mean = torch.std_mean(_sample_of(images.images), dim=(0, 2, 3))
    spec = InputSpec(channels, size, mean.tolist(), std.clamp_min(0.01).tolist())
    network, chosen = build_network(blueprint), choose_device(device)
    return Classifier(network, name=name, spec=spec, device=chosen, classes=images.classes, blueprint=blueprint)


def _sample_of(pixels: Tensor) -> Tensor:
    """Of a set that is read on demand, the first few hundred: they are in random order by now."""
    return pixels if as_lazy(pixels) is None else pixels[:256]


def _copy_of(model: Classifier, images: ImageSet) -> Classifier:
    outputs = model.runner(images.images.shape[1:]).class_count
    if (largest := int(labels_of(images).max())) >= outputs:
        raise InputError(f"The labels go up to {largest}, but the model has {outputs} classes.")
    return model.but(network=private_copy(model.network), head=None)
