"""The attacks and the noise that a defence trains against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.goal import Goal, targets_by_rule
from explorer.attacks.losses import cross_entropy
from explorer.core.runner import input_gradient
from explorer.threats.norms import ball
from explorer.training.settings import TrainSettings

Forward = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    images: Tensor
    labels: Tensor
    draws: torch.Generator
    strength: float = 1.0
    """The fraction of the budget that is in force, while it ramps up."""

    def noisy(self, sigma: float) -> Tensor:
        """Unclipped, as a smoothed classifier will see it."""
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
    steps, clean, streams = settings.attack_steps, batch.images, [batch.draws] * len(batch.images)
    threat = ball(settings.norm, settings.eps * batch.strength)
    size = 2.5 * settings.eps / max(steps, 2) if settings.step_size is None else settings.step_size
    if settings.project is False:
        # N-FGSM (de Jorge et al., 2022): noise of twice the budget, and the whole budget again from there.
        clean = start = threat.resized(2 * threat.eps).sample(clean, streams)
    loss = loss or partial(cross_entropy, goal=_goal(forward, batch, settings.target))
    x = threat.sample(clean, streams) if start is None else start
    for _ in range(steps):
        with torch.enable_grad():
            gradient = input_gradient(loss(forward(leaf := x.detach().requires_grad_())), leaf)
        x = threat.project(clean, threat.step(x, gradient, size * batch.strength))
    return x


def _goal(forward: Forward, batch: Batch, rule: str | None) -> Goal:
    if rule is None:
        return Goal(batch.labels)
    with torch.no_grad():
        targets = targets_by_rule(rule, forward(batch.images), batch.labels, [batch.draws] * len(batch.labels))
    return Goal(batch.labels, targets)
