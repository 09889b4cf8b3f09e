"""Calling the user's own attack."""

import inspect
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from explorer.attacks.settings import AttackFunction, AttackSettings
from explorer.core.device import full_precision
from explorer.core.draws import global_draws, image_streams
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.progress import Progress, Run
from explorer.core.runner import Runner

# A run can be cancelled only between two calls, and many attacks are slow on small batches.
_BATCHES_IN_A_CALL = 4


def own_attack(
    function: AttackFunction, runner: Runner, images: Tensor, classes: Tensor, settings: AttackSettings
) -> Run[Tensor]:
    """What the function makes of the images. It gets copies of everything, and global generators that are seeded."""
    _check_signature(function, settings.title)
    model, size = private_copy(runner.plain), _BATCHES_IN_A_CALL * runner.batch_size
    found: list[Tensor] = []
    for x, y in zip(images.split(size), classes.split(size), strict=True):
        yield Progress(size * len(found), len(images))
        (draws,) = image_streams(x[:1], settings.seed, "own attack")
        with torch.enable_grad(), full_precision(runner.device), global_draws(draws):
            returned = function(model.eval(), x.clone(), y.clone(), settings.radius)
        if not isinstance(returned, Tensor | np.ndarray) or returned.shape != x.shape:
            what = f"shape {tuple(returned.shape)}" if hasattr(returned, "shape") else f"a {type(returned).__name__}"
            raise InputError(f"{settings.title} must return images of shape {tuple(x.shape)}, and it returned {what}.")
        found.append(torch.as_tensor(returned).detach().to(x, copy=True))
    return torch.cat(found)


def _check_signature(function: AttackFunction, name: str) -> None:
    try:
        with suppress(ValueError):  # Some compiled functions have no signature.
            inspect.signature(function).bind("model", "x", "y", "eps")
    except TypeError as error:
        raise InputError(f"An attack is called as fn(model, x, y, eps), and {name} cannot be: {error}.") from None
