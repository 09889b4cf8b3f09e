"""CERTIFY and PREDICT (Cohen, Rosenfeld and Kolter, 2019), for several images at once.

The smoothed classifier returns the class that the model returns most often under Gaussian noise.
"""

from typing import NamedTuple

import numpy as np
import scipy
from torch import Tensor

from explorer.core.progress import Run, stage
from explorer.smoothing.sampling import NoiseSampler

ABSTAIN = -1


class Certificate(NamedTuple):
    prediction: int
    radius: float
    """No L2 perturbation that is shorter changes the smoothed classifier's answer."""
    n_a: int
    """How often the top class was returned, of the `n` draws behind the bound."""
    n: int
    majority: int
    """The class that won over half of the draws, by however little, or `ABSTAIN`."""


def certify(sampler: NoiseSampler, images: Tensor, n0: int, n: int, alpha: float) -> Run[list[Certificate]]:
    """Guess each top class from n0 draws, and bound its probability from n fresh ones. Each errs with chance alpha."""
    all_counts0 = yield from stage(sampler.counts(images, n0, "selection"), 0, n0 / (n0 + n))
    all_counts = yield from stage(sampler.counts(images, n, "estimation"), n0 / (n0 + n), n / (n0 + n))
    certificates = []
    for counts0, counts in zip(all_counts0, all_counts, strict=True):
        top_class = int(counts0.argmax())
        p_lower = lower_confidence_bound(int(counts[top_class]), n, alpha)
        certificates.append(certificate(top_class, p_lower, sampler.sigma, counts, n))
    return certificates


def certificate(top_class: int, p_lower: float, sigma: float, counts: Tensor, n: int) -> Certificate:
    prediction = top_class if p_lower > 0.5 else ABSTAIN
    majority = int(counts.argmax()) if 2 * counts.max() > n else ABSTAIN
    return Certificate(prediction, radius(p_lower, sigma), int(counts[top_class]), n, majority)


def lower_confidence_bound(k: int, n: int, alpha: float) -> float:
    """Clopper and Pearson's, for a probability that came true k times in n, where n was fixed in advance."""
    return float(scipy.special.betaincinv(k, n - k + 1, alpha)) if k else 0.0


def radius(p_lower: float, sigma: float) -> float:
    """sigma * Φ⁻¹(p_lower), rounded down to float32. It is 0 unless p_lower is above 1/2."""
    if p_lower <= 0.5:
        return 0.0
    exact = sigma * float(scipy.special.ndtri(p_lower))
    rounded = np.float32(exact)
    return float(rounded if float(rounded) <= exact else np.nextafter(rounded, np.float32(0)))


def predict(counts: Tensor, alpha: float) -> int:
    """The top class, if a two-sided binomial test tells it from the runner-up.

    The paper's PREDICT begins by sampling. Here the caller has done that: `counts` are one image's votes for each
    class under noise, from `NoiseSampler.counts`, and `predict.py` keeps them in its result.
    """
    n_a, n_b = counts.topk(2).values.tolist()
    return int(counts.argmax()) if n_a and 2 * scipy.special.bdtr(n_b, n_a + n_b, 0.5) <= alpha else ABSTAIN
