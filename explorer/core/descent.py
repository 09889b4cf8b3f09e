"""The one projected-descent loop, behind the gradient attacks, adversarial training and the reversal."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from explorer.core.ball import Ball


class Position(NamedTuple):
    """The images still moving: their rows in the caller's batch, and where they are."""

    rows: Tensor
    points: Tensor

    @classmethod
    def of_all(cls, points: Tensor) -> "Position":
        return cls(torch.arange(len(points), device=points.device), points)


class Slope(NamedTuple):
    """What an objective reports at a position. Images marked `finished` leave the loop."""

    gradient: Tensor
    finished: Tensor | None = None


def descend(
    objective: Callable[[Position], Slope],
    ball: Ball,
    centres: Tensor,
    start: Position,
    *,
    steps: int,
    step_size: float,
) -> Iterator[Position]:
    """Lower the objective inside the ball by steepest steps, yielding the position after each."""
    rows, points = start
    for _ in range(steps):
        gradient, finished = objective(Position(rows, points))
        if finished is not None and finished.any():
            moving = ~finished
            rows, points, centres, gradient = rows[moving], points[moving], centres[moving], gradient[moving]
        if len(rows) == 0:
            yield Position(rows, points)
            return
        points = ball.project(centres, points.add(ball.steepest(gradient), alpha=-step_size))
        yield Position(rows, points)
