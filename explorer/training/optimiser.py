"""Turning a loss into new weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_PEAK_RATES = {"sgd": 0.2, "adamw": 0.002, "muon": 0.02}
# Beside Muon, AdamW takes the weights that are not hidden matrices, at this fraction of the rate.
_ADAMW_FRACTION = 0.25
_WARM_UP = 0.2


class Optimiser:
    """SGD, AdamW or Muon, with a rate that rises and then falls to zero."""

    def __init__(self, network: nn.Module, name: str, rate: float | None, *, scales_loss: bool) -> None:
        rate = _PEAK_RATES[name] if rate is None else rate
        self.weights = list(network.parameters())
        self.scaler = torch.amp.GradScaler(self.weights[0].device.type, enabled=scales_loss)
        layers = [each for each in network.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
        hidden = {each.weight for each in layers[1:-1]} if name == "muon" else set()
        self.matrices = [(weight, _as_matrix(weight)) for weight in self.weights if weight in hidden]
        others = [weight for weight in self.weights if weight not in hidden]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in others if each.ndim > 1]},
            {"params": [each for each in others if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, rate, momentum=0.9, weight_decay=5e-4, nesterov=True)
            if name == "sgd"
            else torch.optim.AdamW(
                groups, rate * (_ADAMW_FRACTION if name == "muon" else 1), (0.9, 0.99), weight_decay=0.05
            )
        ]
        if self.matrices:
            self.parts.append(torch.optim.Muon([matrix for _, matrix in self.matrices], rate, momentum=0.9))

    def step(self, loss: Tensor, step: int, total: int) -> None:
        for weight in self.weights:
            weight.grad = None
        self.scaler.scale(loss).backward()
        for weight, matrix in self.matrices:
            matrix.grad = _as_matrix(torch.zeros_like(weight) if weight.grad is None else weight.grad)
        for part in self.parts:
            self.scaler.unscale_(part)
        # A short run warms up in a few steps, and would diverge without the clip.
        nn.utils.clip_grad_norm_(self.weights, 2.0)
        fraction = min((step + 1) / (_WARM_UP * total), (total - step) / ((1 - _WARM_UP) * total), 1)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = part.defaults["lr"] * fraction
            self.scaler.step(part)
        self.scaler.update()


def stored_momenta(optimisers: Sequence[torch.optim.Optimizer]) -> dict[str, Tensor]:
    """A copy of their state. A loss scale is left out, as it finds its level within a few steps."""
    return {
        f"{number}.{index}.{name}": value.detach().to("cpu", copy=True)
        for number, optimiser in enumerate(optimisers)
        for index, values in optimiser.state_dict()["state"].items()
        for name, value in values.items()
    }


def restore_momenta(optimisers: Sequence[torch.optim.Optimizer], stored: dict[str, Tensor]) -> None:
    weights = [[each for group in optimiser.param_groups for each in group["params"]] for optimiser in optimisers]
    for key, value in stored.items():
        number, index, name = key.split(".")
        weight = weights[int(number)][int(index)]
        # In the weight's own layout, as that decides the order of sums.
        optimisers[int(number)].state[weight][name] = (
            value.clone() if name == "step" else torch.empty_like(weight).copy_(value)
        )


def _as_matrix(weight: Tensor) -> Tensor:
    """The same memory with a row for each output, which is the shape that Muon takes, in either layout."""
    columns = weight[0].numel()
    return weight.detach().as_strided((len(weight), columns), (columns, 1))
