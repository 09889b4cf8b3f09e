"""A Bidirectional Inference Network (Wang et al., 2019), from which the reverse attack takes its idea.

Learning and inference lower the same joint loss: one over the weights, the other over the unknown variables.
"""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run
from explorer.reversal.natural_layers import Gaussian, NaturalLinear, NaturalReLU
from explorer.reversal.settings import BidirectionalSettings

Values = dict[str, Tensor]
_BATCH_SIZE, _STEPS_IN_TRAINING, _LEAST_VARIANCE = 512, 10, 1e-4


class Factor(nn.Module):
    """One variable's Gaussian, given its parents."""

    def __init__(self, inputs: int, outputs: int, settings: BidirectionalSettings) -> None:
        super().__init__()
        self.is_natural = settings.factor == "npn"
        linear, activation = (NaturalLinear, NaturalReLU) if self.is_natural else (nn.Linear, nn.ReLU)
        widths = [inputs, *[settings.width] * settings.depth, outputs if self.is_natural else 2 * outputs]
        layers = [layer for pair in pairwise(widths) for layer in (linear(*pair), activation())]
        self.layers = nn.Sequential(*layers[:-1])

    def forward(self, parents: Tensor) -> Gaussian:
        if self.is_natural:
            mean, variance = self.layers(Gaussian(parents, torch.zeros_like(parents)))
        else:
            mean, spread = self.layers(parents).chunk(2, dim=1)
            variance = F.softplus(spread)
        return Gaussian(mean, variance + _LEAST_VARIANCE)


class BidirectionalNetwork(nn.Module):
    """Make one with `fit_bidirectional`. Inside, each variable is scaled to mean 0 and variance 1."""

    def __init__(self, parents: Mapping[str, Sequence[str]], data: Values, settings: BidirectionalSettings) -> None:
        super().__init__()
        try:
            order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            raise InputError(f"The graph has a cycle: {' to '.join(error.args[1])}.") from None
        if missing := [name for name in order if name not in data]:
            raise InputError(f"The data has no variable {missing[0]!r}.")
        self.parents = {name: list(parents[name]) for name in order if name in parents}
        self.scales = {name: (data[name].mean(0), data[name].std(0).clamp_min(1e-6)) for name in order}
        widths = {name: data[name][0].numel() for name in order}
        self.factors = nn.ModuleList(
            Factor(sum(widths[each] for each in given) or 1, widths[name], settings)
            for name, given in self.parents.items()
        )

    def _scaled(self, values: Values) -> Values:
        if unknown := values.keys() - self.scales.keys():
            raise InputError(f"The graph has no variable {min(unknown)!r}.")
        if misshapen := [name for name, each in values.items() if each.shape[1:] != self.scales[name][0].shape]:
            raise InputError(f"The rows of {misshapen[0]!r} differ in shape from those that the network was fitted to.")
        return {
            name: ((each - self.scales[name][0]) / self.scales[name][1]).reshape(len(each), -1)
            for name, each in values.items()
        }

    def _given_parents(self, factor: nn.Module, name: str, values: Values) -> Gaussian:
        constant = next(iter(values.values()))[:, :1].detach() * 0
        return factor(torch.cat([values[each] for each in self.parents[name]] or [constant], dim=1))

    def _loss(self, values: Values) -> Tensor:
        """The joint negative log-likelihood of each row, up to a constant."""
        terms = []
        for factor, name in zip(self.factors, self.parents, strict=True):
            mean, variance = self._given_parents(factor, name, values)
            terms.append(F.gaussian_nll_loss(mean, values[name], variance, reduction="none").sum(1))
        return torch.stack(terms).sum(0)

    def _infer(self, known: Values, steps: int) -> Values:
        if missing := self.scales.keys() - self.parents.keys() - known.keys():
            raise InputError(f"{min(missing)!r} has no factor of its own, so it must be given.")
        values = dict(known)
        for factor, name in zip(self.factors, self.parents, strict=True):
            if name not in known:
                values[name] = self._given_parents(factor, name, values).mean.detach().requires_grad_()
        if unknowns := [each for name, each in values.items() if name not in known]:
            optimiser = torch.optim.Adam(unknowns, 0.1)
            schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, max(steps, 1))
            for _ in range(steps):
                optimiser.zero_grad()
                with torch.enable_grad():
                    self._loss(values).sum().backward(inputs=unknowns)
                optimiser.step()
                schedule.step()
        return {name: each.detach() for name, each in values.items()}

    def loss(self, values: Mapping[str, Any]) -> Tensor:
        """The joint loss of each row, given every variable."""
        if missing := self.scales.keys() - values.keys():
            raise InputError(f"The loss needs every variable, and {min(missing)!r} is missing.")
        return self._loss(self._scaled(_as_rows(values))).detach()

    def infer(self, known: Mapping[str, Any], steps: int = 300) -> Values:
        """The likeliest values of the other variables, by gradient descent from their forward means."""
        found = self._infer(self._scaled(_as_rows(known)), steps)
        scales = {name: scale for name, scale in self.scales.items() if name not in known}
        return {name: found[name].view(-1, *mean.shape) * std + mean for name, (mean, std) in scales.items()}


def run_bidirectional_fit(
    parents: Mapping[str, Sequence[str]],
    data: Mapping[str, Any],
    settings: BidirectionalSettings,
    *,
    composite: Sequence[Sequence[str]] = (),
) -> Run[BidirectionalNetwork]:
    data = _as_rows(data)
    count, draws = len(next(iter(data.values()))), stream(settings.seed, "bidirectional")
    if count < 2 or not parents or any(isinstance(each, str) for each in (*parents.values(), *composite)):
        raise InputError("Fitting needs two or more rows, and lists of names, such as {'v2': ['x', 'v1']}.")
    if strange := {name for each in composite for name in each} - parents.keys():
        raise InputError(f"{min(strange)!r} has no factor, so it cannot be inferred.")
    with global_draws(draws):
        network = BidirectionalNetwork(parents, data, settings)
    data = network._scaled({name: data[name] for name in network.scales})
    optimiser = torch.optim.Adam(network.parameters(), 0.01 if settings.depth else 0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, settings.updates)
    for update in range(settings.updates):
        rows = torch.randperm(count, generator=draws)[:_BATCH_SIZE]
        batch = {name: each[rows] for name, each in data.items()}
        with torch.enable_grad():
            loss = network._loss(batch).mean()
            # What an untrained network infers would only mislead it.
            for hidden in composite if update >= settings.updates / 10 else ():
                inferred = network._infer(
                    {name: batch[name] for name in batch if name not in hidden}, _STEPS_IN_TRAINING
                )
                loss = loss + settings.composite_weight * network._loss(inferred).mean()
            optimiser.zero_grad()
            loss.backward()
        optimiser.step()
        schedule.step()
        yield Progress(update + 1, settings.updates)
    return network.requires_grad_(False)


def _as_rows(values: Mapping[str, Any]) -> Values:
    try:
        rows = {name: torch.atleast_1d(torch.tensor(np.asarray(values[name], dtype=np.float32))) for name in values}
    except (TypeError, ValueError) as error:
        raise InputError(f"Each variable must be numbers: {error}") from error
    if len({len(each) for each in rows.values()}) != 1 or not all(each.isfinite().all() for each in rows.values()):
        raise InputError("Give one or more variables, with the same number of rows and no NaN.")
    return rows
