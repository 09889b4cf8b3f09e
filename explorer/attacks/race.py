"""Several runs on each image at once, such as one towards each wrong class. The best of them counts."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.wrappers import Oracle
from explorer.core.ball import Ball
from explorer.core.descent import Position

AIMS = 9


def likeliest_wrong(attempt: Attempt, rows: Tensor, count: int = AIMS, logits: Tensor | None = None) -> Tensor:
    """(rows, count) classes, the likeliest first: on the clean images, or by other `logits`."""
    logits = (
        (attempt.clean_logits if logits is None else logits)[rows]
        .nan_to_num()
        .scatter(1, attempt.goal.labels[rows, None], -torch.inf)
    )
    return logits.topk(min(count, logits.shape[1] - 1)).indices


def with_aims(attempt: Attempt, rows: Tensor, count: int = AIMS) -> tuple[Tensor, Tensor | None]:
    """Each row once for each class to aim at, with that class. A targeted attack has its aim already."""
    if attempt.goal.targets is not None:
        return rows, None
    ranked = likeliest_wrong(attempt, rows, count)
    return rows.repeat_interleave(ranked.shape[1]), ranked.flatten()


class Race:
    """`runs` is a fresh attempt with a row for each of `rows`, in which an image may come up many times.

    An `unbounded` race may leave the ball, and seeks the nearest point that fools.
    """

    def __init__(
        self,
        whole: Attempt,
        rows: Tensor,
        aims: Tensor | None = None,
        *,
        loss: str = "margin",
        oracle: Oracle | None = None,
        unbounded: bool = False,
    ) -> None:
        self.whole, self.rows, ball = whole, rows, whole.ball[rows]
        self.runs = Attempt(
            oracle or whole.oracle,
            whole.clean[rows],
            whole.clean_logits[rows],
            replace(whole.goal[rows], aims=aims, loss_name=loss),
            Ball(ball.norm, math.inf) if unbounded else ball,
            whole.seed,
            whole.stop_early,
            seeks_smallest=unbounded,
            near_enough=ball.eps if unbounded else None,
            slack=whole.slack[rows],
        )

    def run(self, work: Work) -> Work:
        """Drive work on `runs`. With `stop_early`, once one run breaks an image its others stop."""
        for share in work:
            if self.runs.stop_early:
                wins = torch.zeros_like(self.whole.goal.labels).index_add_(0, self.rows, self.runs.won.long())
                self.runs.abandoned |= wins[self.rows] > 0
            yield share

    def leaders(self) -> Tensor:
        """The best run of each image, as rows of `runs`."""
        runs = self.runs
        left = runs.goal.shortfall(runs.best_logits).nan_to_num(torch.inf)
        order = (torch.where(runs.fooled, runs.best_score, left) if runs.seeks_smallest else left).argsort(stable=True)
        order = order[(~runs.fooled[order]).byte().argsort(stable=True)]
        order = order[self.rows[order].argsort(stable=True)]
        return order[F.pad(self.rows[order].diff() != 0, (1, 0), value=True)]

    def hand_in(self) -> None:
        """Offer each image's best point to the whole attempt, brought into its ball."""
        whole, best = self.whole, self.leaders()
        rows, points = self.rows[best], self.runs.best[best]
        if self.runs.seeks_smallest:
            whole.query(Position(rows, whole.ball[rows].project(whole.clean[rows], points)))
        else:
            whole.consider(Position(rows, points), self.runs.best_logits[best])
