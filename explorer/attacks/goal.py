"""What an attack is after, and the one function that says whether it got there."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from explorer.core.ball import Ball
from explorer.core.draws import image_streams
from explorer.core.runner import Runner
from explorer.core.scores import log_odds
from explorer.data.inputs import Chunk

TARGET_RULES = ("random", "least-likely")


@dataclass(frozen=True)
class Goal:
    """To move each image off its label or, where there are targets, onto its target."""

    labels: Tensor
    targets: Tensor | None = None

    def __getitem__(self, rows: Any) -> "Goal":
        return Goal(self.labels[rows], None if self.targets is None else self.targets[rows])

    def loss(self, logits: Tensor) -> Tensor:
        """Lower is better for the attacker. It descends along cross-entropy's gradient, but never saturates."""
        return log_odds(logits, self.labels) if self.targets is None else -log_odds(logits, self.targets)

    def is_met(self, logits: Tensor) -> Tensor:
        predictions = logits.argmax(1)
        met = (predictions != self.labels) & ~logits.isnan().any(1)
        return met if self.targets is None else met & (predictions == self.targets)


def choose_goal(chunk: Chunk, target: Tensor | str | None, seed: int) -> Goal:
    """`target` is a class for each image of the whole set, or one of `TARGET_RULES`."""
    if target is None:
        return Goal(chunk.labels)
    if isinstance(target, Tensor):
        return Goal(chunk.labels, target[chunk.rows].to(chunk.labels.device))
    if target == "least-likely":
        return Goal(chunk.labels, chunk.logits.scatter(1, chunk.labels[:, None], torch.inf).argmin(1))
    classes = chunk.logits.shape[1]
    shifts = [torch.randint(1, classes, (), generator=each) for each in image_streams(chunk.images, seed, "target")]
    return Goal(chunk.labels, (chunk.labels + torch.stack(shifts).to(chunk.labels.device)) % classes)


def judge(runner: Runner, ball: Ball, chunk: Chunk, goal: Goal, images: Tensor) -> dict[str, Tensor]:
    """Measure success and distance from the returned images alone: an attack does not grade itself."""
    distance = ball.length(images - chunk.images)
    logits = chunk.logits.clone()
    if (moved := distance != 0).any():
        logits[moved] = runner.logits(images[moved])
    already_wrong = chunk.logits.argmax(1) != goal.labels
    return {
        "images": images,
        "logits": logits,
        "predictions": logits.argmax(1).masked_fill(logits.isnan().any(1), -1),
        "distance": distance,
        "already_wrong": already_wrong,
        "success": ~already_wrong & ball.contains(chunk.images, images) & goal.is_met(logits),
    }
