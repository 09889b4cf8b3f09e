"""A model behind a purifier, attacked by BPDA (Athalye et al., 2018)."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError, a_kind
from explorer.core.own_gradients import left_alone
from explorer.core.pipeline import Pipeline
from explorer.models.denoisers import Defence

BEHIND_PURIFIER = "behind_purifier"
"""In such a model's card: the description of the model behind it."""
# A purifier may overshoot, as one that adds noise does. So many times its input's range is another scale.
_OTHER_SCALE = 10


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
            purified = _as_pixels(getattr(purified, "images", purified), pixels.detach())
        return straight_through(purified, pixels)


def _as_pixels(returned: Any, given: Tensor) -> Tensor:
    try:
        # PyTorch refuses an array with negative strides, such as a flipped one.
        purified = torch.as_tensor(returned.copy() if isinstance(returned, np.ndarray) else returned).to(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"The purifier must return images as a tensor or an array of numbers, and it returned {a_kind(returned)}."
        ) from error
    if purified.shape != given.shape:
        raise InputError(f"The purifier turned images of shape {tuple(given.shape)} into {tuple(purified.shape)}.")
    if given.numel() and (largest := purified.detach().abs().max()) > _OTHER_SCALE * given.abs().max().clamp_min(1):
        raise InputError(
            f"The purifier must return pixels in [0, 1], and it returned values as large as {float(largest):.3g}. "
            "If they run to 255, divide them by that."
        )
    return purified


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


def behind_defences(model: Classifier, change: Callable[[Classifier], Classifier]) -> Classifier:
    """The model with a `change` to its network's normalisation or readout, which lie behind purifiers and denoisers."""
    layers = list(model.network) if type(model.network) is nn.Sequential else []
    if len(layers) != 2 or not isinstance(layers[0], Purifying | Defence) or not isinstance(layers[1], Pipeline):
        changed = change(model)
        if changed.spec != model.spec and any(isinstance(each, Purifying) for each in model.network.modules()):
            raise InputError(
                "This network holds a purifier, which must see pixels in [0, 1]. Give mean= and std= to the model "
                "behind it: bpda(load_model(network, mean=..., std=...), purifier)."
            )
        return changed
    front, pipeline = layers[0], layers[1]
    if isinstance(pipeline.network, Classifier):
        raise InputError(
            "The model behind this defence has hooks of its own. Give it mean=, std=, output= and threshold= first."
        )
    described = model.card.get(BEHIND_PURIFIER)
    inner = model.but(
        network=pipeline.network,
        spec=replace(model.spec, mean=pipeline.mean, std=pipeline.std),
        readout=pipeline.readout,
        card=described["card"] if described else {},
    )
    inner, card = behind_defences(inner, change), model.card
    if described:
        spec = described["spec"] | {"mean": inner.spec.mean, "std": inner.spec.std}
        card = card | {
            BEHIND_PURIFIER: described | {"spec": spec, "readout": asdict(inner.readout), "card": inner.card}
        }
    return model.but(network=nn.Sequential(front, inner.pipeline()), card=card)
