"""Gradients from values alone, as Zhang et al. (2022) estimate them.

Each estimator takes (N, d) points, and yields after every `at_once` queries or so: the queries that it has spent on
each point, and its estimate so far.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.smoothing.settings import EstimatorSettings

Loss = Callable[[Tensor], Tensor]
"""From points of shape (copies, N, d) to their (copies, N) losses. Each is one query."""
Estimates = Iterator[tuple[int, Tensor]]


def rge(loss: Loss, z: Tensor, q: int, mu: float, draws: torch.Generator, at_once: int) -> Estimates:
    """The randomized gradient estimate: the mean of d * (loss(z + mu u) - loss(z)) / mu * u over q unit vectors u."""
    base, total, done = loss(z[None]), torch.zeros_like(z), 0
    for part in torch.arange(q).split(max(1, at_once // len(z))):
        u = F.normalize(torch.randn(len(part), *z.shape, generator=draws, device=draws.device), dim=2)
        total += (((loss(z + mu * u) - base) / mu)[..., None] * u).sum(0)
        done += len(part)
        yield done + 1, total * (z.shape[1] / done)


def cge(loss: Loss, z: Tensor, mu: float, at_once: int, *, central: bool) -> Estimates:
    """The coordinate-wise gradient estimate: a finite difference along each of the d axes in turn."""
    base, gradient, done = None if central else loss(z[None]), torch.zeros_like(z), 0
    for axes in torch.arange(z.shape[1], device=z.device).split(max(1, at_once // len(z))):
        e = F.one_hot(axes, z.shape[1])[:, None].to(z)
        ahead = loss(z + mu * e)
        gradient[:, axes] = ((ahead - loss(z - mu * e)) / (2 * mu) if base is None else (ahead - base) / mu).T
        done += len(axes)
        yield 2 * done if central else done + 1, gradient.clone()


def estimates(loss: Loss, z: Tensor, settings: EstimatorSettings, draws: torch.Generator, at_once: int) -> Estimates:
    if settings.estimator == "rge":
        return rge(loss, z, settings.directions, settings.mu, draws, at_once)
    return cge(loss, z, settings.mu, at_once, central=settings.differences == "central")


def queries_an_image(settings: EstimatorSettings, dimensions: int) -> int:
    if settings.estimator == "rge":
        return settings.directions + 1
    return 2 * dimensions if settings.differences == "central" else dimensions + 1
