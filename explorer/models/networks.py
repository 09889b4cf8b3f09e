"""The project's own architectures, each built from a blueprint that a checkpoint can hold."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from explorer.core.errors import InputError
from explorer.models.cells import CellNetwork, checked_design


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _block(channels_in: int, channels_out: int, *, pool: bool = False) -> nn.Sequential:
    layers = [nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False), nn.BatchNorm2d(channels_out)]
    # Pooling before the ReLU gives the same result from a quarter of the values.
    return nn.Sequential(*layers, *([nn.MaxPool2d(2)] if pool else []), nn.ReLU(inplace=True))


def small_resnet(channels: int, class_count: int, width: int) -> nn.Module:
    """Six convolutions with early pooling: 0.96 M parameters and 38 M multiply-adds at width 48 and 32 pixels."""
    return nn.Sequential(
        _block(channels, width, pool=True),
        _block(width, 2 * width, pool=True),
        Residual(_block(2 * width, 2 * width)),
        _block(2 * width, 4 * width, pool=True),
        Residual(_block(4 * width, 4 * width), _block(4 * width, 4 * width)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * width, class_count),
    )


def small_cnn(channels: int, size: Sequence[int], class_count: int) -> nn.Module:
    """Madry et al.'s digit network, narrower: 0.12 M parameters and 1.7 M multiply-adds at 28 pixels."""
    rows, columns = ((side // 2 - 4) // 2 for side in size)
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 5, padding=2), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(32 * rows * columns, 128), nn.ReLU(), nn.Linear(128, class_count)),
    )


def small_vit(channels: int, size: Sequence[int], class_count: int) -> nn.Module:
    """Five blocks over patches of 4 pixels, embedded one by one so that removing a token removes its patch."""
    from timm.models.vision_transformer import VisionTransformer

    network = VisionTransformer(
        img_size=(size[0], size[1]),
        patch_size=4,
        in_chans=channels,
        num_classes=class_count,
        embed_dim=128,
        depth=5,
        num_heads=4,
        mlp_ratio=2.0,
    )
    for block in network.blocks:
        # With 65 tokens, plain matrix products train twice as fast on a CPU as the fused kernel.
        block.attn.fused_attn = False  # type: ignore[union-attr]
    return network


def build_network(blueprint: dict[str, Any]) -> nn.Module:
    """An untrained network."""
    match blueprint["architecture"]:
        case "small-resnet":
            return small_resnet(blueprint["channels"], blueprint["class_count"], blueprint.get("width", 48))
        case "small-vit":
            return small_vit(blueprint["channels"], blueprint["size"], blueprint["class_count"])
        case "small-cnn":
            return small_cnn(blueprint["channels"], blueprint["size"], blueprint["class_count"])
        case "cells":
            design = checked_design(blueprint["design"])
            candidates = {edge: [name] for edge, name in design["operations"].items()}
            return CellNetwork(candidates, blueprint["channels"], blueprint["class_count"], design)
        case "timm":
            from explorer.models.timm_models import create_timm_network

            return create_timm_network(blueprint["name"], pretrained=False, num_classes=blueprint["class_count"])
        case "torchvision":
            from explorer.models.torchvision_models import create_torchvision_network

            return create_torchvision_network(blueprint)
        case unknown:
            raise InputError(f"There is no architecture {unknown!r}. There are small-resnet, small-vit and small-cnn.")
