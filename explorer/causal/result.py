"""What `causal_effects` returns."""

from typing import Any

from torch import Tensor

from explorer.causal import metrics
from explorer.core.result import ImageResult


class EffectResult(ImageResult):
    kind = "effects"

    effects: Tensor
    """(N, rows, columns): how far the explained class's log-odds, or probability, fall without each patch."""
    explained: Tensor
    intervention: str
    """Either "token removal" or "occlusion"."""
    patch_size: list[int]
    """Of one cell of the map, in pixels."""
    measured: Tensor | None = None
    """While a first-order map is being refined, which of its effects are exact."""

    @property
    def measure(self) -> str:
        return self.settings.get("measure", "log-odds")

    @property
    def sparsity(self) -> Tensor:
        return metrics.sparsity(self.effects)

    @property
    def total_variation(self) -> Tensor:
        return metrics.total_variation(self.effects)

    @property
    def scaled_variation(self) -> Tensor:
        return metrics.scaled_variation(self.effects)

    def summary(self) -> list[str]:
        rows, columns = self.effects.shape[1:]
        estimate = "" if self.settings["exact"] else " (first-order estimate)"
        return [
            f"Effects on {self.measure} of {rows}x{columns} patches, by {self.intervention}{estimate}, "
            f"in {self.model_name}",
            *([f"After {self.origin}"] if self.origin else []),
            f"Means, n = {len(self)}: sparsity {self.sparsity.nanmean():.2f}, total variation "
            f"{self.total_variation.mean():.3f}, scaled {self.scaled_variation.mean():.3f}",
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "explained": self.class_names(self.explained),
            "sparsity": self.sparsity,
            "total_variation": self.total_variation,
            "scaled_variation": self.scaled_variation,
        }
