"""FMN, the fast minimum-norm attack (Pintor et al., 2021)."""

import math
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.losses import margin_loss
from explorer.attacks.minimal import bisect, from_both_sides
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.core.schedules import annealed

# The first and last values of the paper's gamma, by which the ball shrinks or grows, and alpha, the step size.
_GAMMAS, _ALPHAS = (0.05, 0.001), (1, 0.02)
# A step that only just reaches the estimated boundary tends to fall short of the real one, so go 2% further.
_OVERSHOOT = 1.02


def fmn(batch: Batch, x: Tensor, steps: int) -> Attack:
    """Descend the margin inside a ball that shrinks while the point fools the model, and grows while it does not.

    The paper's step lengths are absolute, and need tuning for each norm and data set. Ours are relative to the ball.
    """
    eps = x.new_full((len(x),), math.inf)
    whole_range = batch.threat.norm(torch.ones_like(x[:1]))
    for step in batch.steps(steps):
        gradient, seen = batch.gradient(x, margin_loss)
        gamma, alpha = annealed(*_GAMMAS, step / steps), annealed(*_ALPHAS, step / steps)
        distance, smallest = batch.distance(x), batch.smallest_distance
        # A point counts as fooling once its margin is below -slack, a guard against rounding. Aim as far again.
        margin = seen.loss + 2 * batch.slack
        # Until a point has fooled, the ball grows by the distance to the boundary, estimated as margin / slope.
        to_boundary = _OVERSHOOT * (margin / batch.threat.dual_norm(gradient))
        reaching = eps.maximum(distance).where(eps.isfinite(), distance) + to_boundary.nan_to_num(0, 0, 0).clamp_min(0)
        grown = torch.where(smallest.isfinite(), eps * (1 + gamma), reaching)
        shrunk = torch.minimum(eps * (1 - gamma), smallest)
        eps = torch.where(seen.fools, shrunk, grown).minimum(whole_range).clamp_max(batch.threat.eps)  # type: ignore[arg-type]
        ball = batch.threat.resized(eps)
        x = batch.project(ball.project(batch.clean, ball.step(x, gradient, alpha * ball.radius)))
        x, eps = batch.drop_finished(x, eps)
        yield Progress(step + 1, steps)
    batch.query(x, margin_loss)
    yield from bisect(batch.state)


def fmn_from_both_sides(batch: Batch, steps: int, restart: int) -> Attack:
    """From both sides of the decision boundary: from the clean image, and from a point that already fools."""
    return from_both_sides(batch, restart, partial(fmn, steps=steps))
