"""Attacks that look for the smallest perturbation: FMN and Carlini-Wagner."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.boundary_walk import faded, walk_in
from explorer.attacks.race import Race, with_aims
from explorer.attacks.settings import AttackSettings
from explorer.core.ball import Ball, per_image
from explorer.core.descent import Position, Step, annealed
from explorer.core.progress import within

_CW_ROUNDS = 9
_BISECTIONS = 12
_WALK_AIMS, _CLEARLY_NEARER = 3, 0.95


def fmn(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """Pintor et al. (2021)."""

    def run(runs: Attempt, start: Position) -> Work:
        return runs.follow(start, settings.step_count, ShrinkingBall(runs, settings.step_count))

    return _from_both_sides(attempt, restart, run)


def _from_both_sides(attempt: Attempt, restart: int, run: Callable[[Attempt, Position], Work]) -> Work:
    """Run from the clean images, and again from where the boundary walk ends, if that is clearly nearer.

    On a model that masks its gradients, the first run alone can end twice as far away as it need.
    """
    yield from within(run(attempt, start_of(attempt, restart)), 0, 0.8)
    yield from within(tighten(attempt), 0.8, 0)
    if restart or len(rows := attempt.unfinished()) == 0:
        return
    runs = (race := Race(attempt, *with_aims(attempt, rows, _WALK_AIMS), unbounded=True)).runs
    yield from within(race.run(walk_in(runs, faded(runs.clean))), 0.8, 0.1)
    best = race.leaders()
    so_far = torch.where(attempt.fooled, attempt.best_score, attempt.ball.eps / _CLEARLY_NEARER**2)[rows]
    best = best[runs.fooled[best] & (runs.best_score[best] < _CLEARLY_NEARER * so_far)]
    if len(best):
        again = Race(attempt, race.rows[best], unbounded=True)
        yield from within(run(again.runs, Position.of_all(runs.best[best])), 0.9, 0.1)
        yield from tighten(again.runs)
        again.hand_in()


class ShrinkingBall:
    """FMN's rule: descend inside a ball that shrinks while the point fools the model, and grows while it does not.

    The paper's step lengths are absolute and need tuning for each norm and data set. Ours are shares of the radius.
    """

    def __init__(self, attempt: Attempt, steps: int) -> None:
        self.attempt, self.steps = attempt, steps
        self.radii = torch.full_like(attempt.slack, torch.inf)

    def __call__(self, step: Step) -> Tensor:
        attempt, rows, share = self.attempt, step.rows, step.number / self.steps
        logits, radii = attempt.latest_logits[rows], self.radii[rows]
        change = annealed(0.05, 0.001, share)
        distance = step.ball.length(step.points - step.centres)
        # Until something fools, the radius reaches for where a linear model's boundary would be.
        to_boundary = (attempt.goal[rows].shortfall(logits) + 2 * attempt.slack[rows]) / step.ball.dual_length(
            step.gradient
        )
        reached = torch.where(radii.isfinite(), torch.maximum(radii, distance), distance)
        reaching = reached + (1.02 * to_boundary).nan_to_num(0, 0, 0).clamp_min(0)
        shrunk = torch.minimum(radii * (1 - change), attempt.best_score[rows])
        grown = torch.where(attempt.fooled[rows], radii * (1 + change), reaching)
        widest = step.ball.length(torch.ones_like(step.points[:1])).clamp_max(step.ball.eps)  # type: ignore[arg-type]
        self.radii[rows] = torch.where(attempt.fools(rows, logits), shrunk, grown).minimum(widest)
        inner = Ball(step.ball.norm, self.radii[rows])
        return inner.project(step.centres, step.downhill(annealed(1, 0.02, share) * inner.radius))


def cw(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """Carlini and Wagner (2017), in the paper's variant that clips to the pixel range after each step."""
    return _from_both_sides(attempt, restart, partial(_cw_rounds, steps=settings.step_count))


def _cw_rounds(attempt: Attempt, start: Position, steps: int) -> Work:
    # Adam's steps are not steepest in either norm, so a ball around them would hold them back.
    free = replace(attempt, ball=Ball(attempt.ball.norm, math.inf), stop_early=False)
    free.abandoned = attempt.finished.clone()
    rounds = _cw_linf if free.ball.norm == "linf" else _cw_l2
    for done, work in enumerate(rounds(free, start, steps)):
        yield from within(work, done / _CW_ROUNDS, 1 / _CW_ROUNDS)
        if attempt.stop_early and (free.abandoned | (free.fooled & (free.best_score <= attempt.ball.eps))).all():
            break
    yield from tighten(free)
    rows = free.unfinished()
    attempt.query(Position(rows, attempt.ball.project(free.clean[rows], free.best[rows])))
    attempt.blind = free.blind


def _cw_l2(attempt: Attempt, start: Position, steps: int) -> Iterator[Work]:
    """Each round minimises the squared distance plus a weight times the margin; the weight is bisected."""
    # The margin is measured in units of its own slope, so one range of weights suits any scale of logits.
    slope = attempt.ball.length(attempt.gradient(start)[1]).nan_to_num().clamp_min(1e-20)
    weights = torch.ones_like(attempt.slack).index_copy(0, start.rows, 1 / slope)
    too_low, enough = torch.zeros_like(weights), torch.full_like(weights, torch.inf)
    has_fooled = torch.zeros_like(attempt.fooled)

    def rule(step: Step) -> Tensor:
        fools = attempt.fools(step.rows, attempt.latest_logits[step.rows])
        has_fooled[step.rows] |= fools
        gradient = 2 * (step.points - step.centres) + per_image(weights[step.rows] * ~fools) * step.gradient
        return adam(step._replace(gradient=gradient), math.sqrt(step.points[0].numel()))

    for _ in range(_CW_ROUNDS):
        adam = _Adam(attempt, steps)
        yield attempt.follow(start, steps, rule)
        enough, too_low = torch.where(has_fooled, weights, enough), torch.where(has_fooled, too_low, weights)
        weights = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * weights)
        has_fooled.zero_()


def _cw_linf(attempt: Attempt, start: Position, steps: int) -> Iterator[Work]:
    """Each round lowers the margin under a threshold just below the best distance so far.

    The paper penalises pixels over the threshold, and accepts only results with none. We clip them.
    """

    def rule(step: Step) -> Tensor:
        threshold = torch.where(attempt.fooled[step.rows], tightness * attempt.best_score[step.rows], 1)
        return Ball("linf", threshold).project(step.centres, adam(step, 1))

    for done in range(_CW_ROUNDS):
        adam, tightness = _Adam(attempt, steps), 1 - 0.1 * 0.6**done
        yield attempt.follow(start, steps, rule)
        start = Position(start.rows, attempt.best[start.rows])


class _Adam:
    """Adam for one round, at a rate that follows the size of the best perturbation so far."""

    def __init__(self, attempt: Attempt, steps: int) -> None:
        self.attempt, self.steps = attempt, steps
        self.mean, self.square = torch.zeros_like(attempt.clean), torch.zeros_like(attempt.clean)

    def __call__(self, step: Step, distance_per_pixel: float) -> Tensor:
        rows, count, gradient = step.rows, step.number + 1, step.gradient.nan_to_num()
        mean = self.mean[rows] = self.mean[rows].lerp(gradient, 0.1)
        square = self.square[rows] = self.square[rows].lerp(gradient**2, 0.001)
        direction = mean / (1 - 0.9**count) / ((square / (1 - 0.999**count)).sqrt() + 1e-12)
        rate = torch.where(self.attempt.fooled[rows], 0.3 * self.attempt.best_score[rows] / distance_per_pixel, 0.02)
        return step.points - per_image(rate * annealed(1, 0.02, step.number / self.steps)) * direction


def start_of(attempt: Attempt, restart: int) -> Position:
    """The clean images. A restart begins at a random point, half as far out as the best so far."""
    rows = attempt.unfinished()
    clean = attempt.clean[rows]
    if restart == 0:
        return Position(rows, clean)
    near = Ball(attempt.ball.norm, attempt.ball.length(attempt.best[rows] - clean) / 2)
    return Position(rows, near.sample(clean, attempt.streams(rows, f"start {restart}")))


def tighten(attempt: Attempt) -> Work:
    """Bisect the line from each clean image to its best point, for the nearest point that still fools."""
    if attempt.stop_early or len(rows := (attempt.fooled & ~attempt.abandoned).nonzero()[:, 0]) == 0:
        return
    near = attempt.clean[rows]
    for _ in range(_BISECTIONS):
        middle = (near + attempt.best[rows]) / 2
        near = torch.where(per_image(attempt.query(Position(rows, middle))), near, middle)
        yield 1.0
