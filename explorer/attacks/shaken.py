"""What makes Square win, with gradients: descend on slopes taken where random squares are pushed to an extreme.

A filter that fires only once a whole patch has moved gives no gradient until then. A square switches it on.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.pgd import annealed_pgd
from explorer.attacks.state import Attack, Batch


def shaken_pgd(batch: Batch, start: Tensor, steps: int) -> Attack:
    """For a batch of all its state's rows. The squares get smaller and fewer, and the last fifth of steps has none."""

    def side(fraction: float) -> int:
        return max(1, round(min(start.shape[2:]) / (4 + 10 * fraction)))

    def shake(x: Tensor, step: int) -> Tensor:
        if (fraction := step / (steps - steps // 5)) >= 1:
            return x
        pushes = squares.grid(side(fraction), 0.45 - 0.35 * fraction, step, batch.rows)
        return batch.project(x + 2 * batch.threat.radius * batch.threat.steepest(pushes))

    squares = RandomSquares(batch, side(1))
    return annealed_pgd(batch, start, steps, (0.3, 0.05), momentum=0.7, disturb=shake)


class RandomSquares:
    """Grids of squares for some images, cut from one field of draws each, as drawing for each step would be slow."""

    def __init__(self, batch: Batch, least_side: int) -> None:
        channels, *self.size = batch.clean.shape[1:]
        cells = [2 * (each // least_side + 2) + 1 for each in self.size]
        fields = [torch.rand(channels, *cells, generator=each) for each in batch.streams()]
        self.fields = torch.stack(fields).to(batch.clean.device)

    def grid(self, side: int, cover: float, number: int = 0, rows: Tensor | slice = slice(None)) -> Tensor:
        """A fraction `cover` of the squares holds 1 or -1, and the others 0. Each `number` gives another grid."""
        (height, width), (top, left) = self.size, (number % side, number // 2 % side)
        fields = self.fields[rows].roll((7 * number, 11 * number + number // 8), (2, 3))
        chance = fields[..., : height // side + 2, : width // side + 2]
        signs = (chance < cover / 2).float() - (chance > 1 - cover / 2).float()
        return F.interpolate(signs, scale_factor=side)[..., top : top + height, left : left + width]
