"""Square Attack (Andriushchenko et al., 2020): random search that needs the model's scores and no gradient."""

import bisect
import math
from functools import lru_cache

import torch
from torch import Tensor

from explorer.attacks.losses import Loss, margin_loss
from explorer.attacks.state import Attack, Batch
from explorer.core.errors import InputError
from explorer.core.progress import Progress
from explorer.threats.l2 import L2
from explorer.threats.linf import Linf
from explorer.threats.threat import PIXELS, Threat, per_image

# The paper's p is the fraction of the image that a square covers.
_P_INIT = 0.8
# It halves after these queries, in a run of 10,000. Other runs scale the schedule.
_HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
# A given `start` is already good. A large square would overwrite most of it and be rejected, so p stays small.
_P_FROM_A_START = 0.01
_DRAWS_AT_ONCE = 100
# Each query draws a row of uniform numbers for each image: where the square's corner lies; for L2, where the second
# square's does and whether the pattern is transposed; and then a sign for each channel.
_CORNER, _SECOND_CORNER, _TRANSPOSE, _FIRST_SIGN = slice(0, 2), slice(2, 4), 4, 5


def square(batch: Batch, steps: int, loss: Loss = margin_loss, start: Tensor | None = None) -> Attack:
    """Redraw one square at a time, and keep it if the loss falls. `start` replaces the paper's first guess."""
    if not has_square_attack(batch.threat):
        raise InputError("Square Attack is defined for linf and l2 only.")
    first_guess, redraw = _SAMPLERS[type(batch.threat)]
    channels, height, width = shape = batch.clean.shape[1:]
    streams = dict(zip(batch.rows.tolist(), batch.streams(), strict=True))
    x = start
    if x is None:
        x = batch.project(batch.clean + batch.threat.radius * first_guess(shape, [*streams.values()]).to(batch.clean))
    lowest = torch.full_like(batch.slack, math.inf)
    for step in batch.steps(steps):
        if step % _DRAWS_AT_ONCE == 0:
            block = _DRAWS_AT_ONCE, _FIRST_SIGN + channels
            draws = torch.stack([torch.rand(block, generator=streams[row]) for row in batch.rows.tolist()]).to(x.device)
        halvings = bisect.bisect_left(_HALVINGS, step * 10_000 / steps)
        p = _P_INIT / 2**halvings if start is None else _P_FROM_A_START
        side = max(1, min(round(math.sqrt(p * height * width)), height - 1, width - 1))
        tried = x  # The first query scores the start itself.
        if step:
            tried = batch.vouch_for(redraw(batch.threat, batch.clean, x, side, draws[:, step % _DRAWS_AT_ONCE]))
        losses = batch.query(tried, loss).loss
        x, lowest = torch.where(per_image(losses < lowest), tried, x), torch.where(losses < lowest, losses, lowest)
        yield Progress(step + 1, steps)
        x, lowest, draws = batch.drop_finished(x, lowest, draws)


def has_square_attack(threat: Threat) -> bool:
    return type(threat) in _SAMPLERS


def _signs(uniform: Tensor) -> Tensor:
    return (uniform < 0.5) * 2.0 - 1


def _window(shape: torch.Size, side: int, corner: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A random square for each image: its (N, 1, H, W) mask, and each pixel's row and column within it."""
    rows, columns = (
        torch.arange(size, device=corner.device) - (corner[:, axis, None] * (size - side + 1)).long()
        for axis, size in enumerate(shape[-2:])
    )
    rows, columns = rows[:, None, :, None], columns[:, None, None, :]
    return (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side), rows, columns


def _stripes(shape: torch.Size, streams: list[torch.Generator]) -> Tensor:
    """The first guess in L∞: vertical stripes, one pixel wide, of a random sign in each channel."""
    return _signs(torch.stack([torch.rand(shape[0], 1, shape[2], generator=each) for each in streams]))


def _redraw_square(threat: Threat, clean: Tensor, points: Tensor, side: int, draws: Tensor) -> Tensor:
    """The paper's Algorithm 2, for L∞: set one square to the clean image ± ε, with one sign for each channel."""
    inside = _window(clean.shape, side, draws[:, _CORNER])[0]
    push = _signs(draws[:, _FIRST_SIGN:, None, None]) * threat.radius
    tried = torch.where(inside, (clean + push).clamp_(0, 1), points)
    # A square that changes nothing would waste the query.
    unchanged = per_image((tried - points).abs_().amax(PIXELS) < 1e-6)
    return torch.where(inside & unchanged, (clean - push).clamp_(0, 1), tried)


@lru_cache(maxsize=64)
def _eta(side: int) -> Tensor:
    """The paper's η, the pattern of a square in L2: two peaks of opposite sign, one above the other, at unit length."""

    def peak(height: int) -> Tensor:
        rings = torch.maximum(
            (torch.arange(height) - height // 2).abs()[:, None], (torch.arange(side) - side // 2).abs()
        )
        levels = (1 / torch.arange(1, side + 2) ** 2).flip(0).cumsum(0).flip(0)
        return levels[rings]

    pattern = torch.cat([peak(side // 2), -peak(side - side // 2)])
    return pattern / pattern.norm()


def _tiles(shape: torch.Size, streams: list[torch.Generator]) -> Tensor:
    """The first guess in L2: a centred grid of about 5 by 5 copies of η, at unit length in all."""
    channels, height, width = shape
    side = max(min(height, width) // 5, 1)
    counts = height // side, width // side
    draws = torch.stack([torch.rand(channels + 1, counts[0], 1, counts[1], 1, generator=each) for each in streams])
    # Each tile is upright or transposed, and has a sign for each channel.
    upright, signs, eta = draws[:, :1] < 0.5, _signs(draws[:, 1:]), _eta(side)[:, None]
    # From (N, C, tile row, row in it, tile column, column in it) to images.
    tiles = (signs * torch.where(upright, eta, eta.transpose(0, 2))).flatten(4).flatten(2, 3)
    spare_rows, spare_columns = height - tiles.shape[2], width - tiles.shape[3]
    margins = spare_columns // 2, spare_columns - spare_columns // 2, spare_rows // 2, spare_rows - spare_rows // 2
    return L2(1).steepest(torch.nn.functional.pad(tiles, margins))


def _move_mass(threat: Threat, clean: Tensor, points: Tensor, side: int, draws: Tensor) -> Tensor:
    """The paper's Algorithm 3, for L2: empty one square, and spend that and any unused budget on η in another."""

    def channel_lengths(values: Tensor) -> Tensor:
        return torch.linalg.vector_norm(values, dim=(2, 3), keepdim=True)

    side = min(max(side, 3) | 1, *clean.shape[2:])
    offsets = points - clean
    filled, rows, columns = _window(clean.shape, side, draws[:, _CORNER])
    both = filled | _window(clean.shape, side, draws[:, _SECOND_CORNER])[0]
    rows, columns = rows.clamp(0, side - 1), columns.clamp(0, side - 1)
    eta = _eta(side).to(clean.device, non_blocking=True).flatten()
    upright = per_image(draws[:, _TRANSPOSE]) < 0.5
    pattern = eta[torch.where(upright, rows * side + columns, columns * side + rows)] * filled
    old = offsets * filled
    new = _signs(draws[:, _FIRST_SIGN:, None, None]) * pattern + old / channel_lengths(old).clamp_min(1e-12)
    unused = (threat.radius**2 - per_image(threat.norm(offsets)) ** 2).clamp_min(0) / clean.shape[1]
    available = (channel_lengths(offsets * both) ** 2 + unused).sqrt()
    offsets = offsets * ~both + new * (available / channel_lengths(new).clamp_min(1e-12))
    return threat.project(clean, clean + offsets)


# For each of the paper's norms: its first guess, and its way to redraw a square.
_SAMPLERS = {Linf: (_stripes, _redraw_square), L2: (_tiles, _move_mass)}
