"""What is shown of one image: its picture, a caption and class bars. `cards` and `pictures` draw these."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.core.result import PerImageResult
from explorer.reversal.result import ReversalResult
from explorer.threats.norms import ball, describe_distance, describe_norm

_BAR_COUNT = 5


@dataclass(frozen=True)
class Bar:
    name: str
    probability: float
    is_label: bool


@dataclass(frozen=True)
class Tile:
    title: str
    pixels: Tensor | None
    """(C, H, W); None while it is being computed, or where there is nothing to show."""
    caption: str = ""
    right: bool | None = None
    bars: list[Bar] = field(default_factory=list)
    is_difference: bool = False
    labelled: bool = True
    """False where `right` only means the same answer as on the clean image."""


def as_rgb(pixels: Tensor) -> NDArray[np.uint8]:
    """(H, W, 3) bytes. Images that are not RGB show their first channel in grey."""
    colour = pixels if len(pixels) == 3 else pixels[:1].expand(3, -1, -1)
    return (colour * 255).round().byte().permute(1, 2, 0).contiguous().numpy()


def attack_tiles(result: AttackResult, index: int) -> list[Tile]:
    clean, adversarial = result.clean[index], result.images[index]
    return [
        classified("Clean", clean, result.clean_logits[index], result, index),
        _difference("Attack", adversarial - clean, result),
        classified("Adversarial", adversarial, result.logits[index], result, index),
    ]


def reversal_tiles(result: ReversalResult, index: int, step: int | None = None) -> list[Tile]:
    """At its end, or after one step of a replay."""
    given, reversed_image, logits = result.given[index], result.images[index], result.logits[index]
    if step is not None and result.path is not None and result.path_logits is not None:
        reversed_image, logits = result.path[index, step], result.path_logits[index, step]
    return [
        classified(
            "Adversarial" if result.given_origin else "Given",
            given,
            result.given_logits[index],
            result,
            index,
        ),
        _difference("Reversal", reversed_image - given, result),
        classified("Reversed", reversed_image, logits, result, index),
    ]


def classified(title: str, pixels: Tensor, logits: Tensor, result: PerImageResult, index: int) -> Tile:
    label, probabilities = int(result.labels[index]), logits.softmax(0).nan_to_num()
    shown = logits.argsort(descending=True, stable=True)[:_BAR_COUNT].tolist()
    if label not in shown:
        shown[-1] = label
    bars = [Bar(result.classes[each], float(probabilities[each]), each == label) for each in shown]
    return Tile(title, pixels, result.classes[shown[0]], shown[0] == label, bars, labelled=result.labelled)


def _difference(title: str, offset: Tensor, result: AttackResult | ReversalResult) -> Tile:
    """Grey is no change. The factor is the largest whole one that keeps every pixel in range."""
    largest, norm = float(offset.abs().max()), result.settings["norm"]
    factor = max(1, min(int(0.5 / largest + 0.1), 1000)) if largest else 1
    size = f"{describe_norm(norm)} {describe_distance(norm, float(ball(norm).norm(offset[None])))}"
    return Tile(f"{title} ×{factor}", (0.5 + factor * offset).clamp(0, 1), size, is_difference=True)
