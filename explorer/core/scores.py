"""Reading a network's output."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from explorer.core.errors import InputError


@dataclass(frozen=True)
class Readout:
    """How to read a network's output, where the user has to say."""

    output: int | str | None = None
    """The place of the scores, among several outputs."""
    threshold: float | None = None
    """A single score means class 1 above this."""
    class_count: int | None = None
    """How many class names were given."""


def as_scores(output: Any, count: int) -> Tensor:
    """A row for each of `count` images: a score for each class, or one score for two classes."""
    scores = output
    if isinstance(output, Tensor) and output.ndim < 2 and (count == 1 or output.numel() == count):
        # A `squeeze` in the model takes away a single score's axis, and the batch if that is one image.
        scores = output.reshape(count, -1)
    if not isinstance(scores, Tensor) or scores.ndim != 2 or scores.shape[1] < (1 if scores.is_floating_point() else 2):
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The model must return one score for each of two or more classes, or one alone, not {found}.")
    return scores


def as_logits(output: Any, count: int) -> Tensor:
    """As `as_scores`, for a black box, of which too little is known to read a single score."""
    scores = as_scores(output, count)
    if scores.shape[1] < 2:
        raise InputError(
            f"The model must return one score for each of two or more classes, not shape {tuple(output.shape)}."
        )
    return scores


def predicted(logits: Tensor) -> Tensor:
    """The class of each row; -1 where the model returns NaN."""
    return logits.argmax(1).masked_fill(logits.isnan().any(1), -1)


def log_odds(logits: Tensor, classes: Tensor) -> Tensor:
    """log(p / (1 - p)) of one class for each row.

    Its gradient points exactly against cross-entropy's, but does not vanish once p rounds to 1.
    """
    index = classes.unsqueeze(1)
    return logits.gather(1, index).squeeze(1) - logits.scatter(1, index, -torch.inf).logsumexp(1)


def margin(logits: Tensor, classes: Tensor) -> Tensor:
    """How far one class's logit leads all others, for each row. Below 0, another class wins."""
    index = classes.unsqueeze(1)
    return logits.gather(1, index).squeeze(1) - logits.scatter(1, index, -torch.inf).amax(1)
