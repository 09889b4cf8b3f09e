"""Two attacks that know about the reversal. Both carry on from `starts`, an attack on the base model."""

from collections import deque
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.ball import Ball, per_image
from explorer.core.descent import Position, annealed, descend, fixed_steps
from explorer.core.draws import image_streams
from explorer.core.runner import input_gradient
from explorer.core.scores import margin
from explorer.data.inputs import Chunk, ChunkWork
from explorer.reversal.reverser import Reverser
from explorer.reversal.settings import HonestySettings
from explorer.reversal.views import draw_views, make_views

# The authors' weight on the consistency loss, and their number of views.
_CONSISTENCY_WEIGHT, _AWARE_VIEWS = 10, 2


def defence_aware(reverser: Reverser, settings: HonestySettings, starts: Tensor, chunk: Chunk) -> ChunkWork:
    """Mao et al.'s own: PGD that also keeps the views consistent, and so leaves the reversal little to lower."""
    assert settings.eps is not None
    ball, streams = Ball(settings.norm, settings.eps), image_streams(chunk.images, settings.seed, "aware")

    def objective(position: Position) -> Tensor:
        _, harm = reverser.runner.gradient(
            position.points, lambda logits, rows: F.cross_entropy(logits, chunk.labels[rows], reduction="none")
        )
        return _CONSISTENCY_WEIGHT * reverser.gradient(position.points, draw_views(streams, _AWARE_VIEWS))[1] - harm

    position, steps = Position.of_all(starts[chunk.rows].to(chunk.images.device)), settings.adaptive_steps
    path = descend(objective, ball, chunk.images, position, steps=steps, rule=fixed_steps(settings.eps / 4))
    for done, position in enumerate(path, 1):  # noqa: B007 (the last position is the result)
        yield done / steps
    return {"images": position.points}


def through_reversal(reverser: Reverser, settings: HonestySettings, starts: Tensor, chunk: Chunk) -> ChunkWork:
    """BPDA with EOT (Croce et al., 2022): the mean gradient at several real reversals of each point.

    An anchored reversal follows its views, which BPDA alone would not see, so they are attacked as well.
    It leaves an image once every one of those reversals is wrong.
    """
    assert settings.eps is not None
    ball, steps, copies = Ball(settings.norm, settings.eps), settings.adaptive_steps, settings.eot
    streams = [image_streams(chunk.images, settings.seed, f"through {copy}") for copy in range(copies)]
    best = starts[chunk.rows].to(chunk.images.device, copy=True)
    best_margin = torch.full_like(chunk.labels, torch.inf, dtype=torch.float)
    broken = torch.zeros_like(chunk.labels, dtype=torch.bool)

    def objective(position: Position) -> Tensor:
        rows, points = position
        draws, labels = [each[row] for each in streams for row in rows.tolist()], chunk.labels[rows].repeat(copies)
        ((reversed_points, _),) = deque(reverser.descend(points.repeat(copies, 1, 1, 1), draws), maxlen=1)
        logits, gradient = reverser.runner.gradient(reversed_points, lambda logits, part: margin(logits, labels[part]))
        margins = margin(logits, labels).view(copies, -1)
        broken[rows] = (margins < 0).all(0)
        better = broken[rows] | (margins.mean(0) < best_margin[rows])
        best[rows] = torch.where(per_image(better), points, best[rows])
        best_margin[rows] = torch.where(better, margins.mean(0), best_margin[rows])
        if settings.anchored:
            gradient += _harm_to_views(reverser, points.repeat(copies, 1, 1, 1), labels, draws)
        return gradient.unflatten(0, (copies, -1)).mean(0)

    path = descend(
        objective,
        ball,
        chunk.images,
        Position.of_all(best.clone()),
        # The last step's point is never judged, so one more is taken.
        steps=steps + 1,
        rule=lambda step: step.downhill(annealed(1, 0.1, step.number / steps) * ball.eps),
        is_finished=lambda rows: broken[rows],
    )
    for done, _ in enumerate(path):
        yield done / steps
    return {"images": best}


def _harm_to_views(reverser: Reverser, points: Tensor, labels: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
    """The gradient of the label's margin on one random view of each point."""
    draws = draw_views(streams, 1)

    def differentiate(rows: slice) -> tuple[Tensor]:
        with torch.enable_grad():
            batch = points[rows].detach().requires_grad_()
            logits = reverser.runner(make_views(batch, draws[rows], reverser.style))
            return (input_gradient(margin(logits, labels[rows]), batch),)

    return reverser.runner.in_batches(differentiate, len(points))[0]
