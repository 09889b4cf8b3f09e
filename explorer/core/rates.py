"""A rate or a mean, with its n and its 95% interval."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from torch import Tensor

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @classmethod
    def of(cls, hits: Tensor) -> "Rate":
        return cls(int(hits.sum()), hits.numel())

    @property
    def value(self) -> float:
        return self.count / self.total if self.total else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's score interval, which stays sensible at 0% and 100%."""
        if not self.total:
            return 0.0, 1.0
        weight = self.total + _Z**2
        centre = (self.count + _Z**2 / 2) / weight
        spread = _Z * math.sqrt(self.count * (1 - self.value) + _Z**2 / 4) / weight
        return max(centre - spread, 0.0), min(centre + spread, 1.0)

    @property
    def brief(self) -> str:
        """For a table, whose heading gives n."""
        low, high = self.interval
        return f"{self.value:.1%} ({100 * low:.0f}–{100 * high:.0f})" if self.total else "no images"

    def __str__(self) -> str:
        if not self.total:
            return "undefined (no images)"
        low, high = self.interval
        return f"{self.value:.1%} ({self.count:,} of {self.total:,}; 95% interval {low:.1%} to {high:.1%})"


@dataclass(frozen=True)
class Mean:
    """A mean with its n and a normal 95% interval. Of paired differences, it is a gain."""

    value: float
    spread: float
    count: int

    @classmethod
    def of(cls, values: Tensor) -> "Mean":
        """NaNs are left out."""
        values = values.double()[~values.isnan()]
        spread = _Z * float(values.std()) / math.sqrt(len(values)) if len(values) > 1 else math.inf
        return cls(float(values.mean()), spread, len(values))

    def __format__(self, style: str) -> str:
        if self.count == 0 or math.isnan(self.value):
            return "no images"
        if not math.isfinite(self.spread):
            return f"{self.value:{style}} (no interval)"
        return f"{self.value:{style}} ± {self.spread:{style.lstrip('+')}}"
