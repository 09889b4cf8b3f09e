"""FGSM (Goodfellow et al., 2015) and PGD (Madry et al., 2018)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.attacks.settings import AttackSettings
from explorer.core.ball import Ball
from explorer.core.descent import Position, Slope, descend
from explorer.core.draws import image_streams
from explorer.core.runner import Runner


class Attempt:
    """An attack on one chunk. For each image it keeps the best point seen: one that fools, at the lowest loss."""

    def __init__(self, runner: Runner, clean: Tensor, goal: Goal, settings: AttackSettings) -> None:
        assert settings.eps is not None
        self.runner, self.clean, self.goal, self.settings = runner, clean, goal, settings
        self.ball = Ball(settings.norm, settings.eps)
        self.best = clean.clone()
        self.best_loss = clean.new_full((len(clean),), torch.inf)
        self.fooled = torch.zeros_like(self.best_loss, dtype=torch.bool)
        self.blind = torch.zeros_like(self.fooled)
        """Images whose last gradient was zero or NaN."""

    def consider(self, position: Position, logits: Tensor) -> Tensor:
        """Keep the points that beat the best so far, and say which images they fool."""
        rows, goal = position.rows, self.goal[position.rows]
        loss, fools, fooled = goal.loss(logits), goal.is_met(logits), self.fooled[rows]
        better = torch.where(fools == fooled, loss < self.best_loss[rows], fools)
        self.best[rows] = torch.where(better.view(-1, 1, 1, 1), position.points, self.best[rows])
        self.best_loss[rows] = torch.where(better, loss, self.best_loss[rows])
        self.fooled[rows] = fooled | fools
        return fools

    def gradient(self, position: Position) -> tuple[Tensor, Tensor]:
        """The logits and the loss's gradient, each the mean over `eot` passes."""
        goal = self.goal[position.rows]
        logits, gradient = self.runner.gradient(position.points, lambda logits, rows: goal[rows].loss(logits))
        for count in range(2, self.settings.eot + 1):
            more = self.runner.gradient(position.points, lambda logits, rows: goal[rows].loss(logits))
            logits, gradient = logits.lerp(more[0], 1 / count), gradient.lerp(more[1], 1 / count)
        self.blind[position.rows] = ~(gradient.abs().amax((1, 2, 3)) > 0)
        return logits, gradient

    def slope(self, position: Position) -> Slope:
        logits, gradient = self.gradient(position)
        fools = self.consider(position, logits)
        return Slope(gradient, fools if self.settings.stop_early else None)

    def unfinished(self) -> Tensor:
        return (~self.fooled if self.settings.stop_early else torch.ones_like(self.fooled)).nonzero()[:, 0]


def fgsm(attempt: Attempt) -> Iterator[float]:
    if len(rows := attempt.unfinished()):
        clean = attempt.clean[rows]

        def slope(position: Position) -> Slope:
            return Slope(attempt.gradient(position)[1])

        (end,) = descend(slope, attempt.ball, clean, Position(rows, clean), steps=1, step_size=attempt.ball.eps)
        attempt.best[rows] = end.points
    yield 1.0


def pgd(attempt: Attempt) -> Iterator[float]:
    settings = attempt.settings
    assert settings.steps is not None and settings.step_size is not None
    for restart in range(settings.restarts):
        if len(rows := attempt.unfinished()) == 0:
            return
        clean = attempt.clean[rows]
        position = Position(rows, attempt.ball.sample(clean, image_streams(clean, settings.seed, f"start {restart}")))
        path = descend(attempt.slope, attempt.ball, clean, position, steps=settings.steps, step_size=settings.step_size)
        for step, position in enumerate(path, 1):  # noqa: B007 (the last position is judged below)
            yield (restart + step / settings.steps) / settings.restarts
        if len(position.rows):
            attempt.consider(position, attempt.runner.logits(position.points))


METHODS = {"fgsm": fgsm, "pgd": pgd}
