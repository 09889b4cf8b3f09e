"""What an attack is after."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from explorer.core.scores import margin


class Rows:
    """For a dataclass whose tensors have a row for each image: indexing it takes those rows of them all."""

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return type(self)(**{name: each if each is None else each[rows] for name, each in vars(self).items()})


@dataclass(frozen=True)
class Goal(Rows):
    """To move each image off its label or, where there are targets, onto its target."""

    labels: Tensor
    targets: Tensor | None = None
    aims: Tensor | None = None
    """Classes that the loss steers towards, while any wrong class still meets the goal."""

    def margin(self, logits: Tensor) -> Tensor:
        """What is still to be made up; below 0 the goal is met."""
        return margin(logits, self.labels) if self.targets is None else -margin(logits, self.targets)

    def is_met(self, logits: Tensor) -> Tensor:
        predictions = logits.argmax(1)
        met = (predictions != self.labels) & ~logits.isnan().any(1)
        return met if self.targets is None else met & (predictions == self.targets)


def targets_by_rule(rule: str, logits: Tensor, labels: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
    """A class for each image, never its label."""
    if rule == "least-likely":
        return logits.scatter(1, labels[:, None], torch.inf).argmin(1)
    shifts = [torch.randint(1, logits.shape[1], (), generator=each) for each in streams]
    return (labels + torch.stack(shifts).to(labels.device)) % logits.shape[1]
