"""Wrappers that give any gradient attack a better gradient: EOT and BPDA (Athalye et al., 2018)."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from explorer.core.hooks import forward_pre_hook
from explorer.core.own_gradients import is_left_alone
from explorer.core.pipeline import Pipeline
from explorer.core.runner import Runner
from explorer.models.purifier import straight_through

Loss = Callable[[Tensor, slice], Tensor]


class Oracle(Protocol):
    """What an attack may ask of a model. A `Runner` is one."""

    def logits(self, pixels: Tensor) -> Tensor: ...

    def gradient(self, pixels: Tensor, loss: Loss) -> tuple[Tensor, Tensor]: ...


@dataclass(frozen=True)
class Averaged:
    """Expectation over transformation: the mean of several passes through a random model."""

    oracle: Oracle
    passes: int

    def logits(self, pixels: Tensor) -> Tensor:
        return torch.stack([self.oracle.logits(pixels) for _ in range(self.passes)]).mean(0)

    def gradient(self, pixels: Tensor, loss: Loss) -> tuple[Tensor, Tensor]:
        logits, gradient = self.oracle.gradient(pixels, loss)
        for count in range(2, self.passes + 1):
            more = self.oracle.gradient(pixels, loss)
            logits, gradient = logits.lerp(more[0], 1 / count), gradient.lerp(more[1], 1 / count)
        return logits, gradient


def averaged(oracle: Oracle, passes: int) -> Oracle:
    return oracle if passes == 1 else Averaged(oracle, passes)


def oracle_for(runner: Runner) -> Oracle:
    """With gradients averaged, if the model is random."""
    return averaged(runner, eot_passes(runner))


def eot_passes(runner: Runner) -> int:
    return 8 if runner.is_random else 1


class _Bypassing(nn.Module):
    def __init__(self, pipeline: Pipeline, first_layer: nn.Module) -> None:
        super().__init__()
        self.pipeline, self.first_layer = pipeline, first_layer

    def forward(self, pixels: Tensor) -> Tensor:
        return self.pipeline.regrouped(self._logits, pixels)

    def _logits(self, pixels: Tensor) -> Tensor:
        is_done = False

        def reconnect(given: Tensor) -> Tensor:
            if given.numel() != pixels.numel() or is_left_alone():
                return given
            shaped = pixels.reshape(given.shape).to(given)
            if given.requires_grad and self.pipeline.handling.takes_gradients:
                return _Rerouted.apply(given, shaped, lambda: is_done)
            return straight_through(given, shaped)

        with forward_pre_hook(self.first_layer, reconnect):
            logits = self.pipeline(pixels)
        is_done = True
        return logits


class _Rerouted(torch.autograd.Function):
    """A gradient that the network takes during its pass goes the true way. One taken afterwards goes to the pixels."""

    @staticmethod
    def forward(context: Any, given: Tensor, pixels: Tensor, is_done: Callable[[], bool]) -> Tensor:
        context.is_done = is_done
        return given.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, None]:  # type: ignore[override]
        return (None, gradient, None) if context.is_done() else (gradient, None, None)


def bypassing_preprocessing(runner: Runner) -> Runner:
    """BPDA without being told the purifier: all that precedes the first weighted layer counts as the identity."""
    if runner.survey.first_weighted is None:
        return runner
    bypassing = copy.copy(runner)
    bypassing.fast = _Bypassing(runner.fast, runner.fast.get_submodule(runner.survey.first_weighted))  # type: ignore[assignment]
    return bypassing
