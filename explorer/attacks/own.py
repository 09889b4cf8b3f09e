"""Calling the user's own attack."""

import inspect

import numpy as np
import torch
from torch import Tensor

from explorer.attacks.settings import AttackFunction, AttackSettings
from explorer.core.device import full_precision
from explorer.core.draws import global_draws, image_streams
from explorer.core.errors import InputError, a_kind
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
            what = f"shape {tuple(returned.shape)}" if hasattr(returned, "shape") else a_kind(returned)
            raise InputError(f"{settings.title} must return images of shape {tuple(x.shape)}, and it returned {what}.")
        # PyTorch refuses an array with negative strides, such as a flipped one.
        returned = returned.copy() if isinstance(returned, np.ndarray) else returned
        found.append(torch.as_tensor(returned).detach().to(x, copy=True))
    return torch.cat(found)


def _check_signature(function: AttackFunction, name: str) -> None:
    try:
        signature = inspect.signature(function)
        # A module, or an attack of torchattacks, takes anything and hands it on to its `forward`.
        if hasattr(function, "forward") and any(
            each.kind is each.VAR_POSITIONAL for each in signature.parameters.values()
        ):
            signature = inspect.signature(function.forward)
    except ValueError:  # Some compiled functions have no signature.
        return
    try:
        signature.bind("model", "x", "y", "eps")
    except TypeError:
        bare = [each.replace(annotation=each.empty, default=each.empty) for each in signature.parameters.values()]
        raise InputError(
            f"{name} takes {inspect.Signature(bare)}, but an attack is called as fn(model, x, y, eps). "
            "Wrap it in a function of those four that returns the images."
        ) from None
