"""FMN, the fast minimum-norm attack (Pintor et al., 2021)."""

import math
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.minimal import bisect, from_both_sides
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.core.schedules import annealed


def fmn(batch: Batch, x: Tensor, steps: int) -> Attack:
    """Descend the margin inside a ball that shrinks while the point fools the model, and grows while it does not.

    The paper's step lengths are absolute, and need tuning for each norm and data set. Ours are relative to the ball.
    """
    eps = torch.full_like(batch.slack, math.inf)
    whole_range = batch.threat.norm(torch.ones_like(x[:1]))
    for step in batch.steps(steps):
        gradient, seen = batch.gradient(x)
        gamma, alpha = annealed(0.05, 0.001, step / steps), annealed(1, 0.02, step / steps)
        distance, smallest = batch.distance(x), batch.smallest_distance
        # Until something fools, the ball reaches for where a linear model's boundary would be.
        to_boundary = 1.02 * ((seen.loss + 2 * batch.slack) / batch.threat.dual_norm(gradient))
        reaching = eps.maximum(distance).where(eps.isfinite(), distance) + to_boundary.nan_to_num(0, 0, 0).clamp_min(0)
        grown = torch.where(smallest.isfinite(), eps * (1 + gamma), reaching)
        shrunk = torch.minimum(eps * (1 - gamma), smallest)
        eps = torch.where(seen.fools, shrunk, grown).minimum(whole_range).clamp_max(batch.threat.eps)  # type: ignore[arg-type]
        ball = batch.threat.resized(eps)
        x = batch.project(ball.project(batch.clean, ball.step(x, gradient, alpha * ball.radius)))
        x, eps = batch.drop_finished(x, eps)
        yield Progress(step + 1, steps)
    batch.query(x)
    yield from bisect(batch.state)


def fmn_from_both_sides(batch: Batch, steps: int, restart: int) -> Attack:
    return from_both_sides(batch, restart, partial(fmn, steps=steps))
