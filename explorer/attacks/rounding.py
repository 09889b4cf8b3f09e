"""Adversarial images on the 8-bit grid of a picture file, still inside their ball."""

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.core.ball import Ball, per_image
from explorer.core.descent import Position, Step, descend

_REPAIR_STEPS = 40
_BISECTIONS = 10


def rounded(ball: Ball, clean: Tensor, points: Tensor) -> Tensor:
    """The nearest 8-bit images within the ball; where there is none, the nearest to the clean image."""
    if ball.norm == "linf":
        # The margin is float32 noise, within what `Ball.admits` allows.
        low, high = (255 * (clean - ball.radius) - 3e-5).ceil(), (255 * (clean + ball.radius) + 3e-5).floor()
        return torch.where(low <= high, (255 * points).round().clamp(low, high), (255 * clean).round()) / 255

    def scaled(share: Tensor) -> Tensor:
        return (255 * clean.lerp(points, per_image(share))).round() / 255

    too_much = clean.new_ones(len(clean))
    fits = ball.contains(clean, scaled(too_much)).float()
    for _ in range(_BISECTIONS):
        middle = (fits + too_much) / 2
        inside = ball.contains(clean, scaled(middle))
        fits, too_much = torch.where(inside, middle, fits), torch.where(inside, too_much, middle)
    return scaled(fits)


def repair(attempt: Attempt, points: Tensor) -> Work:
    """Round the points, and where that undoes the attack, go on attacking with the gradient at the rounded point."""
    ball = attempt.ball
    reach = ball.length(points - attempt.clean)

    def slope(position: Position) -> Tensor:
        rows = position.rows
        on_grid = Position(rows, rounded(ball[rows], attempt.clean[rows], position.points))
        logits, gradient = attempt.gradient(on_grid)
        attempt.consider(on_grid, logits)
        return gradient

    def rule(step: Step) -> Tensor:
        # A tenth of the perturbation, but never so little that rounding swallows it.
        least = step.ball.length(torch.full_like(step.points, 0.5 / 255 if ball.norm == "linf" else 0.1 / 255))
        return step.downhill(per_image(torch.maximum(0.1 * reach[step.rows], least)))

    rows = attempt.unfinished()
    path = descend(
        slope,
        ball[rows],
        attempt.clean[rows],
        Position(rows, points[rows]),
        steps=_REPAIR_STEPS,
        rule=rule,
        is_finished=attempt.is_finished,
    )
    for done, _ in enumerate(path, 1):
        yield done / _REPAIR_STEPS
