"""How a network behaves, as a few passes show it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.pipeline import Pipeline


@dataclass(frozen=True)
class Traits:
    class_count: int
    is_random: bool


def examine(plain: Pipeline, probe: Tensor) -> Traits:
    """Also sets `plain`, a private copy, to read the network's output rightly."""
    scores = _first_scores(plain, probe)
    plain.undoes_softmax = are_probabilities(scores)
    repeats = torch.stack([plain(probe) for _ in range(3)]).nan_to_num()
    # Accelerators can reorder a sum from one call to the next, which is not randomness.
    is_random = bool((repeats - repeats[0]).abs().max() > 1e-5 * repeats.abs().max())
    return Traits(scores.shape[1], is_random)


def _first_scores(plain: Pipeline, probe: Tensor) -> Tensor:
    try:
        return plain(probe)
    except InputError:
        raise
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        channels, height, width = probe.shape[1:]
        raise InputError(
            f"The model fails on {channels}-channel images of {height}x{width} pixels: {str(error).rstrip('.')}. "
            "load_images(..., model=model) fits images to a model whose size is known."
        ) from error


def are_probabilities(scores: Tensor) -> bool:
    return bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-3).all())
