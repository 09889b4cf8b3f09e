"""Gradients from values alone (Zhang et al., 2022)."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.smoothing.settings import EstimatorSettings

Loss = Callable[[Tensor], Tensor]
"""From points of shape (copies, N, d) to their (copies, N) losses. Each is one query."""


def queries_an_image(settings: EstimatorSettings, dimensions: int) -> int:
    if settings.estimator == "rge":
        return settings.directions + 1
    return 2 * dimensions if settings.differences == "central" else dimensions + 1


def estimates(
    loss: Loss, points: Tensor, settings: EstimatorSettings, draws: torch.Generator, at_once: int
) -> Iterator[tuple[int, Tensor]]:
    """After each `at_once` queries or so: the queries spent on each of the (N, d) points, and their gradients so far.

    RGE averages over random directions on the sphere. CGE takes the coordinates in turn.
    """
    count, dimensions = points.shape
    is_random, mu = settings.estimator == "rge", settings.mu
    is_central = not is_random and settings.differences == "central"
    base, total = None if is_central else loss(points[None]), torch.zeros_like(points)
    numbers = torch.arange(settings.directions if is_random else dimensions, device=points.device)
    for taken in numbers.split(max(1, at_once // count)):
        if is_random:
            directions = F.normalize(
                torch.randn(len(taken), count, dimensions, generator=draws, device=draws.device), dim=2
            )
        else:
            directions = F.one_hot(taken, dimensions)[:, None].to(points)
        ahead = loss(points + mu * directions)
        slopes = (ahead - loss(points - mu * directions)) / (2 * mu) if base is None else (ahead - base) / mu
        total += (slopes[..., None] * directions).sum(0)
        done = int(taken[-1]) + 1
        yield 2 * done if is_central else done + 1, total * (dimensions / done if is_random else 1)
