"""What makes Square win, with gradients: descend on slopes taken where random squares are pushed to an extreme.

A filter that fires only once a whole patch has moved gives no gradient until then. A square switches it on.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.gradient import annealing, with_momentum
from explorer.core.descent import Position, descend


def shaken_descent(attempt: Attempt, start: Tensor, steps: int, purpose: str) -> Work:
    """The squares get smaller and fewer as it goes, and the last fifth of the steps has none."""

    def side(share: float) -> int:
        return max(1, round(min(start.shape[2:]) / (4 + 10 * share)))

    first = Position.of_all(start)
    squares = RandomSquares(attempt, first.rows, side(1), purpose)
    shaken_steps, taken = steps - steps // 5, 0

    def slope(position: Position) -> Tensor:
        rows, points = position
        ball, clean, share = attempt.ball[rows], attempt.clean[rows], taken / shaken_steps
        if share < 1:
            pushes = squares.grid(side(share), 0.45 - 0.35 * share, taken, rows)
            position = Position(rows, ball.project(clean, points + 2 * ball.radius * ball.steepest(pushes)))
        logits, gradient = attempt.gradient(position)
        attempt.consider(position, logits)
        return gradient

    path = descend(
        slope,
        attempt.ball,
        attempt.clean,
        first,
        steps=steps,
        rule=with_momentum(annealing(steps, 0.3, 0.05), attempt),
        is_finished=attempt.is_finished,
    )
    for taken, _ in enumerate(path, 1):
        yield taken / steps


class RandomSquares:
    """Grids of squares for some images, cut from one field of draws each, as drawing for each step would be slow."""

    def __init__(self, attempt: Attempt, rows: Tensor, least_side: int, purpose: str) -> None:
        channels, *self.size = attempt.clean.shape[1:]
        cells = [2 * (each // least_side + 2) + 1 for each in self.size]
        fields = [torch.rand(channels, *cells, generator=each) for each in attempt.streams(rows, purpose)]
        self.fields = torch.stack(fields).to(attempt.clean.device)

    def grid(self, side: int, cover: float, number: int = 0, rows: Tensor | slice = slice(None)) -> Tensor:
        """A share `cover` of the squares holds 1 or -1, and the others 0. Each `number` gives another grid."""
        (height, width), (top, left) = self.size, (number % side, number // 2 % side)
        fields = self.fields[rows].roll((7 * number, 11 * number + number // 8), (2, 3))
        chance = fields[..., : height // side + 2, : width // side + 2]
        signs = (chance < cover / 2).float() - (chance > 1 - cover / 2).float()
        return F.interpolate(signs, scale_factor=side)[..., top : top + height, left : left + width]
