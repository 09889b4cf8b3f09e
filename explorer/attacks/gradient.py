"""Attacks within a fixed budget: FGSM, PGD and APGD, and random noise as their control."""

import math

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.settings import AttackSettings
from explorer.core.ball import per_image
from explorer.core.descent import Position, Step, StepRule, annealed, descend, fixed_steps


def fgsm(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """Goodfellow, Shlens and Szegedy (2015). It returns its one step, even where that does no harm."""
    rows = attempt.unfinished()
    start = Position(rows, attempt.clean[rows])
    rule = fixed_steps(settings.radius)
    (end,) = descend(lambda at: attempt.gradient(at)[1], attempt.ball, start.points, start, steps=1, rule=rule)
    attempt.best[rows] = end.points
    yield 1.0


def pgd(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """Madry et al. (2018)."""
    assert settings.step_size is not None
    start = attempt.random_start(f"start {restart}")
    can_cross_ball = settings.step_count * settings.step_size >= 2 * settings.radius

    def rule(step: Step) -> Tensor:
        if step.number == 0 and attempt.stop_early and can_cross_ball:
            # One forward pass at the far side of the ball ends most images that would take several steps.
            attempt.query(Position(step.rows, step.ball.project(step.centres, step.downhill(2 * settings.radius))))
        return step.downhill(settings.step_size or 0)

    yield from attempt.follow(start, settings.step_count, rule)


def annealing(steps: int, first: float, last: float) -> StepRule:
    """PGD's rule with steps that shrink from `first` to `last`, in units of the budget."""
    return lambda step: step.downhill(annealed(first, last, step.number / (steps - 1)) * step.ball.radius)


def with_momentum(rule: StepRule, attempt: Attempt) -> StepRule:
    """Hands the rule a running sum of gradients of unit length, as in Dong et al. (2018)."""
    sums = torch.zeros_like(attempt.clean)

    def smoothed(step: Step) -> Tensor:
        unit = (step.gradient / per_image(step.ball.dual_length(step.gradient))).nan_to_num_(0.0, 0.0, 0.0)
        sums[step.rows] = summed = unit.add_(sums[step.rows], alpha=0.7)
        return rule(step._replace(gradient=summed))

    return smoothed


def noise(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """The whole budget, spent in a random direction."""
    for draw in range(settings.step_count):
        if len(attempt.unfinished()):
            attempt.query(attempt.random_start(f"noise {restart} {draw}", extreme=True))
        yield (draw + 1) / settings.step_count


def apgd(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """Croce and Hein (2020)."""
    return apgd_steps(attempt, settings.step_count, f"start {restart}")


def apgd_steps(attempt: Attempt, steps: int, purpose: str) -> Work:
    start = attempt.random_start(purpose, extreme=attempt.ball.norm == "l2")
    return attempt.follow(start, steps, AutoSteps(attempt, steps))


class AutoSteps:
    """APGD's rule: momentum, and a step that halves and returns to the best point whenever progress stalls."""

    def __init__(self, attempt: Attempt, steps: int) -> None:
        self.attempt, self.checkpoints = attempt, checkpoints(steps)
        self.previous, self.best, self.best_gradient = (torch.zeros_like(attempt.clean) for _ in range(3))
        self.last_loss, self.best_loss, self.checked_loss = (
            torch.full_like(attempt.slack, torch.inf) for _ in range(3)
        )
        self.size = torch.full_like(attempt.slack, 2.0)
        self.gains = torch.zeros_like(attempt.slack)
        self.just_halved = torch.ones_like(attempt.fooled)

    def __call__(self, step: Step) -> Tensor:
        self._record(step)
        rows = step.rows
        momentum = step.points - self.previous[rows] if step.number else torch.zeros_like(step.points)
        if step.number in self.checkpoints:
            stalled = per_image(self._halve_where_stalled(rows, self.checkpoints[step.number]))
            momentum = torch.where(stalled, 0, momentum)
            step = step._replace(
                points=torch.where(stalled, self.best[rows], step.points),
                gradient=torch.where(stalled, self.best_gradient[rows], step.gradient),
            )
        self.previous[rows] = step.points
        plain = step.ball.project(step.centres, step.downhill(per_image(self.size[rows]) * step.ball.radius))
        return step.points.lerp(plain, 0.75).add_(momentum, alpha=0.25) if step.number else plain

    def _record(self, step: Step) -> None:
        rows = step.rows
        loss = self.attempt.goal[rows].loss(self.attempt.latest_logits[rows])
        if step.number:
            self.gains[rows] += loss < self.last_loss[rows]
        better = (loss < self.best_loss[rows]) | (step.number == 0)
        self.last_loss[rows], self.best_loss[rows] = loss, torch.where(better, loss, self.best_loss[rows])
        self.best[rows] = torch.where(per_image(better), step.points, self.best[rows])
        self.best_gradient[rows] = torch.where(per_image(better), step.gradient, self.best_gradient[rows])

    def _halve_where_stalled(self, rows: Tensor, interval: int) -> Tensor:
        oscillates = self.gains[rows] < 0.75 * interval
        no_better = ~self.just_halved[rows] & (self.best_loss[rows] >= self.checked_loss[rows])
        stalled = oscillates | no_better
        self.size[rows] *= 1 - 0.5 * stalled
        self.just_halved[rows], self.checked_loss[rows] = stalled, self.best_loss[rows]
        self.gains.zero_()
        return stalled


def checkpoints(steps: int) -> dict[int, int]:
    """The steps at which APGD looks back, each with how far: 22% of the run at first, and 6% in the end."""
    found, last, reached, stretch = {}, 0, 22, 22
    while reached < 100:
        if (number := math.ceil(reached * steps / 100)) > last:
            found[number], last = number - last, number
        stretch = max(stretch - 3, 6)
        reached += stretch
    return found
