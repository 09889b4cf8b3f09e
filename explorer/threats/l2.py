"""L2: the perturbation's Euclidean length is at most `eps`."""

import torch
from torch import Tensor

from explorer.threats.threat import PIXELS, Threat, per_image


class L2(Threat):
    def norm(self, offsets: Tensor) -> Tensor:
        return torch.linalg.vector_norm(offsets, dim=PIXELS)

    def dual_norm(self, gradient: Tensor) -> Tensor:
        return self.norm(gradient)

    def steepest(self, gradient: Tensor) -> Tensor:
        gradient = gradient.nan_to_num(0.0)
        # Scaling first keeps the squares of a tiny gradient from underflowing.
        gradient /= gradient.abs().amax(PIXELS, keepdim=True).clamp_min(1e-37)
        return gradient.div_(per_image(self.norm(gradient).clamp_min(1e-12)))
