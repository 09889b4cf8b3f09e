"""What makes FAB win, at a fifth of its steps: start far outside the budget, and come home along the boundary.

A model that ignores small changes to a pixel has no gradient there, so descent from the clean image never finds
the few pixels that would fool it if they moved a long way. From outside, every pixel has moved. Each step lets
them all fall back towards the clean image, and pushes out again just those that keep the model fooled.
"""

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.hyperplane import to_hyperplane
from explorer.core.descent import Position, Step, annealed

_STEPS, _LEAP, _MOMENTUM, _PROJECTION_ROUNDS = 20, 0.6, 0.5, 3
# How far past the boundary the last steps aim, as a share of the clean margin, so that they land on its far side.
_OVERSHOOT = 0.02


def faded(images: Tensor, share: float = 0.5) -> Tensor:
    """Towards mid-grey, where more pixels have a gradient than at black or white."""
    return images + share * (0.5 - images)


def walk_in(attempt: Attempt, start: Tensor, *, leaps: bool = True) -> Work:
    """For an unbounded attempt. If it `leaps`, the first step takes every pixel far from the clean image."""
    clean_margin = attempt.goal.loss(attempt.clean_logits).abs()
    slopes = torch.zeros_like(attempt.clean)

    def rule(step: Step) -> Tensor:
        rows, share = step.rows, step.number / _STEPS
        if leaps and step.number == 0:
            return step.centres - _LEAP * step.gradient.nan_to_num().sign()
        # The boundary of a ReLU network zigzags, and the mean of recent slopes follows it better than the last.
        slope = step.gradient.nan_to_num(0.0, 0.0, 0.0)
        slopes[rows] = slope = slope.lerp(slopes[rows], _MOMENTUM) if step.number > leaps else slope
        fall = (step.centres - step.points).mul_(annealed(0.5, 0.1, share))
        height = attempt.goal[rows].loss(attempt.latest_logits[rows]) + (slope * fall).sum((1, 2, 3))
        height += annealed(0, _OVERSHOOT, share) * clean_margin[rows] + 2 * attempt.slack[rows]
        fallen = fall.add_(step.points)
        return fallen + to_hyperplane(step.ball, fallen, slope, height.clamp_min(0), _PROJECTION_ROUNDS)

    return attempt.follow(Position.of_all(start), _STEPS, rule)
