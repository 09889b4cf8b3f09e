"""torchvision's classifiers by name, with the preprocessing and class names of their weights."""

from typing import Any

import torch
from torch import nn
from torchvision import models

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError, did_you_mean

# What published weights can change about an architecture, and a saved model must therefore record.
_VARIANTS = ("aux_logits", "transform_input", "image_size")


def create_torchvision_network(blueprint: dict[str, Any]) -> nn.Module:
    options = {name: blueprint[name] for name in _VARIANTS if name in blueprint}
    if blueprint["name"] in ("googlenet", "inception_v3"):
        options["init_weights"] = False
    return models.get_model(_known(blueprint["name"]), num_classes=blueprint["class_count"], **options)


def load_torchvision(
    name: str, device: torch.device, *, pretrained: bool, class_count: int | None = None
) -> Classifier:
    """`name` may end in the weights' own, as resnet50.IMAGENET1K_V1 does."""
    architecture, _, version = name.partition(".")
    published = models.get_model_weights(_known(architecture)).__members__
    if (weights := published.get(version.upper() or "DEFAULT")) is None:
        raise InputError(f"torchvision has no weights {version!r} for {architecture}. It has: {', '.join(published)}.")
    names, transform = weights.meta["categories"], weights.transforms()
    (side,), (resized,) = transform.crop_size, transform.resize_size
    blueprint = {"architecture": "torchvision", "name": architecture, "class_count": class_count or len(names)}
    if architecture.startswith("vit_"):
        blueprint["image_size"] = side
    try:
        network = (
            models.get_model(architecture, weights=weights) if pretrained else create_torchvision_network(blueprint)
        )
    except (OSError, RuntimeError, EOFError) as error:
        raise InputError(f"Could not get torchvision/{name}, which needs a network the first time: {error}") from error
    # The size before the crop is rounded down, so aim between two whole numbers.
    spec = InputSpec(
        3, [side, side], transform.mean, transform.std, side / (resized + 0.5), "center", transform.interpolation.value
    )
    return Classifier(
        network.eval().to(device),
        name=f"torchvision/{name}",
        spec=spec,
        device=device,
        classes=None if class_count else names,
        blueprint=blueprint | {each: getattr(network, each) for each in _VARIANTS if hasattr(network, each)},
    )


def _known(name: str) -> str:
    if name not in (classifiers := models.list_models(models)):
        raise InputError(f"torchvision has no classifier named {name!r}.{did_you_mean(name, classifiers)}")
    return name
