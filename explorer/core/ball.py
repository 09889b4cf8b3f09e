"""The threat model: a norm ball around each image, cut to the pixel range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# Adding a perturbation to a pixel near 1 rounds by up to half of this.
_FLOAT32_SPACING = 2.0**-23


def per_image(values: Tensor) -> Tensor:
    """One value an image, shaped to multiply a batch."""
    return values.view(-1, 1, 1, 1)


@dataclass(frozen=True)
class Ball:
    norm: str
    eps: float

    def length(self, offsets: Tensor) -> Tensor:
        return torch.linalg.vector_norm(offsets, math.inf if self.norm == "linf" else 2, dim=(1, 2, 3))

    def contains(self, centres: Tensor, points: Tensor) -> Tensor:
        """The one definition of "within budget": in the ball up to float32 rounding, and in [0, 1]."""
        rounded_pixels = 1 if self.norm == "linf" else math.sqrt(centres[0].numel())
        limit = self.eps * (1 + 1e-5) + _FLOAT32_SPACING * rounded_pixels
        valid = ((points >= 0) & (points <= 1)).flatten(1).all(1)
        return valid & (self.length(points - centres) <= limit)

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of length 1 in this norm that gains most along the gradient."""
        gradient = gradient.nan_to_num(0.0)
        if self.norm == "linf":
            return gradient.sign_()
        # Scaling first keeps the squares of a tiny gradient from underflowing.
        gradient /= gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-37)
        return gradient / per_image(self.length(gradient).clamp_min(1e-12))

    def project(self, centres: Tensor, points: Tensor) -> Tensor:
        offsets = points - centres
        if self.norm == "linf":
            offsets.clamp_(-self.eps, self.eps)
        else:
            offsets *= per_image((self.eps / self.length(offsets).clamp_min(1e-12)).clamp_max(1))
        return offsets.add_(centres).clamp_(0, 1)

    def sample(self, centres: Tensor, streams: Sequence[torch.Generator]) -> Tensor:
        """A random point for each image: uniform in the cube, or at a uniform radius in the L2 ball."""
        shape = centres.shape[1:]
        if self.norm == "linf":
            offsets = torch.stack([torch.rand(shape, generator=each) for each in streams]) * 2 - 1
        else:
            directions = torch.stack([torch.randn(shape, generator=each) for each in streams])
            radii = torch.stack([torch.rand((), generator=each) for each in streams])
            offsets = directions * per_image(radii / self.length(directions))
        return self.project(centres, centres + self.eps * offsets.to(centres.device))
