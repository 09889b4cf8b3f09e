"""The stages of `evaluate`, for images at one budget each. Steps go where they can still win.

A run is judged by its *gap*: the margin that is left, over the margin that it has removed. A longer run removes
only so much more than a short one, so a wide gap is hopeless. Each image's course depends on that image alone.
"""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.gradient import AutoSteps
from explorer.attacks.smallest import ShrinkingBall, annealed
from explorer.attacks.square import square_search
from explorer.attacks.wrappers import Oracle
from explorer.core.ball import Ball
from explorer.core.descent import Position, StepRule

STAGES = ("PGD", "targeted PGD", "APGD", "FMN", "BPDA", "Square")
_TARGETS = 9
# Each targeted round: its steps, their first and last length, and the widest gap that enters it.
# On robust CIFAR-10 models, 100 steps of APGD
# removed up to about 0.2, 0.06 and 0.02 more than such rounds had; the rest is room for rougher models.
_ROUNDS = ((2, 1, 1, torch.inf), (8, 2, 0.05, 1.0), (20, 2, 0.05, 0.25))
_APGD_GAP = 0.06
_PROBE_QUERIES = 60
# Queries of each fresh Square run on an image with masked gradients, and the widest gap that enters it.
_SQUARE_ROUNDS = ((600, 1.0), (1500, 0.5), (4000, 0.2))
_FULL_QUERIES, _FULL_STEPS = 5000, 100


class Cascade:
    """`attempt` collects the best point of every stage."""

    def __init__(self, attempt: Attempt, *, is_random: bool) -> None:
        self.attempt, self.is_random = attempt, is_random
        self.clean_margin = attempt.goal.shortfall(attempt.clean_logits)
        self.found_by = torch.full_like(attempt.goal.labels, -1)
        self.blind = torch.zeros_like(attempt.fooled)
        # Noisy gradients make short runs look more hopeless than they are.
        self.caution = 4 if is_random else 1

    @property
    def margin(self) -> Tensor:
        return self.attempt.goal.shortfall(self.attempt.best_logits)

    def opening(self) -> Work:
        """Three steps, which break most of what can be broken."""
        yield from self._opening(self.attempt.oracle, self.attempt.unfinished(), "PGD")

    def run(self, bypassing: Oracle, *, thorough: bool) -> Iterator[Work]:
        """Each stage in turn. The caller finishes one before it asks for the next."""
        oracle = self.attempt.oracle
        yield self.opening()
        yield self._targeted(oracle, self.attempt.unfinished(), None)
        yield self._from_a_random_start()
        yield self._through_preprocessing(bypassing, thorough)
        if not self.is_random:
            yield self._unmasking()
        if thorough:
            yield self._full_budgets(oracle, self.attempt.unfinished(), None)
            if not self.is_random:
                yield self._square(self.attempt.unfinished(), _FULL_QUERIES, "thorough")

    def _opening(self, oracle: Oracle, rows: Tensor, stage: str) -> Work:
        if len(rows):
            part = self._part(rows, oracle, "ce")
            yield from part.follow(Position.of_all(part.clean), 3, _annealing(3, 1.5, 0.5))
            if stage == "PGD":
                self.blind[rows] = part.blind
            self._absorb(rows, part, stage)

    def _targeted(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Work:
        """Race the likeliest wrong classes of each image, and drop those that fall behind."""
        ranked = self._ranked_targets(rows)
        rows, aims = rows.repeat_interleave(ranked.shape[1]), ranked.flatten()
        points, gaps = self.attempt.clean[rows], torch.zeros_like(rows, dtype=torch.float)
        for steps, first, last, widest in _ROUNDS:
            alive = (gaps < widest * self.caution) & ~self.attempt.fooled[rows]
            rows, aims, points = rows[alive], aims[alive], points[alive]
            if len(rows) == 0:
                return
            part = self._part(rows, oracle, "margin", aims)
            rule = _annealing(steps, first, last)
            yield from self._racing(rows, part, part.follow(Position.of_all(points), steps, rule))
            self._absorb(rows, part, stage or "targeted PGD")
            points, gaps = part.best, _gap(part.goal.loss(part.clean_logits), part.best_score)
        close = (gaps < _APGD_GAP * self.caution) & ~self.attempt.fooled[rows]
        yield from self._apgd(oracle, rows[close], "margin", aims[close], stage)

    def _from_a_random_start(self) -> Work:
        """Short steps from elsewhere. Single-step training can leave long ones from the clean image misleading."""
        if len(rows := self.attempt.unfinished()) == 0:
            return
        part, before = self._part(rows, self.attempt.oracle, "ce"), self.margin[rows]
        yield from part.follow(part.random_start("short steps"), 20, _annealing(20, 0.4, 0.1))
        self._absorb(rows, part, "PGD")
        # Where that beat the targeted rounds, their gaps were wrong, so a long run follows.
        is_rough = before - self.margin[rows] > 0.1 * (self.clean_margin[rows] - before)
        yield from self._apgd(self.attempt.oracle, rows[is_rough & (self._gaps(rows) < 1)], "margin", None, None)

    def _through_preprocessing(self, bypassing: Oracle, thorough: bool) -> Work:
        """Attack again wherever the gradient changes once preprocessing counts as the identity."""
        if len(rows := self.attempt.unfinished()) == 0:
            return
        gradients = []
        for oracle in (self.attempt.oracle, bypassing):
            part = self._part(rows, oracle, "margin")
            gradients.append(Ball("l2", 1).steepest(part.gradient(Position.of_all(part.clean))[1]))
            yield 0.0
        differs = (gradients[0] * gradients[1]).sum((1, 2, 3)) < 0.9
        rows = rows[differs & ~part.blind]
        yield from self._opening(bypassing, rows, "BPDA")
        yield from self._targeted(bypassing, rows[~self.attempt.fooled[rows]], "BPDA")
        if thorough:
            yield from self._full_budgets(bypassing, rows, "BPDA")

    def _unmasking(self) -> Work:
        """Probe around each best point at random. Where gradients told the truth, that gains nothing."""
        if len(rows := self.attempt.unfinished()) == 0:
            return
        probe, before = self._part(rows, self.attempt.oracle, "margin"), self.margin[rows]
        yield from square_search(probe, _PROBE_QUERIES, "probe", start=self.attempt.best[rows])
        self._absorb(rows, probe, "Square")
        gained, removed = before - self.margin[rows], self.clean_margin[rows] - before
        # Where the gradients were of no use at all, their gap says nothing.
        yield from self._square(rows[self.blind[rows] & (removed <= 0) | (gained > removed)], _FULL_QUERIES)
        rows = rows[gained > 0.002 * removed]
        for queries, widest in _SQUARE_ROUNDS:
            yield from self._square(rows[self._gaps(rows) < widest], queries)

    def _full_budgets(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Work:
        """What AutoAttack's gradient attacks spend, with FMN in place of FAB."""
        yield from self._apgd(oracle, rows, "ce", None, stage)
        for aims in self._ranked_targets(rows).T:
            yield from self._apgd(oracle, rows, "dlr", aims, stage)
        if len(rows := rows[~self.attempt.fooled[rows]]):
            part = self._part(rows, oracle, "margin")
            part.seeks_smallest = True
            yield from part.follow(Position.of_all(part.clean), _FULL_STEPS, ShrinkingBall(part, _FULL_STEPS))
            self._absorb(rows, part, stage or "FMN")

    def _apgd(self, oracle: Oracle, rows: Tensor, loss: str, aims: Tensor | None, stage: str | None) -> Work:
        alive = ~self.attempt.fooled[rows]
        if len(rows := rows[alive]):
            part = self._part(rows, oracle, loss, None if aims is None else aims[alive])
            start = part.random_start(f"apgd {loss}", extreme=part.ball.norm == "l2")
            yield from self._racing(rows, part, part.follow(start, _FULL_STEPS, AutoSteps(part, _FULL_STEPS)))
            self._absorb(rows, part, stage or "APGD")

    def _square(self, rows: Tensor, queries: int, purpose: str = "unmasking") -> Work:
        """Random search finds a basin that gradients could not see, and gradients then find its floor."""
        if len(rows := rows[~self.attempt.fooled[rows]]):
            part = self._part(rows, self.attempt.oracle, "margin")
            yield from square_search(part, queries, f"{purpose} {queries}")
            if len(left := part.unfinished()):
                yield from part.follow(Position(left, part.best[left]), 20, _annealing(20, 0.5, 0.05))
            self._absorb(rows, part, "Square")

    def _gaps(self, rows: Tensor) -> Tensor:
        return _gap(self.clean_margin[rows], self.margin[rows])

    def _ranked_targets(self, rows: Tensor) -> Tensor:
        logits = (
            self.attempt.clean_logits[rows].nan_to_num().scatter(1, self.attempt.goal.labels[rows, None], -torch.inf)
        )
        return logits.topk(min(_TARGETS, logits.shape[1] - 1)).indices

    def _part(self, rows: Tensor, oracle: Oracle, loss: str, aims: Tensor | None = None) -> Attempt:
        """A fresh attempt on some images; an image may come up once for each aim."""
        whole = self.attempt
        goal = replace(whole.goal[rows], aims=aims, loss_name=loss)
        part = Attempt(oracle, whole.clean[rows], whole.clean_logits[rows], goal, whole.ball[rows], whole.seed, True)
        part.slack = whole.slack[rows]
        return part

    def _racing(self, rows: Tensor, part: Attempt, work: Work) -> Work:
        """Once one aim breaks an image, its others stop."""
        for share in work:
            part.abandoned = torch.zeros_like(self.found_by).index_add_(0, rows, part.fooled.long())[rows] > 0
            yield share

    def _absorb(self, rows: Tensor, part: Attempt, stage: str) -> None:
        left = part.goal.shortfall(part.best_logits).nan_to_num(torch.inf)
        order = left.argsort(stable=True)
        order = order[rows[order].argsort(stable=True)]
        is_first = F.pad(rows[order].diff() != 0, (1, 0), value=True)
        best = order[is_first]
        before = self.margin < 0
        self.attempt.consider(Position(rows[best], part.best[best]), part.best_logits[best])
        self.found_by[(self.margin < 0) & ~before] = STAGES.index(stage)


def _annealing(steps: int, first: float, last: float) -> StepRule:
    """Step lengths in units of the budget."""
    return lambda step: step.downhill(annealed(first, last, step.number / (steps - 1)) * step.ball.radius)


def _gap(before: Tensor, after: Tensor) -> Tensor:
    return torch.where(after < before, after / (before - after), torch.inf)
