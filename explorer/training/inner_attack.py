"""The attacks and the noise that a defence trains against."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.attacks.goal import Goal, targets_by_rule
from explorer.core.ball import Ball
from explorer.core.descent import Position, descend, fixed_steps
from explorer.core.runner import input_gradient
from explorer.training.settings import TrainSettings

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    images: Tensor
    labels: Tensor
    draws: torch.Generator
    strength: float = 1.0
    """The share of the budget that is in force, while it ramps up."""

    def noisy(self, sigma: float | None) -> Tensor:
        """Unclipped, as a smoothed classifier will see it."""
        assert sigma is not None
        return self.images + sigma * torch.randn(self.images.shape, generator=self.draws).to(self.images.device)


def perturb(
    forward: Forward,
    batch: Batch,
    settings: TrainSettings,
    *,
    loss: Callable[[Tensor], Tensor] | None = None,
    start: Tensor | None = None,
) -> Tensor:
    """Lower `loss(logits)` inside the budget: by default, PGD on cross-entropy from a random start."""
    assert settings.eps is not None
    steps, centres, streams = settings.attack_steps, batch.images, [batch.draws] * len(batch.images)
    ball = Ball(settings.norm, settings.eps * batch.strength)
    size = 2.5 * settings.eps / max(steps, 2) if settings.step_size is None else settings.step_size
    if settings.project is False:
        # N-FGSM (de Jorge et al., 2022): noise of twice the budget, and the whole budget again from there.
        centres = start = Ball(ball.norm, 2 * ball.eps).sample(centres, streams)
    attacker_loss = loss or _goal(forward, batch, settings.target).loss

    def objective(position: Position) -> Tensor:
        with torch.enable_grad():
            points = position.points.detach().requires_grad_()
            return input_gradient(attacker_loss(forward(points)), points)

    first = Position.of_all(ball.sample(centres, streams) if start is None else start)
    *_, end = descend(objective, ball, centres, first, steps=steps, rule=fixed_steps(size * batch.strength))
    return end.points


def _goal(forward: Forward, batch: Batch, rule: str | None) -> Goal:
    if rule is None:
        return Goal(batch.labels, loss_name="ce")
    with torch.no_grad():
        targets = targets_by_rule(rule, forward(batch.images), batch.labels, [batch.draws] * len(batch.labels))
    return Goal(batch.labels, targets, loss_name="ce")
