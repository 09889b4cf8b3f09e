"""The stages of `evaluate` that find out where gradients mislead, and get past that.

Two probes run on every survivor, and mark it *rough* if they contradict the gradients. A rough image goes on by its
gap, and by its *reach*: how many budgets away lies the nearest point that is known to fool the model.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attempt import Work
from explorer.attacks.boundary_walk import faded, walk_in
from explorer.attacks.gradient import annealing, apgd_steps
from explorer.attacks.race import Race, likeliest_wrong
from explorer.attacks.shaken import RandomSquares, shaken_descent
from explorer.attacks.square import square_search
from explorer.attacks.standings import Standings
from explorer.core.descent import Position

# On smooth models a walk mostly ends 1 + gap x 0.6 or more budgets away, where the gradient still points much as it
# did at the clean image. On those that mask gradients, that factor and that cosine are both mostly under 0.3.
_LEAST_GAP_SHARE, _LEAST_COSINE, _ALIGNED_COSINE = 0.45, 0.5, 0.7
# Queries on every survivor, and then on the rough ones.
_PROBES = 10, 20
_FARTHEST_REACH, _NEAR_REACH, _AT_HAND = 2.0, 1.3, 1.02
# Walks on one image that differ by less than this share of the budget have found the same boundary.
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
        self.standings, self.attempt = standings, standings.attempt
        self.nearest, self.reach = self.attempt.clean.clone(), torch.full_like(self.attempt.slack, torch.inf)
        self.farthest = torch.zeros_like(self.reach)
        """The reach of each image's worst walk."""
        self.removed = torch.zeros_like(self.reach)
        """The margin that gradients from nearby took away."""
        self.outdone = torch.zeros_like(standings.rough)
        """A few random queries took away more."""
        self.first_aims = torch.zeros_like(self.attempt.goal.labels)

    def probe_from_outside(self) -> Work:
        """One walk for each image, towards the class that has come closest."""
        standings, attempt = self.standings, self.attempt
        if len(rows := standings.unbroken()) == 0:
            return
        gaps, aims = standings.gaps, likeliest_wrong(attempt, rows, 1, attempt.best_logits)[:, 0]
        self.first_aims[rows], self.removed = aims, standings.clean_margins - standings.margins
        yield from self._walk(rows, aims)
        runs = Race(attempt, rows, aims).runs
        home, away = (runs.gradient(Position.of_all(each))[1] for each in (runs.clean, self.nearest[rows]))
        cosines = F.cosine_similarity(home.flatten(1), away.flatten(1), eps=1e-30)
        standings.aligned[rows] = cosines > _ALIGNED_COSINE
        standings.rough[rows] |= ~(cosines > _LEAST_COSINE)
        standings.rough |= (self.reach - 1 < _LEAST_GAP_SHARE * gaps) | self.reach.isinf()

    def probe_at_random(self) -> Work:
        """Search around each best point. Where gradients told the truth, that gains nothing."""
        standings, before = self.standings, self.standings.margins
        for number, queries in enumerate(_PROBES):
            if len(rows := standings.unbroken(standings.rough if number else True)):
                race = Race(self.attempt, rows)
                yield from square_search(race.runs, queries, f"probe {number}", start=self.attempt.best[rows])
                standings.hand_in(race, "Square")
            gained = before - standings.margins
            standings.rough |= gained > 0.002 * self.removed
        self.outdone = gained > self.removed.clamp_min(0.01 * before)

    def more_walks(self, wanted: Tensor) -> Work:
        """Towards the other classes. How much an image's walks differ says how much more another might gain."""
        standings, attempt = self.standings, self.attempt
        others = attempt.clean_logits.nan_to_num().scatter(1, self.first_aims[:, None], -torch.inf)

        def towards(ranks: slice, rows: Tensor) -> Work:
            aims = likeliest_wrong(attempt, rows, min(ranks.stop, others.shape[1] - 2), others)[:, ranks]
            return self._walk(rows.repeat_interleave(aims.shape[1]), aims.flatten())

        def within(spreads: float) -> Tensor:
            spread = (self.farthest.clamp_max(2 * self.reach) - self.reach - _SAME_REACH).clamp_min(0)
            return standings.unbroken(wanted & (self.reach < (_AT_HAND + spreads * spread).clamp_max(_FARTHEST_REACH)))

        yield from towards(slice(0, 2), standings.unbroken(wanted))
        yield from self._walk(rows := within(2), None, faded(attempt.clean[rows], 1))
        # A leap can land where the model is flat. From the clean image, the first step is the leap, as in FAB.
        rows = standings.unbroken(wanted & (self.farthest > _FARTHEST_REACH * self.reach.clamp_max(_FARTHEST_REACH)))
        yield from self._walk(rows, None, attempt.clean[rows], leaps=False)
        yield from towards(slice(2, 8), within(1))
        for number, spreads in enumerate(_BOUNCES):
            # Out again along the nearest point's direction, every second time with a jolt, to come home by another way.
            if len(rows := within(spreads)):
                start = attempt.clean[rows].lerp(self.nearest[rows], 8)
                if number % 2:
                    start += 0.6 * RandomSquares(attempt, rows, 2, f"bounce {number}").grid(2, 0.3)
                yield from self._walk(rows, None, start.clamp_(0, 1), leaps=False)

    def shake(self, wanted: Tensor) -> Work:
        standings, best = self.standings, self.attempt.best
        if len(rows := standings.unbroken(wanted & ((self.reach < _NEAR_REACH) | (standings.gaps < 1)))):
            race = Race(self.attempt, rows)
            yield from shaken_descent(race.runs, best[rows], 30, "first shake")
            standings.hand_in(race, "shaken PGD")
        for steps, count, widest in _SHAKES:
            if len((race := self._close_calls(wanted, count, widest)).rows):
                yield from race.run(shaken_descent(race.runs, best[race.rows], steps, f"shake {steps}"))
                standings.hand_in(race, "shaken PGD")

    def restart(self, wanted: Tensor, *, with_square: bool) -> Work:
        """On a rough image, which basin a run finds is luck, so the closest calls get fresh runs."""
        if len((race := self._close_calls(wanted, *_APGD[1:])).rows):
            yield from race.run(apgd_steps(race.runs, _APGD[0], "rough"))
            self.standings.hand_in(race, "APGD")
        if with_square:
            # Where no gradient has been of any use, near or far, the gap says nothing.
            useless = self.standings.blind & self.standings.lost | self.outdone & (self.reach > _FARTHEST_REACH)
            yield from self._square(Race(self.attempt, self.standings.unbroken(useless)), _FULL_QUERIES, "no gradient")
            yield from self._square(self._close_calls(wanted, *_SQUARE[1:]), _SQUARE[0], "rough")

    def exhaust(self) -> Work:
        """Square with AutoAttack's budget on every survivor, and a few times more where its luck could matter."""
        yield from self._square(Race(self.attempt, self.standings.unbroken()), _FULL_QUERIES, "thorough")
        yield from self._square(self._close_calls(self.standings.rough, 4, 0.3), _FULL_QUERIES, "thorough")

    def _square(self, race: Race, queries: int, purpose: str) -> Work:
        """Random search finds a basin that gradients could not see, and gradients then find its floor."""
        if len(race.rows):
            yield from race.run(square_search(race.runs, queries, purpose))
            if len(left := race.runs.unfinished()):
                yield from race.runs.follow(Position(left, race.runs.best[left]), 20, annealing(20, 0.3, 0.05))
            self.standings.hand_in(race, "Square")

    def _close_calls(self, wanted: Tensor, count: int, widest: float) -> Race:
        # In L2 the walks do this work: on the tuning models, these runs found next to nothing that they had missed.
        widest *= 0.1 if self.attempt.ball.norm == "l2" else 1
        rows = self.standings.unbroken(wanted & (self.standings.gaps < widest))
        aims = likeliest_wrong(self.attempt, rows, count, self.attempt.best_logits)
        return Race(self.attempt, rows.repeat_interleave(aims.shape[1]), aims.flatten())

    def _walk(self, rows: Tensor, aims: Tensor | None, start: Tensor | None = None, *, leaps: bool = True) -> Work:
        """Walk in, and if that ends near the ball, descend from where it meets it."""
        if len(rows) == 0:
            return
        runs = (race := Race(self.attempt, rows, aims, unbounded=True)).runs
        yield from race.run(walk_in(runs, faded(runs.clean) if start is None else start, leaps=leaps))
        self.standings.hand_in(race, "boundary walk")
        reaches = torch.where(runs.fooled, runs.best_score / self.attempt.ball[rows].eps, torch.inf)
        self.farthest.scatter_reduce_(0, rows, reaches, "amax")
        best = race.leaders()
        rows, points, reaches = rows[best], runs.best[best], reaches[best]
        self.standings.lost[rows] &= reaches.isinf() | runs.blind[best]
        nearer = (reaches < self.reach[rows]).nonzero()[:, 0]
        self.nearest[rows[nearer]], self.reach[rows[nearer]] = points[nearer], reaches[nearer]
        if len(close := ((reaches < _NEAR_REACH) & ~self.attempt.fooled[rows]).nonzero()[:, 0]):
            runs = (race := Race(self.attempt, rows[close])).runs
            inside = Position.of_all(runs.ball.project(runs.clean, points[close]))
            yield from runs.follow(inside, 5, annealing(5, 0.3, 0.05))
            self.standings.hand_in(race, "boundary walk")
