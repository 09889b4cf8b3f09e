"""The state that all attacks share: for each row, the best point seen so far."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.attacks.wrappers import Oracle
from explorer.core.ball import Ball, per_image
from explorer.core.descent import Position, StepRule, descend
from explorer.core.draws import image_streams

Work = Iterator[float]
"""An attack at work. It yields the share that is done, and leaves what it finds in its `Attempt`."""


@dataclass(eq=False)
class Attempt:
    """A point that fools beats one that does not; among equals, the lower loss wins."""

    oracle: Oracle
    clean: Tensor
    clean_logits: Tensor
    goal: Goal
    ball: Ball
    seed: int
    stop_early: bool
    seeks_smallest: bool = False
    """Among points that fool, prefer the nearest."""
    near_enough: float | Tensor | None = None
    """For such an attempt, the distance within which a point that fools lets its row stop early. None is any."""
    slack: Tensor = None  # type: ignore[assignment]
    """By how much a win must lead. One by a rounding error would not survive another batch size or device."""

    def __post_init__(self) -> None:
        self.best, self.best_logits = self.clean.clone(), self.clean_logits.clone()
        self.best_score = self.clean.new_full((len(self.clean),), torch.inf)
        self.latest_logits = self.clean_logits.clone()
        self.fooled = torch.zeros_like(self.best_score, dtype=torch.bool)
        self.abandoned = torch.zeros_like(self.fooled)
        self.blind = torch.zeros_like(self.fooled)
        """Rows whose last gradient was zero or NaN."""
        if self.slack is None:
            low, high = self.clean_logits.nan_to_num(neginf=0.0).aminmax(dim=1)
            self.slack = 1e-4 * (high - low) + 1e-5 * torch.maximum(high.abs(), low.abs())

    @property
    def won(self) -> Tensor:
        return self.fooled if self.near_enough is None else self.fooled & (self.best_score <= self.near_enough)

    @property
    def finished(self) -> Tensor:
        return self.abandoned | self.won if self.stop_early else self.abandoned

    def is_finished(self, rows: Tensor) -> Tensor:
        return self.finished[rows]

    def unfinished(self) -> Tensor:
        return (~self.finished).nonzero()[:, 0]

    def streams(self, rows: Tensor, purpose: str) -> list[torch.Generator]:
        if self.goal.aims is None:
            return image_streams(self.clean[rows], self.seed, purpose)
        pairs = zip(self.clean[rows].cpu(), self.goal.aims[rows].tolist(), strict=True)
        return [image_streams(image[None], self.seed, f"{purpose} {aim}")[0] for image, aim in pairs]

    def random_start(self, purpose: str, *, extreme: bool = False) -> Position:
        rows = self.unfinished()
        return Position(rows, self.ball[rows].sample(self.clean[rows], self.streams(rows, purpose), extreme=extreme))

    def fools(self, rows: Tensor, logits: Tensor) -> Tensor:
        return self.goal[rows].shortfall(logits) < -self.slack[rows]

    def consider(self, position: Position, logits: Tensor) -> Tensor:
        """Keep the points that beat the best so far, and say which did."""
        rows, points = position
        score, fools, fooled = self.goal[rows].loss(logits), self.fools(rows, logits), self.fooled[rows]
        if self.seeks_smallest:
            score = torch.where(fools, self.ball.length(points - self.clean[rows]), score)
        better = torch.where(fools == fooled, score < self.best_score[rows], fools)
        self.best[rows] = torch.where(per_image(better), points, self.best[rows])
        self.best_logits[rows] = torch.where(better[:, None], logits, self.best_logits[rows])
        self.best_score[rows] = torch.where(better, score, self.best_score[rows])
        self.fooled[rows], self.latest_logits[rows] = fooled | fools, logits
        return better

    def query(self, position: Position) -> Tensor:
        """`consider`, from the model's scores alone."""
        return self.consider(position, self.oracle.logits(position.points))

    def gradient(self, position: Position) -> tuple[Tensor, Tensor]:
        goal = self.goal[position.rows]
        logits, gradient = self.oracle.gradient(position.points, lambda logits, rows: goal[rows].loss(logits))
        self.blind[position.rows] = ~(gradient.abs().amax((1, 2, 3)) > 0)
        return logits, gradient

    def follow(self, start: Position, steps: int, rule: StepRule) -> Work:
        """Descend the goal's loss, considering every point on the way."""

        def slope(position: Position) -> Tensor:
            logits, gradient = self.gradient(position)
            self.consider(position, logits)
            return gradient

        position = start
        path = descend(
            slope,
            self.ball[start.rows],
            self.clean[start.rows],
            start,
            steps=steps,
            rule=rule,
            is_finished=self.is_finished if self.stop_early else None,
        )
        for done, position in enumerate(path, 1):  # noqa: B007 (the last position is considered below)
            yield done / steps
        if len(position.rows):
            self.query(position)
