"""AutoAttack's verdict on each image."""

import logging

import torch
from pyautoattack import AutoAttack
from torch import Tensor, nn

from benchmarks.timing import device_of
from explorer.data.image_set import ImageSet

logging.getLogger("auto-attack").setLevel(logging.ERROR)


def run_autoattack(network: nn.Module, images: ImageSet, norm: str, eps: float, batch_size: int) -> Tensor:
    """Which images survive the standard version."""
    device = device_of(network)
    attack = AutoAttack(network, norm=norm.capitalize(), eps=eps, seed=0, device=device)
    pixels, labels = images.images.to(device), images.labels.to(device)
    adversarial = attack.run_standard_evaluation(pixels, labels, batch_size=batch_size)[0]
    with torch.no_grad():
        return (network(adversarial).argmax(1) == labels).cpu()
