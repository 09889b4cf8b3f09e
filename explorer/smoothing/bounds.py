"""From votes to a certified radius."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, betaln, ndtri, xlog1py, xlogy


def clopper_pearson(votes: int, draws: int, alpha: float) -> float:
    """A lower bound on the vote share, wrong with chance at most alpha, for `draws` fixed in advance."""
    return float(betaincinv(votes, draws - votes + 1, alpha)) if votes else 0.0


def anytime_bound(votes: int, draws: int, alpha: float) -> float:
    """A lower bound that holds at all numbers of draws at once, so sampling may stop whenever it likes.

    It is the share at which a gambler with Jeffreys' prior would have multiplied their wealth by
    1 / alpha, which Ville's inequality makes that unlikely (Voráček, 2024).
    """
    log_forecast = betaln(votes + 0.5, draws - votes + 0.5) - math.log(math.pi)

    def excess(share: float) -> float:
        return log_forecast - xlogy(votes, share) - xlog1py(draws - votes, -share) + math.log(alpha)

    least = 1e-9
    if votes == 0 or excess(least) <= 0:
        return 0.0
    return float(brentq(excess, least, votes / draws, xtol=1e-12)) - 1e-11


def radius(share: float, sigma: float) -> float:
    """Cohen's radius for a lower bound on the vote share, rounded down to float32. 0 up to one half."""
    if share <= 0.5:
        return 0.0
    exact = sigma * float(ndtri(share))
    rounded = np.float32(exact)
    return float(rounded if float(rounded) <= exact else np.nextafter(rounded, np.float32(0)))
