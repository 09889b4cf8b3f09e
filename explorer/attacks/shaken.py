"""What makes Square win, with gradients: descend on slopes taken where random squares are pushed to an extreme.

A filter that fires only once a whole patch has moved gives no gradient until then. A square switches it on.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attempt import Attempt, Work
from explorer.core.ball import per_image
from explorer.core.descent import Position, annealed, descend
from explorer.core.row_draws import RowDraws

_MOMENTUM = 0.7


def shaken_descent(attempt: Attempt, start: Tensor, steps: int, purpose: str) -> Work:
    """The squares get smaller and fewer as it goes, and the last fifth of the steps has none."""
    draws, slopes = attempt.draws.fork(purpose), torch.zeros_like(attempt.clean)
    shaken_steps, taken = steps - steps // 5, 0

    def slope(position: Position) -> Tensor:
        rows, points = position
        ball, clean, share = attempt.ball[rows], attempt.clean[rows], taken / shaken_steps
        if share < 1:
            side = max(1, round(min(points.shape[2:]) / (4 + 10 * share)))
            pushes = random_squares(draws[rows].fork(str(taken)), points.shape[1:], side, 0.45 - 0.35 * share, taken)
            position = Position(rows, ball.project(clean, points + 2 * ball.radius * ball.steepest(pushes)))
        logits, gradient = attempt.gradient(position)
        attempt.consider(position, logits)
        unit = (gradient / per_image(ball.dual_length(gradient))).nan_to_num_(0.0, 0.0, 0.0)
        slopes[rows] = mean = unit.add_(slopes[rows], alpha=_MOMENTUM)
        return mean

    path = descend(
        slope,
        attempt.ball,
        attempt.clean,
        Position.of_all(start),
        steps=steps,
        rule=lambda step: step.downhill(annealed(0.3, 0.05, step.number / steps) * step.ball.radius),
        is_finished=attempt.is_finished,
    )
    for taken, _ in enumerate(path, 1):
        yield taken / steps


def random_squares(draws: RowDraws, shape: torch.Size, side: int, cover: float, offset: int = 0) -> Tensor:
    """A grid of squares, shifted by `offset`. A share `cover` of them holds 1 or -1, and the others 0."""
    channels, height, width = shape
    chance = draws.uniform(channels, height // side + 2, width // side + 2)
    signs = (chance < cover / 2).float() - (chance > 1 - cover / 2).float()
    top, left = offset % side, offset // 2 % side
    return F.interpolate(signs, scale_factor=side)[..., top : top + height, left : left + width]
