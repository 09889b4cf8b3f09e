"""A function that can only be asked: no gradients, and every query counted."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier
from explorer.core.errors import InputError, a_kind
from explorer.models.load import load_model


class Function(nn.Module):
    """Any callable as a layer. It is given NumPy arrays if it takes them, and otherwise tensors."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        # In a closure, so that copies of the model call the one function and never copy it.
        self.ask = lambda given: function(given)
        self.takes_arrays: bool | None = None

    def forward(self, pixels: Tensor) -> Tensor:
        given = pixels.detach().clone(memory_format=torch.contiguous_format)
        with torch.no_grad():
            try:
                answer = self.ask(given if self.takes_arrays is False else given.cpu().numpy())
                self.takes_arrays = self.takes_arrays is not False
            except (TypeError, AttributeError):
                if self.takes_arrays is not None:
                    raise
                answer, self.takes_arrays = self.ask(given), False
        answer = getattr(answer, "logits", answer)
        return (answer.detach() if isinstance(answer, Tensor) else torch.from_numpy(np.array(answer, order="C"))).to(
            pixels
        )


def is_model(source: Any) -> bool:
    if not isinstance(source, nn.Module | str | os.PathLike) and not callable(source):
        raise InputError(f"A black box is a model or a function of a batch of images, not {a_kind(source)}.")
    return isinstance(source, nn.Module | str | os.PathLike)


def as_classifier(source: Any, device: str | None = None) -> Classifier:
    if is_model(source):
        return load_model(source, device=device)
    return load_model(Function(source), device=device).but(name=getattr(source, "__name__", "the black box"))


class BlackBox:
    def __init__(self, answer: Callable[[Tensor], Tensor], budget: int | None = None) -> None:
        self.answer, self.queries, self.budget = answer, 0, math.inf if budget is None else budget

    def can_afford(self, queries: int) -> bool:
        return self.queries + queries <= self.budget

    def __call__(self, pixels: Tensor) -> Tensor:
        if not self.can_afford(len(pixels)):
            raise InputError(f"This would pass the budget of {self.budget:,} queries.")
        self.queries += len(pixels)
        with torch.no_grad():
            answers = self.answer(pixels.detach())
        if len(answers) != len(pixels) or answers.isnan().any():
            raise InputError(f"The black box must give an answer without NaN for each of {len(pixels)} images.")
        return answers
