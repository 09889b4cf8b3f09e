"""The attacks of Carlini and Wagner (2017).

The paper keeps pixels between 0 and 1 by substituting a tanh. We depart from that, and clip after each step, which is
one of the alternatives that it compares. Its confidence κ is 0 here: any point that fools will do.
"""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.losses import margin_loss
from explorer.attacks.minimal import bisect, from_both_sides
from explorer.attacks.state import Attack, Batch
from explorer.core.errors import InputError
from explorer.core.progress import Progress
from explorer.core.schedules import annealed
from explorer.threats.l2 import L2
from explorer.threats.linf import Linf
from explorer.threats.threat import per_image

_ROUNDS = 9
# In L∞, the first round asks for a distance 10% under the best, as the paper does. Each later round's cut is 0.6 times
# the last, so that the search settles within its few rounds.
_FIRST_CUT, _CUT_DECAY = 0.1, 0.6
# Adam's usual decay rates.
_BETA_1, _BETA_2 = 0.9, 0.999
# Adam's learning rate is this fraction of what a pixel moves in the best perturbation, or fixed until there is one.
_RELATIVE_RATE, _RATE_UNTIL_FOOLED = 0.3, 0.02
# Within each round, the rate falls to this fraction of itself.
_LAST_RATE_FRACTION = 0.02


def cw_l2(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Each round minimises |x - clean|² + c * max(margin, -κ) with Adam. The weight c is bisected between rounds."""
    # Logits ten times as large need a tenth of the weight, so c starts at 1 over the length of the margin's gradient.
    c = 1 / batch.threat.norm(batch.gradient(start, margin_loss)[0]).nan_to_num().clamp_min(1e-20)
    too_low, enough = torch.zeros_like(c), torch.full_like(c, math.inf)
    for done in range(_ROUNDS):
        x, adam = start, _Adam(batch, steps, math.sqrt(start[0].numel()))
        has_fooled = torch.zeros_like(c, dtype=torch.bool)
        for step in range(steps):
            gradient, seen = batch.gradient(x, margin_loss)
            has_fooled |= seen.fools
            distance_gradient = 2 * (x - batch.clean)
            # The hinge max(margin, -κ) is flat where the point fools, and has the margin's gradient elsewhere.
            hinge_gradient = per_image(c.masked_fill(seen.fools, 0)) * gradient
            x = batch.project(adam.step(x, distance_gradient + hinge_gradient))
            yield Progress(done + (step + 1) / steps, _ROUNDS)
        batch.query(x, margin_loss)
        enough, too_low = torch.where(has_fooled, c, enough), torch.where(has_fooled, too_low, c)
        c = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * c)


def cw_linf(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Each round lowers the margin with Adam, under a threshold tau just below the best distance so far.

    The paper penalises pixels over the threshold, and accepts only results with none. We clip them.
    """
    for done in range(_ROUNDS):
        x, adam = batch.best if done else start, _Adam(batch, steps, 1)
        cut = _FIRST_CUT * _CUT_DECAY**done
        for step in range(steps):
            gradient, _ = batch.gradient(x, margin_loss)
            tau = ((1 - cut) * batch.smallest_distance).clamp_max(1)
            x = batch.project(Linf(tau).project(batch.clean, adam.step(x, gradient)))
            yield Progress(done + (step + 1) / steps, _ROUNDS)
        batch.query(x, margin_loss)


class _Adam:
    """Adam (Kingma and Ba, 2015) for one round, written out because each image has a learning rate of its own."""

    def __init__(self, batch: Batch, steps: int, distance_per_pixel: float) -> None:
        self.batch, self.steps, self.distance_per_pixel, self.count = batch, steps, distance_per_pixel, 0
        self.mean = self.square = torch.zeros_like(batch.clean)

    def step(self, x: Tensor, gradient: Tensor) -> Tensor:
        rate = _RELATIVE_RATE * self.batch.smallest_distance / self.distance_per_pixel
        rate = rate.nan_to_num(posinf=_RATE_UNTIL_FOOLED)
        rate, gradient = rate * annealed(1, _LAST_RATE_FRACTION, self.count / self.steps), gradient.nan_to_num()
        self.mean, self.square = self.mean.lerp(gradient, 1 - _BETA_1), self.square.lerp(gradient**2, 1 - _BETA_2)
        self.count += 1
        mean, square = self.mean / (1 - _BETA_1**self.count), self.square / (1 - _BETA_2**self.count)
        direction = mean / (square.sqrt() + 1e-12)
        return x - per_image(rate) * direction


def cw_from_both_sides(batch: Batch, steps: int, restart: int) -> Attack:
    """From both sides of the decision boundary: from the clean image, and from a point that already fools."""
    return from_both_sides(batch, restart, partial(_without_budget, steps=steps))


def _without_budget(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Adam's steps are not steepest in either norm, so a budget would hold them back. It is applied at the end."""
    if (rounds := {L2: cw_l2, Linf: cw_linf}.get(type(batch.threat))) is None:
        raise InputError("Carlini and Wagner define their attack for linf and l2 only.")
    state = replace(batch.state, threat=batch.threat.resized(math.inf), stop_early=False)
    state.slack = batch.state.slack
    free = Batch(state, batch.rows)
    for progress in rounds(free, start, steps):
        yield progress
        if batch.state.stop_early and progress.done % 1 == 0 and (free.smallest_distance <= batch.threat.eps).all():
            break
    yield from bisect(state)
    batch.query(batch.project(free.best))
    batch.state.zero_gradient = state.zero_gradient
