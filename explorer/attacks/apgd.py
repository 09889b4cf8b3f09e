"""APGD (Croce and Hein, 2020): PGD with momentum, whose step halves whenever progress stalls."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.attacks.goal import Rows
from explorer.attacks.losses import Loss, cross_entropy
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.threats.threat import per_image

# The paper's: the weight of the new step against the last one, and the fraction of steps that must lower the loss.
_ALPHA, _RHO = 0.75, 0.75
# The paper's first step size, η = 2ε, in units of the budget.
_FIRST_ETA = 2.0


def apgd(batch: Batch, steps: int, loss: Loss = cross_entropy) -> Attack:
    """The paper's Algorithm 1, with a step size η for each image. Our losses are descended, where it ascends.

    z      = project(x - η * sign(gradient))
    x_next = project(x + alpha * (z - x) + (1 - alpha) * (x - x_before))
    """
    # The start is uniform in the ball. In L2 nearly all of the volume lies at the surface, so it is drawn there.
    x = x_before = batch.random_start(extreme=not batch.threat.is_box)
    history, intervals = _History.starting_at(x), checkpoints(steps)
    for step in batch.steps(steps):
        gradient, seen = batch.gradient(x, loss)
        history.record(x, gradient, seen.loss, is_first=step == 0)
        momentum = x - x_before
        if step in intervals:
            # An image that has stalled goes back to its best point, with half the step.
            stalled = per_image(history.halve_where_stalled(intervals[step]))
            x, gradient = history.best.where(stalled, x), history.best_gradient.where(stalled, gradient)
            momentum = momentum.masked_fill(stalled, 0)
        z = batch.project(batch.threat.step(x, gradient, per_image(history.eta) * batch.threat.radius))
        x_before, x = x, batch.project(x.lerp(z, _ALPHA).add_(momentum, alpha=1 - _ALPHA) if step else z)
        x, x_before, history = batch.drop_finished(x, x_before, history)
        yield Progress(step + 1, steps)
    batch.query(x, loss)


def checkpoints(steps: int) -> dict[int, int]:
    """The steps at which η may be halved, each with the number of steps since the one before.

    "Checkpoint" is the paper's word for them, and nothing is saved. They lie 22% of the run apart at first, and each
    gap is 3 points shorter than the last, down to 6%.
    """
    found, last, reached, stretch = {}, 0, 22, 22
    while reached < 100:
        if (number := math.ceil(reached * steps / 100)) > last:
            found[number], last = number - last, number
        stretch = max(stretch - 3, 6)
        reached += stretch
    return found


@dataclass
class _History(Rows):
    """What a checkpoint needs to know of each image's run."""

    best: Tensor
    best_gradient: Tensor
    best_loss: Tensor
    last_loss: Tensor
    loss_at_checkpoint: Tensor
    eta: Tensor
    """The step size, in units of the budget."""
    gains: Tensor
    """How many steps since the last checkpoint have lowered the loss."""
    just_halved: Tensor

    @classmethod
    def starting_at(cls, x: Tensor) -> "_History":
        count = (len(x),)
        return cls(
            best=x,
            best_gradient=x,  # Replaced at the first step.
            best_loss=x.new_full(count, math.inf),
            last_loss=x.new_full(count, -math.inf),  # So that the start is not a gain.
            loss_at_checkpoint=x.new_full(count, math.inf),
            eta=x.new_full(count, _FIRST_ETA),
            gains=x.new_zeros(count),
            just_halved=x.new_ones(count, dtype=torch.bool),  # The first checkpoint has no earlier one to compare with.
        )

    def record(self, x: Tensor, gradient: Tensor, loss: Tensor, *, is_first: bool) -> None:
        better = (loss < self.best_loss) | is_first
        self.gains, self.last_loss = self.gains + (loss < self.last_loss), loss
        self.best, self.best_loss = x.where(per_image(better), self.best), loss.where(better, self.best_loss)
        self.best_gradient = gradient.where(per_image(better), self.best_gradient)

    def halve_where_stalled(self, interval: int) -> Tensor:
        """The paper's two conditions: the loss oscillates, or an unchanged step has found nothing better."""
        stalled = (self.gains < _RHO * interval) | (~self.just_halved & (self.best_loss >= self.loss_at_checkpoint))
        self.eta = torch.where(stalled, self.eta / 2, self.eta)
        self.just_halved, self.loss_at_checkpoint, self.gains = stalled, self.best_loss, torch.zeros_like(self.gains)
        return stalled
