"""What `attack` and `evaluate` return."""

import math
from collections.abc import Sequence
from dataclasses import field, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.rates import Rate
from explorer.core.result import ImageResult
from explorer.core.scores import margin
from explorer.data.labels import read_classes
from explorer.threats.norms import ball, describe_distance

SORT_KEYS = ("class", "margin", "budget")


class AttackResult(ImageResult):
    """What an attack found: the adversarial `images`, each one's `success` and `distance`, and `robust_accuracy`.

    Index it like a list or a tensor, for some of its images.
    """

    kind = "attack"

    clean: Tensor
    clean_logits: Tensor
    logits: Tensor
    success: Tensor
    """Right before, within budget, and now wrong (or the target)."""
    already_wrong: Tensor
    within_budget: Tensor
    distance: Tensor
    targets: Tensor | None = None
    indices: Tensor | None = None
    """In a selection, each image's row in the whole result."""

    @property
    def budgets(self) -> list[float]:
        eps = self.settings["eps"]
        return eps if isinstance(eps, list) else [math.inf if eps is None else eps]

    @property
    def still_right(self) -> Tensor:
        return ~self.already_wrong & ((self.predictions == self.labels) | ~self.within_budget)

    @property
    def clean_accuracy(self) -> float:
        return Rate.of(~self.already_wrong).value

    @property
    def robust_accuracy(self) -> Any:
        """Under the attacks that were run, so an upper bound on the true figure."""
        return Rate.of(self.still_right).value

    @property
    def margins(self) -> Tensor:
        """By how much the label's logit leads on the attacked images; below 0 it has lost."""
        return margin(self.logits, self.labels)

    @property
    def failures(self) -> "AttackResult":
        """The model's failures: the images that were right until the attack."""
        return self[self.success]

    def __getitem__(self, selection: int | slice | Sequence[int] | Tensor) -> "AttackResult":
        rows = torch.arange(len(self))[selection].reshape(-1)  # type: ignore[index]
        kept = {each.name: getattr(self, each.name) for each in fields(AttackResult)}
        kept["indices"] = torch.arange(len(self)) if self.indices is None else self.indices
        kept |= {name: value[rows] for name, value in kept.items() if isinstance(value, Tensor)}
        kept["names"] = [self.names[row] for row in rows.tolist()]
        return AttackResult(**kept)

    def of_class(self, label: int | str) -> "AttackResult":
        return self[self.labels == read_classes("The class", label, self.classes, 1)]

    def sorted_by(self, key: str) -> "AttackResult":
        """By "class", by "margin" (the most confidently wrong first) or by "budget" (the nearest first)."""
        if key not in SORT_KEYS:
            raise InputError(f"Sort by one of {', '.join(SORT_KEYS)}, not {key!r}.")
        keys = {"class": self.labels, "margin": self.margins, "budget": self.distance.where(self.success, torch.inf)}
        return self[keys[key].argsort(stable=True)]

    def before_attack(self) -> Self:
        """Stands for the clean images, with their labels and names, when it is passed on."""
        return replace(self, images=self.clean, origin="")

    def without_images(self) -> Self:
        """The numbers alone, for sharing a run on images that may not be shared."""
        nothing = torch.empty(len(self), 0, *self.images.shape[2:])
        return replace(self, images=nothing, clean=nothing)

    def _rates(self) -> list[str]:
        return [
            f"{self.rate_name.capitalize()} under attack: {Rate.of(self.still_right)}",
            f"Success on the images that were right: {Rate.of(self.success[~self.already_wrong])}",
        ]

    def summary(self) -> list[str]:
        title = f"{self.origin}, against {self.model_name}"
        if self.indices is not None:
            # Rates over a selection would only restate how it was selected.
            chosen = f"A selection of {len(self):,} images, on {int(self.success.sum()):,} of which it succeeds"
            return [title, chosen, *self._data_line()]
        lines = [title, f"Clean {self.rate_name}: {Rate.of(~self.already_wrong)}", *self._rates()]
        norm = self.settings["norm"]
        if self.success.any():
            median, largest = (
                describe_distance(norm, float(each))
                for each in (self.distance[self.success].median(), self.distance.max())
            )
            lines.append(f"Distance: median {median} over the successes, at most {largest}")
        return [*lines, *self._data_line()]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "clean_prediction": self.class_names(self.clean_logits.argmax(1)),
            **({} if self.targets is None else {"target": self.class_names(self.targets)}),
            "already_wrong": self.already_wrong,
            "success": self.success,
            "within_budget": self.within_budget,
            "distance": self.distance,
            "margin": self.margins,
        }


class EvaluationResult(AttackResult):
    """`images` holds each image's worst case: at the smallest budget that breaks it, or else at the largest."""

    kind = "evaluation"

    found_by: list[str]
    """The stage, or the extra attack, that broke each image; empty where none did."""
    pixel_count: int
    notes: list[str] = field(default_factory=list)
    """What was found and overcome. Unlike `warnings`, these are no reason to doubt the number."""

    def rate_at(self, eps: float) -> Rate:
        """Robust accuracy at one of the budgets that were evaluated."""
        near = ball(self.settings["norm"], eps).admits(self.distance, self.pixel_count)
        return Rate.of(~self.already_wrong & (self.still_right | ~near))

    @property
    def robust_accuracy(self) -> float | list[float]:
        """One fraction for one budget; for a list of budgets, a list in the same order."""
        rates = [self.rate_at(each).value for each in self.budgets]
        return rates if isinstance(self.settings["eps"], list) else rates[0]

    def _rates(self) -> list[str]:
        norm = self.settings["norm"]
        return [
            f"Robust {self.rate_name} at {describe_distance(norm, eps)}: {self.rate_at(eps)}" for eps in self.budgets
        ]

    def summary(self) -> list[str]:
        return [*super().summary(), *self.notes]

    def _columns(self) -> dict[str, Any]:
        return {**super()._columns(), "found_by": self.found_by}
