"""Noticing that noise has reduced a model to chance."""

from collections.abc import Callable

import scipy
from torch import Tensor

# Of the way from chance up to the clean accuracy.
_NEAR_CHANCE = 0.25


def collapse(labels: Tensor, majorities: Tensor, clean: Callable[[], Tensor], classes: int, sigma: float) -> list[str]:
    """A warning, or none.

    Args:
        majorities: The class of over half of each image's noisy copies, or -1. Unlike an abstention, that says
            nothing of n, of alpha or of stopping early.
        clean: Gives the classes without noise. It costs a pass, so it is called only where the answer is in doubt.
    """
    kept = majorities == labels
    # What answers that ignore the image would score: much, if most images are of the one class that is answered.
    frequencies = [each[each >= 0].bincount(minlength=classes) / len(labels) for each in (labels, majorities)]
    chance, accuracy = max(1 / classes, float(frequencies[0] @ frequencies[1])), float(kept.float().mean())
    if kept.all() or accuracy > chance + _NEAR_CHANCE * (1 - chance):
        return []
    was_right = clean() == labels
    before = float(was_right.float().mean())
    lost, gained = int((was_right & ~kept).sum()), int((kept & ~was_right).sum())
    # A sign test, so that a few hard images are not taken for a collapse.
    is_clear = lost and scipy.special.bdtr(gained, lost + gained, 0.5) <= 0.05
    if accuracy > chance + _NEAR_CHANCE * (before - chance) or not is_clear:
        return []
    return [
        f"Noise of σ = {sigma:g} reduces the model to chance: {int(kept.sum()):,} of {len(labels):,} images get their "
        f"class from most noisy copies, and {int(was_right.sum()):,} without noise. Lower sigma, train with "
        'method="gaussian" at this sigma, or put a denoiser in front with robustify.'
    ]
