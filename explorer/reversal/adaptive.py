"""Two attacks that know about the reversal. Both carry on from `x`, an attack on the base model."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.draws import image_streams
from explorer.core.progress import Progress, Run, stage
from explorer.core.schedules import annealed
from explorer.core.scores import margin
from explorer.reversal.reverse_attack import ReverseAttack
from explorer.reversal.settings import ReversalComparisonSettings
from explorer.reversal.views import draw_views, make_views
from explorer.threats.norms import ball
from explorer.threats.threat import per_image

# The authors' weight on the contrastive loss, and their number of views.
_CONTRASTIVE_WEIGHT, _AWARE_VIEWS = 10, 2


def defence_aware(
    reverser: ReverseAttack, clean: Tensor, labels: Tensor, x: Tensor, settings: ReversalComparisonSettings
) -> Run[Tensor]:
    """Mao et al.'s own: PGD that also keeps the views consistent, and so leaves the reversal little to lower."""
    threat, streams = ball(settings.norm, settings.eps), image_streams(clean, settings.seed, "aware")
    for step in range(settings.adaptive_steps):
        _, harm = reverser.runner.gradient(
            x, lambda logits, rows: F.cross_entropy(logits, labels[rows], reduction="none")
        )
        _, discord = reverser.gradient(x, draw_views(streams, _AWARE_VIEWS))
        x = threat.project(clean, threat.step(x, _CONTRASTIVE_WEIGHT * discord - harm, settings.eps / 4))
        yield Progress(step + 1, settings.adaptive_steps)
    return x


def through_reversal(
    reverser: ReverseAttack, clean: Tensor, labels: Tensor, x: Tensor, settings: ReversalComparisonSettings
) -> Run[Tensor]:
    """BPDA with EOT (Croce et al., 2022): the mean gradient at several real reversals of each point.

    An anchored reversal follows its views, which BPDA alone would not see, so they are attacked as well.
    It leaves an image once every one of those reversals is wrong.
    """
    threat, steps, copies = ball(settings.norm, settings.eps), settings.adaptive_steps, settings.eot
    streams = [image_streams(clean, settings.seed, f"through {copy}") for copy in range(copies)]
    best, best_margin, rows = x.clone(), x.new_full((len(x),), torch.inf), torch.arange(len(x), device=x.device)
    # The last step's point is never judged, so one more is taken.
    for step in range(steps + 1):
        draws, classes = [each[row] for each in streams for row in rows.tolist()], labels[rows].repeat(copies)
        repeated = x.repeat(copies, 1, 1, 1)
        reversal = yield from stage(reverser.reverse(repeated, draws), step / (steps + 1), 1 / (steps + 1))
        logits, gradient = reverser.runner.gradient(reversal.path[-1], partial(_margins, classes))
        margins = margin(logits, classes).view(copies, -1)
        broken = (margins < 0).all(0)
        better = broken | (margins.mean(0) < best_margin[rows])
        best[rows] = torch.where(per_image(better), x, best[rows])
        best_margin[rows] = torch.where(better, margins.mean(0), best_margin[rows])
        if broken.all():
            break
        if settings.anchored:
            gradient += _harm_to_views(reverser, repeated, classes, draws)
        x = threat.step(x, gradient.unflatten(0, (copies, -1)).mean(0), annealed(1, 0.1, step / steps) * settings.eps)
        x, rows = threat.project(clean[rows], x)[~broken], rows[~broken]
    return best


def _margins(classes: Tensor, logits: Tensor, rows: slice) -> Tensor:
    return margin(logits, classes[rows])


def _harm_to_views(reverser: ReverseAttack, x: Tensor, labels: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
    """The gradient of the label's margin on one random view of each point."""
    draws = draw_views(streams, 1)

    def margins(batch: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        logits = reverser.runner(make_views(batch, draws[rows], reverser.style))
        return logits, margin(logits, labels[rows])

    return reverser.runner.differentiate(margins, x)[1]
