"""Several runs on each image at once, such as one towards each wrong class. The best of them counts."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.state import Attack, AttackState, Batch
from explorer.attacks.wrappers import Oracle

AIMS = 9


def likeliest_wrong(state: AttackState, rows: Tensor, count: int = AIMS, logits: Tensor | None = None) -> Tensor:
    """(rows, count) classes, the likeliest first: on the clean images, or by other `logits`."""
    logits = (state.clean_logits if logits is None else logits)[rows].nan_to_num()
    return logits.scatter(1, state.goal.labels[rows, None], -torch.inf).topk(min(count, logits.shape[1] - 1)).indices


def each_aim(rows: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
    """Each row once for each of its (rows, count) aims, with that aim."""
    return rows.repeat_interleave(aims.shape[1]), aims.flatten()


def with_aims(state: AttackState, rows: Tensor, count: int = AIMS) -> tuple[Tensor, Tensor | None]:
    """`each_aim`, towards the likeliest wrong classes. A targeted attack has its aim already."""
    return each_aim(rows, likeliest_wrong(state, rows, count)) if state.goal.targets is None else (rows, None)


class Race:
    """`runs` is a fresh state with a row for each of `rows`, in which an image may come up many times.

    An `unbounded` race may leave the budget, and seeks the nearest point that fools.
    """

    def __init__(
        self,
        whole: AttackState,
        rows: Tensor,
        aims: Tensor | None = None,
        *,
        oracle: Oracle | None = None,
        unbounded: bool = False,
    ) -> None:
        self.whole, self.rows, threat = whole, rows, whole.threat[rows]
        self.runs = AttackState(
            oracle or whole.oracle,
            whole.clean[rows],
            whole.clean_logits[rows],
            replace(whole.goal[rows], aims=aims),
            threat.resized(math.inf) if unbounded else threat,
            whole.seed,
            whole.stop_early,
            is_minimal=unbounded,
            near_enough=threat.eps if unbounded else None,
        )
        self.runs.slack = whole.slack[rows]

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, draws: str = "") -> Batch:
        return self.runs.unfinished(draws)

    def run(self, attack: Attack) -> Attack:
        """Drive an attack on `runs`. With `stop_early`, once one run breaks an image its others stop."""
        for progress in attack:
            if self.runs.stop_early:
                wins = torch.zeros_like(self.whole.goal.labels).index_add_(0, self.rows, self.runs.won.long())
                self.runs.abandoned |= wins[self.rows] > 0
            yield progress

    def leaders(self) -> Tensor:
        """The best run of each image, as rows of `runs`."""
        runs = self.runs
        left = runs.goal.margin(runs.best_logits).nan_to_num(torch.inf)
        order = (torch.where(runs.fooled, runs.best_score, left) if runs.is_minimal else left).argsort(stable=True)
        order = order[(~runs.fooled[order]).byte().argsort(stable=True)]
        order = order[self.rows[order].argsort(stable=True)]
        return order[F.pad(self.rows[order].diff() != 0, (1, 0), value=True)]

    def merge(self) -> None:
        """Offer each image's best point to the whole state, brought within its budget."""
        best = self.leaders()
        batch, points = Batch(self.whole, self.rows[best]), self.runs.best[best]
        if self.runs.is_minimal:
            batch.query(batch.project(points))
        else:
            batch.remember(points, self.runs.best_logits[best])
