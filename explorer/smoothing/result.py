"""What `certify` returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from explorer.core.rates import Rate
from explorer.core.result import PerImageResult
from explorer.smoothing.bounds import anytime_bound, clopper_pearson, radius


@dataclass(kw_only=True, repr=False, eq=False)
class CertificationResult(PerImageResult):
    """Certificates for the smoothed classifier, in the L2 norm. A prediction of -1 abstains, with radius 0."""

    kind = "certification"

    radii: Tensor
    votes: Tensor
    samples: Tensor
    """The draws behind each bound; the n0 that picked the class come on top."""
    image_count: int
    """All images of the run. Those that it has not reached count as uncertified."""
    decide_at: list[float] | None = None
    """If set, sampling stopped once these radii were decided, so `radii` are loose lower bounds."""

    @property
    def ceiling(self) -> float:
        """The radius of a unanimous vote: the most that n draws can certify."""
        bound = clopper_pearson if self.decide_at is None else anytime_bound
        n = self.settings["n"]
        return radius(bound(n, n, self.settings["alpha"]), self.settings["sigma"])

    def rate_at(self, r: float) -> Rate:
        certified = (self.predictions == self.labels) & (self.radii.double() >= r)
        return Rate(int(certified.sum()), self.image_count)

    def accuracy_at(self, r: float) -> float:
        """The share of all images that are classified correctly, with a certified radius of at least r."""
        return self.rate_at(r).value

    def summary(self) -> list[str]:
        sigma, n, alpha = (self.settings[name] for name in ("sigma", "n", "alpha"))
        radii = self.decide_at or [step * sigma for step in range(4) if step * sigma <= self.ceiling]
        return [
            f"L2 certificates for {self.model_name}, smoothed with sigma {sigma:g} (n = {n:,}, alpha = {alpha:g})",
            *(f"Certified {self.rate_name} at radius {r:g}: {self.rate_at(r)}" for r in radii),
            f"Abstentions: {int((self.predictions < 0).sum())}. No radius can exceed {self.ceiling:.3f} with this n.",
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "correct": self.predictions == self.labels,
            "radius": self.radii,
            "votes": self.votes,
            "samples": self.samples,
        }
