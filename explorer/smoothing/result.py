"""What `certify` returns."""

import math
from decimal import ROUND_DOWN, Context
from pathlib import Path
from typing import Any

from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.rates import Rate
from explorer.core.result import PerImageResult
from explorer.core.storage import PathLike, write_atomically
from explorer.smoothing.rule import Rule

LOG_COLUMNS = ("idx", "label", "predict", "radius", "correct", "time")


class CertificationResult(PerImageResult):
    """Certificates for the smoothed classifier, in the L2 norm. A prediction of -1 abstains, with radius 0.

    One that was read from a published log has no settings, votes or samples.
    """

    kind = "certification"

    radii: Tensor
    votes: Tensor | None
    samples: Tensor | None
    """The draws behind each bound; the n0 that picked the class come on top."""
    image_count: int
    """All images of the run. Those that it has not reached count as uncertified."""
    decide_at: list[float] | None = None
    """If set, sampling stopped once these radii were decided, so `radii` are loose lower bounds."""
    last_look_share: float = 0.0
    looks: list[int] | None = None
    vote_history: Tensor | None = None
    """(N, looks): the votes at each number of draws in `looks`, and -1 after the image's last."""
    settled: Tensor | None = None
    """False where an interrupted run would have drawn more. Such a row's radius holds all the same."""
    majorities: Tensor | None = None
    """The class that won over half of the draws, by however little, or -1."""
    images_hash: str = ""
    seconds: float = 0.0

    @property
    def rule(self) -> Rule | None:
        if not self.settings:
            return None
        sigma, n, alpha = (self.settings[name] for name in ("sigma", "n", "alpha"))
        return Rule(sigma, n, alpha, self.decide_at, last_look_share=self.last_look_share)

    @property
    def ceiling(self) -> float:
        """The most that n draws can certify. A log does not say, and gives NaN."""
        return math.nan if self.rule is None else self.rule.ceiling

    @property
    def finished(self) -> bool:
        return len(self) == self.image_count and (self.settled is None or bool(self.settled.all()))

    @property
    def mean_radius(self) -> float | None:
        """Over all images, with 0 for those that are wrong. None after an early stop, which it would only reflect."""
        if self.decide_at is not None or not self.finished:
            return None
        return float((self.radii * (self.predictions == self.labels)).mean())

    def rate_at(self, r: float) -> Rate:
        certified = (self.predictions == self.labels) & (self.radii.double() >= r)
        return Rate(int(certified.sum()), self.image_count)

    def accuracy_at(self, r: float) -> float:
        """The share of all images that are classified correctly, with a certified radius of at least r."""
        return self.rate_at(r).value

    @property
    def description(self) -> str:
        if self.rule is None:
            return f"{self.model_name} (a log)"
        draws = f"n {'=' if self.decide_at is None else '≤'} {self.rule.n:,}"
        return f"{self.model_name}, σ = {self.rule.sigma:g} ({draws}, α = {self.rule.alpha:g})"

    def summary(self) -> list[str]:
        step = self.settings.get("sigma", 0.25)
        radii = self.decide_at or [each * step for each in range(4) if not each * step > self.ceiling]
        return [
            f"L2 certificates for the smoothed {self.description}",
            *(f"Certified {self.rate_name} at radius {r:g}: {self.rate_at(r)}" for r in radii),
            f"Abstentions: {int((self.predictions < 0).sum())}."
            + ("" if self.rule is None else f" No radius can exceed {self.ceiling:.3f} with this n.")
            + ("" if self.mean_radius is None else f" Mean radius: {self.mean_radius:.3f}.")
            + ("" if self.decide_at is None else " Sampling stopped early, so the radii are lower bounds."),
            *self._data_line(),
        ]

    def write_log(self, path: PathLike) -> Path:
        """The tab-separated format of Cohen et al., with radii rounded down.

        The time of the run is shared among the images by their draws.
        """
        if len(self) < self.image_count:
            raise InputError("A log of part of a run would overstate its accuracy. Let the run finish, or use save.")
        weights = [1] * len(self) if self.samples is None else self.samples.tolist()
        three_digits, total = Context(3, ROUND_DOWN), max(1, sum(weights))
        lines: list[tuple[Any, ...]] = [LOG_COLUMNS]
        rows = zip(self.labels.tolist(), self.predictions.tolist(), self.radii.tolist(), weights, strict=True)
        for row, (label, prediction, radius, weight) in enumerate(rows):
            index, seconds = row if self.settings else self.names[row], self.seconds * weight / total
            lines.append(
                (
                    index,
                    label,
                    prediction,
                    three_digits.create_decimal(repr(radius)),
                    int(label == prediction),
                    f"{seconds:.3g}",
                )
            )
        return write_atomically(path, "".join("\t".join(map(str, each)) + "\n" for each in lines).encode())

    def _columns(self) -> dict[str, Any]:
        counts = {} if self.votes is None else {"votes": self.votes, "samples": self.samples}
        return {**super()._columns(), "correct": self.predictions == self.labels, "radius": self.radii, **counts}
