"""What `attack` returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from explorer.core.options import describe_distance
from explorer.core.rates import Rate
from explorer.core.result import ImageResult


@dataclass(kw_only=True, repr=False, eq=False)
class AttackResult(ImageResult):
    kind = "attack"

    clean: Tensor
    clean_logits: Tensor
    logits: Tensor
    success: Tensor
    """Right before, within budget, and now wrong (or the target)."""
    already_wrong: Tensor
    distance: Tensor
    targets: Tensor | None = None

    @property
    def still_right(self) -> Tensor:
        return ~self.already_wrong & (self.predictions == self.labels)

    @property
    def clean_accuracy(self) -> float:
        return Rate.of(~self.already_wrong).value

    @property
    def robust_accuracy(self) -> float:
        """Under this one attack, so an upper bound on the true figure."""
        return Rate.of(self.still_right).value

    def summary(self) -> list[str]:
        largest = describe_distance(self.settings["norm"], float(self.distance.max()))
        return [
            f"{self.origin}, against {self.model_name}",
            f"Clean {self.rate_name}: {Rate.of(~self.already_wrong)}",
            f"{self.rate_name.capitalize()} under attack: {Rate.of(self.still_right)}",
            f"Success on the images that were right: {Rate.of(self.success[~self.already_wrong])}",
            f"Largest distance: {largest}",
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "clean_prediction": self.class_names(self.clean_logits.argmax(1)),
            **({} if self.targets is None else {"target": self.class_names(self.targets)}),
            "already_wrong": self.already_wrong,
            "success": self.success,
            "distance": self.distance,
        }
