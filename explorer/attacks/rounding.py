"""Adversarial images on the 8-bit grid of a picture file, still within their budget."""

import torch
from torch import Tensor

from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.threats.threat import per_image

_REPAIR_STEPS = 40


def repair(batch: Batch, x: Tensor) -> Attack:
    """Round the points, and where that undoes the attack, go on attacking with the gradient at the rounded point."""
    # A tenth of the perturbation, but never so little that rounding swallows it. In a box all pixels move alike.
    least = batch.threat.norm(torch.full_like(x, (0.5 if batch.threat.is_box else 0.1) / 255))
    size = per_image(torch.maximum(0.1 * batch.distance(x), least))
    for step in batch.steps(_REPAIR_STEPS):
        gradient, _ = batch.gradient(batch.threat.quantise(batch.clean, x))
        x, size = batch.drop_finished(batch.project(batch.threat.step(x, gradient, size)), size)
        yield Progress(step + 1, _REPAIR_STEPS)
