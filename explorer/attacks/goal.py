"""What an attack is after, and the one function that says whether it got there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from explorer.core.ball import Ball
from explorer.core.draws import image_streams
from explorer.core.options import TARGET_RULES
from explorer.core.runner import Runner
from explorer.core.scores import log_odds, margin, predicted
from explorer.data.inputs import Chunk, Inputs
from explorer.data.labels import read_classes


def dlr_ranks(*, targeted: bool) -> int:
    """DLR (Croce and Hein, 2020) divides by the spread of this many top logits. With fewer, it is the margin."""
    return 4 if targeted else 3


@dataclass(frozen=True)
class Goal:
    """To move each image off its label or, where there are targets, onto its target."""

    labels: Tensor
    targets: Tensor | None = None
    aims: Tensor | None = None
    """Classes that the loss steers towards, while any wrong class still meets the goal."""
    loss_name: str = "margin"

    def __getitem__(self, rows: Any) -> "Goal":
        classes = {name: each[rows] for name, each in vars(self).items() if isinstance(each, Tensor)}
        return replace(self, **classes)  # type: ignore[arg-type]

    def shortfall(self, logits: Tensor) -> Tensor:
        """The margin still to be made up; below 0 the goal is met."""
        return margin(logits, self.labels) if self.targets is None else -margin(logits, self.targets)

    def loss(self, logits: Tensor) -> Tensor:
        """Lower is better for the attacker."""
        if self.loss_name == "ce":
            # Log-odds descend along cross-entropy's gradient, but never saturate.
            return log_odds(logits, self.labels) if self.targets is None else -log_odds(logits, self.targets)
        if self.aims is None:
            lead = self.shortfall(logits)
        else:
            lead = (logits.gather(1, self.labels[:, None]) - logits.gather(1, self.aims[:, None]))[:, 0]
        ranks = dlr_ranks(targeted=self.targets is not None or self.aims is not None)
        if self.loss_name == "margin" or logits.shape[1] < ranks:
            return lead
        top = logits.topk(ranks).values
        return lead / (top[:, 0] - top[:, 2:].mean(1) + 1e-12)

    def is_met(self, logits: Tensor) -> Tensor:
        predictions = logits.argmax(1)
        met = (predictions != self.labels) & ~logits.isnan().any(1)
        return met if self.targets is None else met & (predictions == self.targets)


def read_target(target: Any, inputs: Inputs) -> Tensor | str | None:
    """A class for each image of the whole set, one of `TARGET_RULES`, or None."""
    if target is None or (isinstance(target, str) and target in TARGET_RULES):
        return target
    return read_classes("target", target, inputs.model.classes, len(inputs.images))


def choose_targets(chunk: Chunk, target: Tensor | str | None, seed: int) -> Tensor | None:
    if target is None:
        return None
    if isinstance(target, Tensor):
        return target[chunk.rows].to(chunk.labels.device)
    return targets_by_rule(target, chunk.logits, chunk.labels, image_streams(chunk.images, seed, "target"))


def targets_by_rule(rule: str, logits: Tensor, labels: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
    """A class for each image, never its label."""
    if rule == "least-likely":
        return logits.scatter(1, labels[:, None], torch.inf).argmin(1)
    shifts = [torch.randint(1, logits.shape[1], (), generator=each) for each in streams]
    return (labels + torch.stack(shifts).to(labels.device)) % logits.shape[1]


def judge(runner: Runner, ball: Ball, chunk: Chunk, goal: Goal, images: Tensor) -> dict[str, Tensor]:
    """Measure success and distance from the returned images alone: an attack does not grade itself.

    Returns the per-image fields of an `AttackResult`.
    """
    distance = ball.length(images - chunk.images)
    logits = chunk.logits.clone()
    if (moved := distance != 0).any():
        logits[moved] = runner.verdict(images[moved])
    already_wrong, within_budget = chunk.logits.argmax(1) != goal.labels, ball.contains(chunk.images, images)
    return {
        "clean": chunk.images,
        "clean_logits": chunk.logits,
        "images": images,
        "logits": logits,
        "predictions": predicted(logits),
        "distance": distance,
        "within_budget": within_budget,
        "already_wrong": already_wrong,
        "success": ~already_wrong & within_budget & goal.is_met(logits),
        **({} if goal.targets is None else {"targets": goal.targets}),
    }
