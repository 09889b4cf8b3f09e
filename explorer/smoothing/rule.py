"""When to look at an image's counts, what they prove, and when to stop drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import scipy

from explorer.smoothing.cohen import lower_confidence_bound, radius

# The share of alpha that a sequential run keeps for one last Clopper-Pearson bound, at n.
LAST_LOOK_SHARE = 0.5
_GROWTH, _FIRST_LOOK = 1.15, 50
# Stopping for futility can lose a certificate but never make a false one, so this is no part of alpha.
_FUTILITY_ALPHA = 0.005


def anytime_bound(k: int, n: int, alpha: float) -> float:
    """A lower confidence bound that holds at all n at once, so sampling may stop whenever it likes.

    It is the probability at which a gambler with Jeffreys' prior would have multiplied their wealth by
    1 / alpha, which Ville's inequality makes that unlikely (Voráček, 2024).
    """
    log_forecast = scipy.special.betaln(k + 0.5, n - k + 0.5) - math.log(math.pi)

    def excess(p: float) -> float:
        return log_forecast - scipy.special.xlogy(k, p) - scipy.special.xlog1py(n - k, -p) + math.log(alpha)

    least = 1e-9
    if k == 0 or excess(least) <= 0:
        return 0.0
    return float(scipy.optimize.brentq(excess, least, k / n, xtol=1e-12)) - 1e-11


@dataclass(frozen=True)
class Rule:
    """With no `radii`, Cohen's fixed n. With them, sampling stops once each is certified or out of reach.

    Every radius follows from one `p_lower`, so alpha covers all radii and looks together.
    """

    sigma: float
    n: int
    alpha: float
    radii: Sequence[float] | None = None
    block: int = 1
    """Looks fall on multiples of this."""
    last_look_share: float = LAST_LOOK_SHARE

    @cached_property
    def looks(self) -> list[int]:
        """The numbers of draws at which the counts are looked at."""
        looks, wanted = [], float(_FIRST_LOOK)
        while self.radii is not None and (draws := self.block * math.ceil(wanted / self.block)) < self.n:
            looks.append(draws)
            wanted = max(_GROWTH * draws, draws + _FIRST_LOOK)
        return [*looks, self.n]

    def bound(self, n_a: int, draws: int) -> float:
        """`p_lower` at one look. The largest over the looks so far holds too."""
        if self.radii is None:
            return lower_confidence_bound(n_a, draws, self.alpha)
        anytime = anytime_bound(n_a, draws, self.alpha * (1 - self.last_look_share))
        if draws < self.n or not self.last_look_share:
            return anytime
        return max(anytime, lower_confidence_bound(n_a, draws, self.alpha * self.last_look_share))

    def is_settled(self, p_lower: float, n_a: int, draws: int) -> bool:
        if self.radii is None or draws == self.n:
            return draws == self.n
        p_upper = 1 - lower_confidence_bound(draws - n_a, draws, _FUTILITY_ALPHA)
        at_best = lower_confidence_bound(math.ceil(p_upper * self.n), self.n, self.alpha * self.last_look_share)
        return all(self._proves(p_lower, r) or not self._proves(at_best, r) for r in self.radii)

    def _proves(self, p_lower: float, r: float) -> bool:
        return p_lower > 0.5 and radius(p_lower, self.sigma) >= r

    @property
    def ceiling(self) -> float:
        """The radius of a unanimous vote: the most that n draws can certify."""
        return radius(self.bound(self.n, self.n), self.sigma)
