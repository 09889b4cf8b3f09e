"""The stages of `evaluate`, for images at one budget each. Steps go where they can still win.

A run is judged by its *gap*: the margin that is left, over the margin that it has removed. While gradients can be
trusted, a longer run removes only so much more than a short one, so a wide gap is hopeless. `unmasking.py` has the
stages for where they cannot. Each image's course depends on that image alone.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from explorer.attacks.apgd import apgd
from explorer.attacks.fab import fab
from explorer.attacks.losses import LOSSES, cross_entropy, margin_loss
from explorer.attacks.pgd import annealed_pgd
from explorer.attacks.race import Race, each_aim, likeliest_wrong, with_aims
from explorer.attacks.square import has_square_attack
from explorer.attacks.standings import Standings, gap
from explorer.attacks.state import Attack, AttackState, Batch
from explorer.attacks.unmasking import Unmasking
from explorer.attacks.wrappers import Oracle
from explorer.core.progress import Progress
from explorer.threats.l2 import L2
from explorer.threats.threat import PIXELS

# Each targeted round: its steps, their first and last length, and the widest gap that enters it. On robust CIFAR-10
# models, 100 steps of APGD removed up to about 0.2, 0.06 and 0.02 more than such rounds had; the rest is room for
# rougher models.
_ROUNDS = ((2, (1, 1), torch.inf), (8, (2, 0.05), 1.0), (20, (2, 0.05), 0.25))
_APGD_GAP = 0.06
# The last stage's widest gap, runs and steps: by default, and for thorough. It gained up to 0.007 on training images.
_CLOSE_CALLS = {False: (0.01, 4, 60), True: (0.03, 16, 150)}
_FULL_STEPS = 100


class Cascade(Standings):
    def __init__(self, state: AttackState, *, is_random: bool) -> None:
        super().__init__(state)
        self.can_search = not is_random and has_square_attack(state.threat)
        # Noisy gradients make short runs look more hopeless than they are.
        self.caution = 4 if is_random else 1

    def opening(self) -> Attack:
        """Three steps, which break most of what can be broken."""
        return self._opening(self.state.oracle, self.unbroken(), "PGD")

    def run(self, bypassing: Oracle, *, thorough: bool) -> Iterator[Attack]:
        """Each stage in turn. The caller finishes one before it asks for the next."""
        oracle, unmasking = self.state.oracle, Unmasking(self)
        yield self.opening()
        yield self._targeted(oracle, self.unbroken(), None)
        yield unmasking.probe_from_outside()
        yield self._from_a_random_start()
        yield self._through_preprocessing(bypassing, thorough)
        if self.can_search:
            yield unmasking.probe_at_random()
        yield unmasking.more_walks(self.rough | thorough)
        yield unmasking.shake(self.rough | thorough)
        yield unmasking.restart(self.rough, with_square=self.can_search)
        if thorough:
            yield self._full_budgets(oracle, self.unbroken(), None)
            if self.can_search:
                yield unmasking.exhaust()
        yield self._close_calls(*_CLOSE_CALLS[thorough])

    def _opening(self, oracle: Oracle, rows: Tensor, stage: str) -> Attack:
        race = Race(self.state, rows, oracle=oracle)
        yield from self.play(race, annealed_pgd(race.batch(), race.runs.clean, 3, (1.5, 0.5), cross_entropy), stage)
        if stage == "PGD":
            self.zero_gradient[rows] = race.runs.zero_gradient

    def _targeted(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Attack:
        """Race the likeliest wrong classes of each image, and drop those that fall behind."""
        rows, aims = each_aim(rows, likeliest_wrong(self.state, rows))
        points, gaps = self.state.clean[rows], torch.zeros_like(rows, dtype=torch.float)
        for steps, sizes, widest in _ROUNDS:
            alive = ((gaps < widest * self.caution) & ~self.state.fooled[rows]).nonzero()[:, 0]
            rows, aims = rows[alive], aims[alive]
            if not (race := Race(self.state, rows, aims, oracle=oracle)):
                return
            yield from self.play(race, annealed_pgd(race.batch(), points[alive], steps, sizes), stage or "targeted PGD")
            runs = race.runs
            points, gaps = runs.best, gap(margin_loss(runs.clean_logits, runs.goal), runs.best_score)
        close = (gaps < _APGD_GAP * self.caution) & ~self.state.fooled[rows]
        yield from self._apgd(Race(self.state, rows[close], aims[close], oracle=oracle), "margin", stage)

    def _from_a_random_start(self) -> Attack:
        """Short steps from elsewhere. Single-step training can leave long ones from the clean image misleading."""
        race, before = Race(self.state, self.unbroken(self.rough | ~self.aligned)), self.margins
        batch = race.batch("short steps")
        yield from self.play(race, annealed_pgd(batch, batch.random_start(), 10, (0.6, 0.15), cross_entropy), "PGD")
        # Where that beat the targeted rounds, their gaps were wrong, so a long run follows.
        misled = before - self.margins > 0.1 * (self.clean_margins - before)
        self.rough |= misled
        yield from self._apgd(Race(self.state, self.unbroken(misled & (self.gaps < 1))), "margin", None)

    def _through_preprocessing(self, bypassing: Oracle, thorough: bool) -> Attack:
        """Attack again wherever the gradient changes once preprocessing counts as the identity."""
        if len(rows := self.unbroken()) == 0:
            return
        directions = []
        for oracle in (self.state.oracle, bypassing):
            batch = Race(self.state, rows, oracle=oracle).batch()
            directions.append(L2(1).steepest(batch.gradient(batch.clean)[0]))
            yield Progress(0)
        rows = rows[((directions[0] * directions[1]).sum(PIXELS) < 0.9) & ~batch.state.zero_gradient]
        yield from self._opening(bypassing, rows, "BPDA")
        yield from self._targeted(bypassing, rows, "BPDA")
        if thorough:
            yield from self._full_budgets(bypassing, rows, "BPDA")

    def _close_calls(self, widest: float, count: int, steps: int) -> Attack:
        """Momentum follows a ridge to its very end: from the best point, and from random ones that may find another."""
        state = self.state
        if close := Batch(state, self.unbroken(self.gaps < widest)):
            starts = torch.cat([close.best, *(close.random_start(f"close call {each}") for each in range(1, count))])
            aims = likeliest_wrong(state, close.rows, 1, state.best_logits)[:, 0]
            race = Race(state, close.rows.repeat(count), aims.repeat(count))
            attack = annealed_pgd(race.batch(), starts, steps, (2, 0.005), momentum=0.7)
            yield from self.play(race, attack, "targeted PGD")

    def _full_budgets(self, oracle: Oracle, rows: Tensor, stage: str | None) -> Attack:
        """What AutoAttack's gradient attacks spend."""
        state = self.state
        yield from self._apgd(Race(state, rows[~state.fooled[rows]], oracle=oracle), "ce", stage)
        yield from self._apgd(Race(state, *with_aims(state, rows[~state.fooled[rows]]), oracle=oracle), "dlr", stage)
        race = Race(state, *with_aims(state, rows[~state.fooled[rows]]), oracle=oracle, unbounded=True)
        yield from self.play(race, fab(race.batch(), race.runs.clean, _FULL_STEPS), stage or "FAB")

    def _apgd(self, race: Race, loss: str, stage: str | None) -> Attack:
        return self.play(race, apgd(race.batch(f"apgd {loss}"), _FULL_STEPS, LOSSES[loss]), stage or "APGD")
