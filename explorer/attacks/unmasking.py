"""The stages of `evaluate` that find out where gradients mislead, and get past that.

Two probes run on every survivor, and mark it *rough* if they contradict the gradients. A rough image goes on by its
gap, and by its *reach*: how many budgets away lies the nearest point that is known to fool the model.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.apgd import apgd
from explorer.attacks.boundary_walk import faded, walk_in
from explorer.attacks.losses import margin_loss
from explorer.attacks.pgd import annealed_pgd
from explorer.attacks.race import Race, each_aim, likeliest_wrong
from explorer.attacks.shaken import RandomSquares, shaken_pgd
from explorer.attacks.square import square
from explorer.attacks.standings import Standings
from explorer.attacks.state import Attack, Batch

# On smooth models a walk mostly ends 1 + gap x 0.6 or more budgets away, where the gradient still points much as it
# did at the clean image. On those that mask gradients, that factor and that cosine are both mostly under 0.3.
_LEAST_GAP_FACTOR, _LEAST_COSINE, _ALIGNED_COSINE = 0.45, 0.5, 0.7
# Queries on every survivor, and then on the rough ones.
_PROBES = 10, 20
_FARTHEST_REACH, _NEAR_REACH, _AT_HAND = 2.0, 1.3, 1.02
# Walks on one image that differ by less than this fraction of the budget have found the same boundary.
_SAME_REACH = 0.1
# For each last walk, how many spreads away an image may be.
_BOUNCES = (1, 1, 0.6, 0.6, 0.4, 0.4, 0.2, 0.2)
# Each round of shaken descent: its steps, how many classes it aims at, and the widest gap that enters it.
_SHAKES = ((40, 3, 0.4), (80, 2, 0.15))
# Likewise for APGD, and for Square with its queries.
_APGD, _SQUARE = (60, 5, 0.08), (600, 3, 0.12)
_FULL_QUERIES = 5000


class Unmasking:
    def __init__(self, standings: Standings) -> None:
        self.standings, self.state = standings, standings.state
        self.nearest, self.reach = self.state.clean.clone(), torch.full_like(self.state.slack, torch.inf)
        self.farthest = torch.zeros_like(self.reach)
        """The reach of each image's worst walk."""
        self.removed = torch.zeros_like(self.reach)
        """The margin that gradients from nearby took away."""
        self.outdone = torch.zeros_like(standings.rough)
        """A few random queries took away more."""
        self.first_aims = torch.zeros_like(self.state.goal.labels)

    def probe_from_outside(self) -> Attack:
        """One walk for each image, towards the class that has come closest."""
        standings, state = self.standings, self.state
        if len(rows := standings.unbroken()) == 0:
            return
        gaps, aims = standings.gaps, likeliest_wrong(state, rows, 1, state.best_logits)[:, 0]
        self.first_aims[rows], self.removed = aims, standings.clean_margins - standings.margins
        yield from self._walk(rows, aims)
        batch = Race(state, rows, aims).batch()
        home, away = (batch.gradient(each)[0] for each in (batch.clean, self.nearest[rows]))
        cosines = F.cosine_similarity(home.flatten(1), away.flatten(1), eps=1e-30)
        standings.aligned[rows] = cosines > _ALIGNED_COSINE
        standings.rough[rows] |= ~(cosines > _LEAST_COSINE)
        standings.rough |= (self.reach - 1 < _LEAST_GAP_FACTOR * gaps) | self.reach.isinf()

    def probe_at_random(self) -> Attack:
        """Search around each best point. Where gradients can be trusted, that gains nothing."""
        standings, before = self.standings, self.standings.margins
        for number, queries in enumerate(_PROBES):
            race = Race(self.state, standings.unbroken(standings.rough if number else True))
            search = square(race.batch(f"probe {number}"), queries, start=self.state.best[race.rows])
            yield from standings.play(race, search, "Square")
            gained = before - standings.margins
            standings.rough |= gained > 0.002 * self.removed
        self.outdone = gained > self.removed.clamp_min(0.01 * before)

    def more_walks(self, wanted: Tensor) -> Attack:
        """Towards the other classes. How much an image's walks differ says how much more another might gain."""
        standings, state = self.standings, self.state
        others = state.clean_logits.nan_to_num().scatter(1, self.first_aims[:, None], -torch.inf)

        def towards(ranks: slice, rows: Tensor) -> Attack:
            aims = likeliest_wrong(state, rows, min(ranks.stop, others.shape[1] - 2), others)[:, ranks]
            return self._walk(*each_aim(rows, aims))

        def within(spreads: float) -> Tensor:
            spread = (self.farthest.clamp_max(2 * self.reach) - self.reach - _SAME_REACH).clamp_min(0)
            return standings.unbroken(wanted & (self.reach < (_AT_HAND + spreads * spread).clamp_max(_FARTHEST_REACH)))

        yield from towards(slice(0, 2), standings.unbroken(wanted))
        yield from self._walk(rows := within(2), None, faded(state.clean[rows], 1))
        # A leap can land where the model is flat. From the clean image, the first step is the leap, as in FAB.
        rows = standings.unbroken(wanted & (self.farthest > _FARTHEST_REACH * self.reach.clamp_max(_FARTHEST_REACH)))
        yield from self._walk(rows, None, state.clean[rows], leaps=False)
        yield from towards(slice(2, 8), within(1))
        for number, spreads in enumerate(_BOUNCES):
            # Out again along the nearest point's direction, every second time with a jolt, to come home by another way.
            if len(rows := within(spreads)):
                start = state.clean[rows].lerp(self.nearest[rows], 8)
                if number % 2:
                    start += 0.6 * RandomSquares(Batch(state, rows, f"bounce {number}"), 2).grid(2, 0.3)
                yield from self._walk(rows, None, start.clamp_(0, 1), leaps=False)

    def shake(self, wanted: Tensor) -> Attack:
        def play(race: Race, steps: int, draws: str) -> Attack:
            if race:
                run = shaken_pgd(race.batch(draws), self.state.best[race.rows], steps)
                yield from self.standings.play(race, run, "shaken PGD")

        is_near = (self.reach < _NEAR_REACH) | (self.standings.gaps < 1)
        yield from play(Race(self.state, self.standings.unbroken(wanted & is_near)), 30, "first shake")
        for steps, count, widest in _SHAKES:
            yield from play(self._narrow_gaps(wanted, count, widest), steps, f"shake {steps}")

    def restart(self, wanted: Tensor, *, with_square: bool) -> Attack:
        """On a rough image, which basin a run finds is luck, so the narrowest gaps get fresh runs."""
        standings, race = self.standings, self._narrow_gaps(wanted, *_APGD[1:])
        yield from standings.play(race, apgd(race.batch("rough"), _APGD[0], margin_loss), "APGD")
        if with_square:
            # Where no gradient has been of any use, near or far, the gap says nothing.
            useless = standings.zero_gradient & standings.no_boundary | self.outdone & (self.reach > _FARTHEST_REACH)
            yield from self._square(Race(self.state, standings.unbroken(useless)), _FULL_QUERIES, "no gradient")
            yield from self._square(self._narrow_gaps(wanted, *_SQUARE[1:]), _SQUARE[0], "rough")

    def exhaust(self) -> Attack:
        """Square with AutoAttack's budget on every survivor, and a few times more where its luck could matter."""
        yield from self._square(Race(self.state, self.standings.unbroken()), _FULL_QUERIES, "thorough")
        yield from self._square(self._narrow_gaps(self.standings.rough, 4, 0.3), _FULL_QUERIES, "thorough")

    def _square(self, race: Race, queries: int, draws: str) -> Attack:
        """Random search finds a basin that gradients could not see, and gradients then find its floor."""

        def search_and_descend() -> Attack:
            yield from square(race.batch(draws), queries)
            yield from annealed_pgd(left := race.batch(), left.best, 20, (0.3, 0.05))

        return self.standings.play(race, search_and_descend(), "Square")

    def _narrow_gaps(self, wanted: Tensor, count: int, widest: float) -> Race:
        """Runs towards the `count` classes that have come closest, for the images with a gap under `widest`."""
        # These runs search a box's corners. In a round ball they found next to nothing that the walks had missed.
        widest *= 1 if self.state.threat.is_box else 0.1
        rows = self.standings.unbroken(wanted & (self.standings.gaps < widest))
        return Race(self.state, *each_aim(rows, likeliest_wrong(self.state, rows, count, self.state.best_logits)))

    def _walk(self, rows: Tensor, aims: Tensor | None, start: Tensor | None = None, *, leaps: bool = True) -> Attack:
        """Walk in, and if that ends near the budget, descend from where it meets it."""
        if len(rows) == 0:
            return
        runs = (race := Race(self.state, rows, aims, unbounded=True)).runs
        walk = walk_in(race.batch(), faded(runs.clean) if start is None else start, leaps=leaps)
        yield from self.standings.play(race, walk, "boundary walk")
        reaches = torch.where(runs.fooled, runs.best_score / self.state.threat[rows].eps, torch.inf)
        self.farthest.scatter_reduce_(0, rows, reaches, "amax")
        best = race.leaders()
        rows, points, reaches = rows[best], runs.best[best], reaches[best]
        self.standings.no_boundary[rows] &= reaches.isinf() | runs.zero_gradient[best]
        nearer = (reaches < self.reach[rows]).nonzero()[:, 0]
        self.nearest[rows[nearer]], self.reach[rows[nearer]] = points[nearer], reaches[nearer]
        if len(close := ((reaches < _NEAR_REACH) & ~self.state.fooled[rows]).nonzero()[:, 0]):
            batch = (race := Race(self.state, rows[close])).batch()
            descent = annealed_pgd(batch, batch.project(points[close]), 5, (0.3, 0.05))
            yield from self.standings.play(race, descent, "boundary walk")
