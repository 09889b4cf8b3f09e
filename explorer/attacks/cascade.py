"""The stages of `evaluate`, for images at one budget each. Steps go where they can still win.

A run is judged by its *gap*: the margin that is left, over the margin that it has removed. While gradients tell the
truth, a longer run removes only so much more than a short one, so a wide gap is hopeless. `unmasking.py` has the
stages for where they do not. Each image's course depends on that image alone.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.fab import fab_steps
from explorer.attacks.gradient import annealing, apgd_steps, with_momentum
from explorer.attacks.race import Race, likeliest_wrong, with_aims
from explorer.attacks.standings import Standings, gap
from explorer.attacks.unmasking import Unmasking
from explorer.attacks.wrappers import Oracle
from explorer.core.ball import Ball
from explorer.core.descent import Position

# Each targeted round: its steps, their first and last length, and the widest gap that enters it.
# On robust CIFAR-10 models, 100 steps of APGD
# removed up to about 0.2, 0.06 and 0.02 more than such rounds had; the rest is room for rougher models.
_ROUNDS = ((2, 1, 1, torch.inf), (8, 2, 0.05, 1.0), (20, 2, 0.05, 0.25))
_APGD_GAP = 0.06
# The last stage's widest gap, runs and steps: by default, and for thorough. It gained up to 0.007 on training images.
_CLOSE_CALLS = {False: (0.01, 4, 60), True: (0.03, 16, 150)}
_FULL_STEPS = 100


class Cascade(Standings):
    def __init__(self, attempt: Attempt, *, is_random: bool) -> None:
        super().__init__(attempt)
        self.is_random = is_random
        # Noisy gradients make short runs look more hopeless than they are.
        self.caution = 4 if is_random else 1

    def opening(self) -> Work:
        """Three steps, which break most of what can be broken."""
        yield from self._opening(self.attempt.oracle, self.unbroken(), "PGD")

    def run(self, bypassing: Oracle, *, thorough: bool) -> Iterator[Work]:
        """Each stage in turn. The caller finishes one before it asks for the next."""
        oracle, unmasking = self.attempt.oracle, Unmasking(self)
        yield self.opening()
        yield self._targeted(oracle, self.unbroken(), None)
        yield unmasking.probe_from_outside()
        yield self._from_a_random_start()
        yield self._through_preprocessing(bypassing, thorough)
        if not self.is_random:
            yield unmasking.probe_at_random()
        yield unmasking.more_walks(self.rough | thorough)
        yield unmasking.shake(self.rough | thorough)
        yield unmasking.restart(self.rough, with_square=not self.is_random)
        if thorough:
            yield self._full_budgets(oracle, self.unbroken(), None)
            if not self.is_random:
                yield unmasking.exhaust()
        yield self._close_calls(*_CLOSE_CALLS[thorough])

    def _opening(self, oracle: Oracle, rows: Tensor, stage: str) -> Work:
        if len(rows):
            race = Race(self.attempt, rows, loss="ce", oracle=oracle)
            yield from race.runs.follow(Position.of_all(race.runs.clean), 3, annealing(3, 1.5, 0.5))
            if stage == "PGD":
                self.blind[rows] = race.runs.blind
            self.hand_in(race, stage)

    def _targeted(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Work:
        """Race the likeliest wrong classes of each image, and drop those that fall behind."""
        ranked = likeliest_wrong(self.attempt, rows)
        rows, aims = rows.repeat_interleave(ranked.shape[1]), ranked.flatten()
        points, gaps = self.attempt.clean[rows], torch.zeros_like(rows, dtype=torch.float)
        for steps, first, last, widest in _ROUNDS:
            alive = ((gaps < widest * self.caution) & ~self.attempt.fooled[rows]).nonzero()[:, 0]
            rows, aims, points = rows[alive], aims[alive], points[alive]
            if len(rows) == 0:
                return
            runs = (race := Race(self.attempt, rows, aims, oracle=oracle)).runs
            yield from race.run(runs.follow(Position.of_all(points), steps, annealing(steps, first, last)))
            self.hand_in(race, stage or "targeted PGD")
            points, gaps = runs.best, gap(runs.goal.loss(runs.clean_logits), runs.best_score)
        close = (gaps < _APGD_GAP * self.caution) & ~self.attempt.fooled[rows]
        yield from self._apgd(Race(self.attempt, rows[close], aims[close], oracle=oracle), stage)

    def _from_a_random_start(self) -> Work:
        """Short steps from elsewhere. Single-step training can leave long ones from the clean image misleading."""
        if len(rows := self.unbroken(self.rough | ~self.aligned)) == 0:
            return
        race, before = Race(self.attempt, rows, loss="ce"), self.margins
        yield from race.runs.follow(race.runs.random_start("short steps"), 10, annealing(10, 0.6, 0.15))
        self.hand_in(race, "PGD")
        # Where that beat the targeted rounds, their gaps were wrong, so a long run follows.
        misled = before - self.margins > 0.1 * (self.clean_margins - before)
        self.rough |= misled
        yield from self._apgd(Race(self.attempt, self.unbroken(misled & (self.gaps < 1))), None)

    def _through_preprocessing(self, bypassing: Oracle, thorough: bool) -> Work:
        """Attack again wherever the gradient changes once preprocessing counts as the identity."""
        if len(rows := self.unbroken()) == 0:
            return
        gradients = []
        for oracle in (self.attempt.oracle, bypassing):
            runs = Race(self.attempt, rows, oracle=oracle).runs
            gradients.append(Ball("l2", 1).steepest(runs.gradient(Position.of_all(runs.clean))[1]))
            yield 0.0
        differs = (gradients[0] * gradients[1]).sum((1, 2, 3)) < 0.9
        rows = rows[differs & ~runs.blind]
        yield from self._opening(bypassing, rows, "BPDA")
        yield from self._targeted(bypassing, rows, "BPDA")
        if thorough:
            yield from self._full_budgets(bypassing, rows, "BPDA")

    def _close_calls(self, widest: float, count: int, steps: int) -> Work:
        """Momentum follows a ridge to its very end: from the best point, and from random ones that may find another."""
        attempt = self.attempt
        if len(rows := self.unbroken(self.gaps < widest)) == 0:
            return
        ball, clean = attempt.ball[rows], attempt.clean[rows]
        starts = [ball.sample(clean, attempt.streams(rows, f"close call {each}")) for each in range(1, count)]
        aims = likeliest_wrong(attempt, rows, 1, attempt.best_logits)[:, 0]
        runs = (race := Race(attempt, rows.repeat(count), aims.repeat(count))).runs
        rule = with_momentum(annealing(steps, 2, 0.005), runs)
        yield from race.run(runs.follow(Position.of_all(torch.cat([attempt.best[rows], *starts])), steps, rule))
        self.hand_in(race, "targeted PGD")

    def _full_budgets(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Work:
        """What AutoAttack's gradient attacks spend."""
        attempt = self.attempt
        yield from self._apgd(Race(attempt, rows[~attempt.fooled[rows]], loss="ce", oracle=oracle), stage)
        aimed = with_aims(attempt, rows[~attempt.fooled[rows]])
        yield from self._apgd(Race(attempt, *aimed, loss="dlr", oracle=oracle), stage)
        race = Race(attempt, *with_aims(attempt, rows[~attempt.fooled[rows]]), oracle=oracle, unbounded=True)
        if len(race.rows):
            yield from race.run(fab_steps(race.runs, Position.of_all(race.runs.clean), _FULL_STEPS))
            self.hand_in(race, stage or "FAB")

    def _apgd(self, race: Race, stage: str | None) -> Work:
        if len(race.rows):
            yield from race.run(apgd_steps(race.runs, _FULL_STEPS, f"apgd {race.runs.goal.loss_name}"))
            self.hand_in(race, stage or "APGD")
