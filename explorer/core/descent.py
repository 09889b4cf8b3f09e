"""The one projected-descent loop, behind the gradient attacks, adversarial training and the reversal."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from explorer.core.ball import Ball

# Asking which images are finished makes the host wait for an accelerator, so there it is asked rarely.
_STEPS_BETWEEN_CHECKS = 5


class Position(NamedTuple):
    """The images still moving: their rows in the caller's batch, and where they are."""

    rows: Tensor
    points: Tensor

    @classmethod
    def of_all(cls, points: Tensor) -> "Position":
        return cls(torch.arange(len(points), device=points.device), points)


class Step(NamedTuple):
    """What a step rule sees. Each field has a row for each image still moving."""

    number: int
    rows: Tensor
    points: Tensor
    gradient: Tensor
    centres: Tensor
    ball: Ball

    def downhill(self, size: float | Tensor) -> Tensor:
        return self.points - self.ball.steepest(self.gradient).mul_(size)


StepRule = Callable[[Step], Tensor]
"""Proposes the next points, which the loop then projects."""


def fixed_steps(size: float) -> StepRule:
    return lambda step: step.downhill(size)


def annealed(first: float, last: float, share: float) -> float:
    return last + (first - last) * (1 + math.cos(math.pi * share)) / 2


def descend(
    objective: Callable[[Position], Tensor],
    ball: Ball,
    centres: Tensor,
    start: Position,
    *,
    steps: int,
    rule: StepRule,
    is_finished: Callable[[Tensor], Tensor] | None = None,
) -> Iterator[Position]:
    """Lower a loss inside the ball, yielding the position after each step.

    `objective` gives the loss's gradient. `is_finished` says which of some rows may leave the loop.
    """
    rows, points = start
    for number in range(steps):
        gradient = objective(Position(rows, points))
        points = ball.project(centres, rule(Step(number, rows, points, gradient, centres, ball)))
        if is_finished is not None and (points.is_cpu or number % _STEPS_BETWEEN_CHECKS == 1):
            moving = (~is_finished(rows)).nonzero()[:, 0]
            if len(moving) < len(rows):
                rows, points, centres, ball = rows[moving], points[moving], centres[moving], ball[moving]
        yield Position(rows, points)
        if len(rows) == 0:
            return
