"""timm's classifiers by name, with their own preprocessing and class names."""

from functools import cache
from typing import Any

import timm
import torch
from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config
from torch import nn

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError, did_you_mean


def create_timm_network(name: str, *, pretrained: bool, **options: Any) -> nn.Module:
    # Registered names only: timm would read "local-dir:..." as a path and "hf-hub:..." as any repository.
    known = name in timm.list_pretrained() if "." in name else timm.is_model(name)
    if not known:
        raise InputError(f"timm has no model named {name!r}.{did_you_mean(name, timm.list_pretrained())}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except Exception as error:  # timm passes on the errors of several download libraries.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not get timm/{name}, which needs a network the first time: {reason}") from error


def load_timm(name: str, device: torch.device, *, pretrained: bool, class_count: int | None = None) -> Classifier:
    network = create_timm_network(name, pretrained=pretrained, num_classes=class_count)
    classes = None if class_count else _class_names(network)
    class_count = getattr(network, "num_classes", 0)
    if not class_count:
        raise InputError(f"timm/{name} gives features only: it has no classifier.")
    config = resolve_model_data_config(network)
    channels, *size = config["input_size"]
    spec = InputSpec(
        channels=channels,
        size=size,
        mean=list(config["mean"]),
        std=list(config["std"]),
        crop_fraction=config["crop_pct"],
        crop_mode=config["crop_mode"],
        interpolation=config["interpolation"],
    )
    return Classifier(
        network.eval().to(device),
        name=f"timm/{name}",
        spec=spec,
        device=device,
        classes=classes,
        blueprint={"architecture": "timm", "name": name, "class_count": class_count},
    )


@cache
def imagenet_classes() -> dict[str, str]:
    """The 1,000 WordNet ids of ImageNet in class order, each with its comma-separated names."""
    return ImageNetInfo().label_descriptions(as_dict=True)  # type: ignore[return-value]


def _class_names(network: nn.Module) -> list[str] | None:
    if names := getattr(network, "pretrained_cfg", {}).get("label_names"):
        return list(names)
    if subset := infer_imagenet_subset(network):
        return [each.partition(",")[0] for each in ImageNetInfo(subset).label_descriptions()]
    return None
