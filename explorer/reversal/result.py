"""What `reverse` returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from explorer.core.rates import Rate
from explorer.core.result import ImageResult

UNAWARE_ATTACKER = (
    "The attack did not know about the reversal. One that is aimed at it can remove the gain (Croce et al., 2022)."
)


@dataclass(kw_only=True, repr=False, eq=False)
class ReversalResult(ImageResult):
    kind = "reversal"

    given: Tensor
    """The images before the reversal."""
    given_logits: Tensor
    given_origin: str
    logits: Tensor
    distance: Tensor
    losses: Tensor
    """(N, steps): the contrastive loss before each step, on that step's views."""

    def summary(self) -> list[str]:
        rate_name = self.rate_name.capitalize()
        return [
            f"{self.origin}, for {self.model_name}",
            *([f"After {self.given_origin}"] if self.given_origin else []),
            f"{rate_name} before: {Rate.of(self.given_logits.argmax(1) == self.labels)}",
            f"{rate_name} after: {Rate.of(self.predictions == self.labels)}",
            *([UNAWARE_ATTACKER] if self.given_origin else []),
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "prediction_before": self.class_names(self.given_logits.argmax(1)),
            "distance": self.distance,
            "first_loss": self.losses[:, 0],
            "last_loss": self.losses[:, -1],
        }
