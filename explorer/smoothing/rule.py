"""When to look at an image's votes, what they prove, and when to stop drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from explorer.smoothing.bounds import anytime_bound, clopper_pearson, radius

# The share of alpha that a sequential run keeps for one last Clopper-Pearson bound, at n.
LAST_LOOK_SHARE = 0.5
_GROWTH, _FIRST_LOOK = 1.15, 50
# Giving up can lose a certificate but never make a false one, so it needs no share of alpha.
_DESPAIR = 0.005


@dataclass(frozen=True)
class Rule:
    """With no `radii`, Cohen's fixed n. With them, sampling stops once each is certified or out of reach.

    Every radius follows from one lower bound on the vote share, so alpha covers all radii and looks together.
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
        """The numbers of draws at which the votes are looked at."""
        looks, wanted = [], float(_FIRST_LOOK)
        while self.radii is not None and (draws := self.block * math.ceil(wanted / self.block)) < self.n:
            looks.append(draws)
            wanted = max(_GROWTH * draws, draws + _FIRST_LOOK)
        return [*looks, self.n]

    def bound(self, votes: int, draws: int) -> float:
        """A lower bound on the vote share. The largest over the looks so far holds too."""
        if self.radii is None:
            return clopper_pearson(votes, draws, self.alpha)
        anytime = anytime_bound(votes, draws, self.alpha * (1 - self.last_look_share))
        if draws < self.n or not self.last_look_share:
            return anytime
        return max(anytime, clopper_pearson(votes, draws, self.alpha * self.last_look_share))

    def is_settled(self, share: float, votes: int, draws: int) -> bool:
        if self.radii is None or draws == self.n:
            return draws == self.n
        optimistic = 1 - clopper_pearson(draws - votes, draws, _DESPAIR)
        hoped = clopper_pearson(math.ceil(optimistic * self.n), self.n, self.alpha * self.last_look_share)
        return all(self._proves(share, r) or not self._proves(hoped, r) for r in self.radii)

    def _proves(self, share: float, r: float) -> bool:
        return share > 0.5 and radius(share, self.sigma) >= r

    @property
    def ceiling(self) -> float:
        """The radius of a unanimous vote: the most that n draws can certify."""
        return radius(self.bound(self.n, self.n), self.sigma)
