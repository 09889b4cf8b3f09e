"""What makes FAB win, at a fifth of its steps: start far outside the budget, and come home along the boundary.

A model that ignores small changes to a pixel has no gradient there, so descent from the clean image never finds
the few pixels that would fool it if they moved a long way. From outside, every pixel has moved. Each step lets
them all fall back towards the clean image, and pushes out again just those that keep the model fooled.
"""

from torch import Tensor

from explorer.attacks.hyperplane import to_hyperplane
from explorer.attacks.losses import margin_loss
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.core.schedules import annealed
from explorer.threats.threat import PIXELS

_STEPS, _LEAP, _MOMENTUM, _PROJECTION_ROUNDS = 20, 0.6, 0.5, 3
# How far past the boundary the last steps aim, relative to the clean margin, so that they land on its far side.
_OVERSHOOT = 0.02


def faded(images: Tensor, fraction: float = 0.5) -> Tensor:
    """Towards mid-grey, where more pixels have a gradient than at black or white."""
    return images + fraction * (0.5 - images)


def walk_in(batch: Batch, x: Tensor, *, leaps: bool = True) -> Attack:
    """For a batch with no budget. If it `leaps`, the first step takes every pixel far from the clean image."""
    clean_margin, slope = margin_loss(batch.state.clean_logits[batch.rows], batch.goal).abs(), x
    for step in batch.steps(_STEPS):
        gradient, seen = batch.gradient(x)
        if leaps and step == 0:
            x = batch.clean - _LEAP * gradient.nan_to_num().sign()
        else:
            # The boundary of a ReLU network zigzags, and the mean of recent slopes follows it better than the last.
            gradient = gradient.nan_to_num(0.0, 0.0, 0.0)
            slope = gradient.lerp(slope, _MOMENTUM) if step > leaps else gradient
            fall = (batch.clean - x).mul_(annealed(0.5, 0.1, step / _STEPS))
            margin = seen.loss + (slope * fall).sum(PIXELS)
            margin += annealed(0, _OVERSHOOT, step / _STEPS) * clean_margin + 2 * batch.slack
            x = fall.add_(x)
            x = x + to_hyperplane(batch.threat, x, slope, margin.clamp_min(0), _PROJECTION_ROUNDS)
        x, slope, clean_margin = batch.drop_finished(batch.project(x), slope, clean_margin)
        yield Progress(step + 1, _STEPS)
    batch.query(x)
