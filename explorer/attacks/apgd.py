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


def apgd(batch: Batch, steps: int, loss: Loss = cross_entropy) -> Attack:
    # Uniform in the ball, which in many dimensions means on its surface, unless it is a box.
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
        z = batch.project(batch.threat.step(x, gradient, per_image(history.step_size) * batch.threat.radius))
        x_before, x = x, batch.project(x.lerp(z, _ALPHA).add_(momentum, alpha=1 - _ALPHA) if step else z)
        x, x_before, history = batch.drop_finished(x, x_before, history)
        yield Progress(step + 1, steps)
    batch.query(x, loss)


def checkpoints(steps: int) -> dict[int, int]:
    """The steps at which APGD looks back, each with how far: 22% of the run at first, and 6% in the end."""
    found, last, reached, stretch = {}, 0, 22, 22
    while reached < 100:
        if (number := math.ceil(reached * steps / 100)) > last:
            found[number], last = number - last, number
        stretch = max(stretch - 3, 6)
        reached += stretch
    return found


@dataclass
class _History(Rows):
    best: Tensor
    best_gradient: Tensor
    best_loss: Tensor
    last_loss: Tensor
    loss_at_checkpoint: Tensor
    step_size: Tensor
    """In units of the budget."""
    gains: Tensor
    """How many steps since the last checkpoint have lowered the loss."""
    just_halved: Tensor

    @classmethod
    def starting_at(cls, x: Tensor) -> "_History":
        zeros = x.new_zeros(len(x))
        return cls(x, x, zeros + math.inf, zeros - math.inf, zeros + math.inf, zeros + 2, zeros, zeros == 0)

    def record(self, x: Tensor, gradient: Tensor, loss: Tensor, *, is_first: bool) -> None:
        better = (loss < self.best_loss) | is_first
        self.gains, self.last_loss = self.gains + (loss < self.last_loss), loss
        self.best, self.best_loss = x.where(per_image(better), self.best), loss.where(better, self.best_loss)
        self.best_gradient = gradient.where(per_image(better), self.best_gradient)

    def halve_where_stalled(self, interval: int) -> Tensor:
        """The paper's two conditions: the loss oscillates, or an unchanged step has found nothing better."""
        stalled = (self.gains < _RHO * interval) | (~self.just_halved & (self.best_loss >= self.loss_at_checkpoint))
        self.step_size = torch.where(stalled, self.step_size / 2, self.step_size)
        self.just_halved, self.loss_at_checkpoint, self.gains = stalled, self.best_loss, torch.zeros_like(self.gains)
        return stalled
