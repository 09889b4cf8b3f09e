"""Wrappers that give any gradient attack a better gradient: EOT and BPDA (Athalye et al., 2018)."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier, InputSpec
from explorer.core.errors import InputError
from explorer.core.own_gradients import is_left_alone, left_alone
from explorer.core.pipeline import Pipeline
from explorer.core.runner import Runner
from explorer.core.tap import changing_input
from explorer.models.load import ModelSource, load_model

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


def straight_through(values: Tensor, pixels: Tensor) -> Tensor:
    """Exactly `values`, with the gradient of `pixels`."""
    return values.detach() + (pixels - pixels.detach())


class _Purifying(nn.Module):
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


def bpda(model: ModelSource, purifier: Callable[[Tensor], Any]) -> Classifier:
    """A model that purifies before it classifies, and whose gradient takes the purifier for the identity.

    Args:
        purifier: From a batch of pixels to one of the same shape. It need not be differentiable.
    """
    if not callable(purifier):
        raise InputError(f"The purifier must be a function of a batch of images, not a {type(purifier).__name__}.")
    inner = load_model(model)
    return inner.but(
        network=nn.Sequential(_Purifying(purifier), inner.pipeline()),
        name=f"{inner.name} behind a purifier",
        spec=replace(inner.spec, mean=InputSpec.mean, std=InputSpec.std),
        blueprint=None,
        head=None,
        readout=None,
    )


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

        with changing_input(self.first_layer, reconnect):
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
