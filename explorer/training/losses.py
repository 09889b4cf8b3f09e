"""One small batch loss for each defence."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.ball import Ball
from explorer.core.descent import Position, descend, fixed_steps
from explorer.core.runner import input_gradient
from explorer.core.scores import log_odds
from explorer.training.settings import TrainSettings

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    images: Tensor
    labels: Tensor
    draws: torch.Generator


def perturb(forward: Forward, batch: Batch, settings: TrainSettings, *, steps: int = 1, stride: float = 1.25) -> Tensor:
    """PGD from a random start, in steps of `stride` times the budget. The defaults are Wong et al.'s."""
    assert settings.eps is not None
    ball = Ball(settings.norm, settings.eps)

    def objective(position: Position) -> Tensor:
        with torch.enable_grad():
            points = position.points.detach().requires_grad_()
            return input_gradient(log_odds(forward(points), batch.labels), points)

    start = Position.of_all(ball.sample(batch.images, [batch.draws] * len(batch.images)))
    *_, end = descend(objective, ball, batch.images, start, steps=steps, rule=fixed_steps(stride * settings.eps))
    return end.points


def add_noise(batch: Batch, sigma: float) -> Tensor:
    """Unclipped, as the smoothed classifier will see it."""
    return batch.images + sigma * torch.randn(batch.images.shape, generator=batch.draws).to(batch.images.device)


def standard(forward: Forward, batch: Batch, settings: TrainSettings) -> Tensor:
    return F.cross_entropy(forward(batch.images), batch.labels)


def gaussian(forward: Forward, batch: Batch, settings: TrainSettings) -> Tensor:
    """Cohen et al. (2019)."""
    return F.cross_entropy(forward(add_noise(batch, settings.sigma)), batch.labels)


def fast(forward: Forward, batch: Batch, settings: TrainSettings) -> Tensor:
    """Wong et al. (2020): one step, a little longer than the budget."""
    return F.cross_entropy(forward(perturb(forward, batch, settings)), batch.labels)


def pgd(forward: Forward, batch: Batch, settings: TrainSettings) -> Tensor:
    """Madry et al. (2018)."""
    adversarial = perturb(forward, batch, settings, steps=settings.steps, stride=2.5 / settings.steps)
    return F.cross_entropy(forward(adversarial), batch.labels)


LOSSES = {"standard": standard, "gaussian": gaussian, "fast": fast, "pgd": pgd}
