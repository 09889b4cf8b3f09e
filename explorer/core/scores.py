"""Reading a network's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from explorer.core.errors import InputError


@dataclass(frozen=True)
class Readout:
    """How to read a network's output, where the user has to say."""


def as_logits(output: Any, count: int) -> Tensor:
    """The logits of `count` images, from a tensor, a tuple, a dictionary or a Hugging Face output."""
    if isinstance(output, Mapping):
        output = output["logits"] if "logits" in output else list(output.values())
    if isinstance(output, tuple | list) and output:
        output = output[0]
    if isinstance(output, Tensor) and output.ndim == count == 1:
        # A `squeeze` in the model also takes away the batch, if that is one image.
        output = output[None]
    if not isinstance(output, Tensor) or output.ndim != 2 or output.shape[1] < 2:
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The model must return one score for each of two or more classes, not {found}.")
    return output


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
