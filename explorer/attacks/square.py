"""Square Attack (Andriushchenko et al., 2020): random search that needs the model's scores and no gradient."""

import bisect
import math
from functools import lru_cache

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.settings import AttackSettings
from explorer.core.ball import Ball, per_image
from explorer.core.descent import Position

_FIRST_AREA = 0.8
# The squares' area halves after these queries, in a run of 10,000.
_HALVINGS = (10, 50, 200, 500, 1000, 2000, 4000, 6000, 8000)
# Large squares would only wreck a good start.
_PROBE_AREA = 0.01
_DRAWS_AT_ONCE = 100


def square(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    yield from square_search(attempt, settings.step_count, f"square {restart}")


def square_search(attempt: Attempt, queries: int, purpose: str, *, start: Tensor | None = None) -> Work:
    """Redraw one square at a time, and keep it if the loss falls. `start` replaces the paper's first guess."""
    rows = attempt.unfinished()
    streams = attempt.streams(rows, purpose)
    clean, ball = attempt.clean[rows], attempt.ball[rows]
    channels, height, width = clean.shape[1:]
    if start is None:
        guess = (_stripes if ball.norm == "linf" else _tiles)(clean.shape[1:], streams).to(clean.device)
        points = ball.project(clean, clean + ball.radius * guess)
    else:
        points = start[rows]
    losses = torch.full_like(attempt.slack[rows], torch.inf)
    for query in range(queries):
        if query % _DRAWS_AT_ONCE == 0:
            block = [torch.rand(_DRAWS_AT_ONCE, 5 + channels, generator=each) for each in streams]
            draws = torch.stack(block).to(clean.device)
        halvings = bisect.bisect_left(_HALVINGS, query * 10_000 / queries)
        area = _FIRST_AREA / 2**halvings if start is None else _PROBE_AREA
        side = max(1, min(round(math.sqrt(area * height * width)), height - 1, width - 1))
        redraw = _redraw_square if ball.norm == "linf" else _move_mass
        tried = redraw(ball, clean, points, side, draws[:, query % _DRAWS_AT_ONCE]) if query else points
        attempt.query(Position(rows, tried))
        tried_losses = attempt.goal[rows].loss(attempt.latest_logits[rows])
        better = tried_losses < losses
        points, losses = torch.where(per_image(better), tried, points), torch.where(better, tried_losses, losses)
        yield (query + 1) / queries
        if attempt.stop_early and (clean.is_cpu or query % 10 == 0) and (finished := attempt.finished[rows]).any():
            if len(kept := (~finished).nonzero()[:, 0]) == 0:
                return
            rows, clean, points, losses, draws = (each[kept] for each in (rows, clean, points, losses, draws))
            ball, streams = ball[kept], [streams[each] for each in kept.tolist()]


def _signs(uniform: Tensor) -> Tensor:
    return (uniform < 0.5) * 2.0 - 1


def _window(shape: torch.Size, side: int, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A random square for each image: its (N, 1, H, W) mask, and each pixel's row and column within it."""
    rows, columns = (
        torch.arange(size, device=draws.device) - (draws[:, axis, None] * (size - side + 1)).long()
        for axis, size in enumerate(shape[-2:])
    )
    rows, columns = rows[:, None, :, None], columns[:, None, None, :]
    return (rows >= 0) & (rows < side) & (columns >= 0) & (columns < side), rows, columns


def _stripes(shape: torch.Size, streams: list[torch.Generator]) -> Tensor:
    return _signs(torch.stack([torch.rand(shape[0], 1, shape[2], generator=each) for each in streams]))


def _redraw_square(ball: Ball, clean: Tensor, points: Tensor, side: int, draws: Tensor) -> Tensor:
    inside = _window(clean.shape, side, draws)[0]
    push = _signs(draws[:, 5:, None, None]) * ball.radius
    tried = torch.where(inside, (clean + push).clamp_(0, 1), points)
    # A square that changes nothing would waste the query.
    unchanged = per_image((tried - points).abs_().amax((1, 2, 3)) < 1e-6)
    return torch.where(inside & unchanged, (clean - push).clamp_(0, 1), tried)


@lru_cache(maxsize=64)
def _bumps(side: int) -> Tensor:
    """The paper's L2 pattern: two peaks of opposite sign, one above the other, at unit length."""

    def peak(height: int) -> Tensor:
        rings = torch.maximum(
            (torch.arange(height) - height // 2).abs()[:, None], (torch.arange(side) - side // 2).abs()
        )
        levels = (1 / torch.arange(1, side + 2) ** 2).flip(0).cumsum(0).flip(0)
        return levels[rings]

    pattern = torch.cat([peak(side // 2), -peak(side - side // 2)])
    return pattern / pattern.norm()


def _tiles(shape: torch.Size, streams: list[torch.Generator]) -> Tensor:
    channels, height, width = shape
    side = max(min(height, width) // 5, 1)
    counts = height // side, width // side
    draws = torch.stack([torch.rand(channels + 1, counts[0], 1, counts[1], 1, generator=each) for each in streams])
    bumps = _bumps(side)[:, None]
    tiles = (
        (_signs(draws[:, 1:]) * torch.where(draws[:, :1] < 0.5, bumps, bumps.transpose(0, 2))).flatten(4).flatten(2, 3)
    )
    spare_rows, spare_columns = height - tiles.shape[2], width - tiles.shape[3]
    margins = spare_columns // 2, spare_columns - spare_columns // 2, spare_rows // 2, spare_rows - spare_rows // 2
    return Ball("l2", 1).steepest(torch.nn.functional.pad(tiles, margins))


def _move_mass(ball: Ball, clean: Tensor, points: Tensor, side: int, draws: Tensor) -> Tensor:
    """Empty one square, and spend what that frees, and any unused budget, on a new pattern in another."""

    def channel_lengths(values: Tensor) -> Tensor:
        return torch.linalg.vector_norm(values, dim=(2, 3), keepdim=True)

    side = min(max(side, 3) | 1, *clean.shape[2:])
    offsets = points - clean
    filled, rows, columns = _window(clean.shape, side, draws)
    both = filled | _window(clean.shape, side, draws[:, 2:])[0]
    rows, columns = rows.clamp(0, side - 1), columns.clamp(0, side - 1)
    bumps = _bumps(side).to(clean.device, non_blocking=True).flatten()
    pattern = bumps[torch.where(per_image(draws[:, 4]) < 0.5, rows * side + columns, columns * side + rows)] * filled
    old = offsets * filled
    new = _signs(draws[:, 5:, None, None]) * pattern + old / channel_lengths(old).clamp_min(1e-12)
    unused = (ball.radius**2 - per_image(ball.length(offsets)) ** 2).clamp_min(0) / clean.shape[1]
    available = (channel_lengths(offsets * both) ** 2 + unused).sqrt()
    offsets = offsets * ~both + new * (available / channel_lengths(new).clamp_min(1e-12))
    return ball.project(clean, clean + offsets)
