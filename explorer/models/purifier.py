"""A model behind a purifier, attacked by BPDA (Athalye et al., 2018)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError
from explorer.core.own_gradients import left_alone

BEHIND_PURIFIER = "behind_purifier"
"""In such a model's card: the description of the model behind it."""


def straight_through(values: Tensor, pixels: Tensor) -> Tensor:
    """Exactly `values`, with the gradient of `pixels`."""
    return values.detach() + (pixels - pixels.detach())


class Purifying(nn.Module):
    def __init__(self, purifier: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.purifier = purifier

    def forward(self, pixels: Tensor) -> Tensor:
        with left_alone():
            purified = self.purifier(pixels.detach().clone(memory_format=torch.contiguous_format))
        purified = torch.as_tensor(getattr(purified, "images", purified)).to(pixels)
        if purified.shape != pixels.shape:
            raise InputError(f"The purifier turned images of shape {tuple(pixels.shape)} into {tuple(purified.shape)}.")
        return straight_through(purified, pixels)


def behind_purifier(purifying: nn.Module, inner: Classifier) -> Classifier:
    return inner.but(
        network=nn.Sequential(purifying, inner.pipeline()),
        name=f"{inner.name} behind a purifier",
        spec=replace(inner.spec, mean=InputSpec.mean, std=InputSpec.std),
        card=inner.card | {BEHIND_PURIFIER: inner.stored()[0] | {"head": None}},
        blueprint=None,
        head=None,
        readout=None,
    )
