"""What the probes of a network have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.pipeline import Pipeline
from explorer.core.scores import log_odds


@contextmanager
def refusing_failure(pixels: Tensor) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
        count, channels, height, width = pixels.shape
        raise InputError(
            f"The model fails on {channels}-channel images of {height}x{width} pixels, in a batch of {count}: "
            f"{str(error).rstrip('.')}. load_images(..., model=model) fits images to a model whose size is known."
        ) from error


def differ(first: Tensor, second: Tensor, tolerance: float = 1e-5) -> bool:
    # Accelerators can reorder a sum from one call to the next, which is no difference.
    first, second = (each.nan_to_num(posinf=0.0, neginf=0.0) for each in (first, second))
    return bool((first - second).abs().max() > tolerance * first.abs().max())


def odds(logits: Tensor) -> Tensor:
    """Of the first class, summed over the rows."""
    return log_odds(logits, logits.new_zeros(len(logits), dtype=torch.long)).sum()


def slope(plain: Pipeline, pixels: Tensor, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
    """The logits, and the gradient of some rows' odds."""
    with torch.enable_grad():
        pixels = pixels.clone().requires_grad_()
        logits = plain(pixels)
        if not logits.requires_grad:
            return logits, torch.zeros_like(pixels)
        return logits.detach(), torch.autograd.grad(odds(logits[rows]), pixels, materialize_grads=True)[0]
