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
    eps: float | Tensor
    """One radius for all images, which may be infinite, or one for each."""

    def __getitem__(self, rows: Tensor | slice) -> "Ball":
        return Ball(self.norm, self.eps[rows]) if isinstance(self.eps, Tensor) else self

    @property
    def radius(self) -> float | Tensor:
        """`eps`, shaped to multiply a batch."""
        return per_image(self.eps) if isinstance(self.eps, Tensor) else self.eps

    def length(self, offsets: Tensor) -> Tensor:
        if self.norm == "linf":
            return offsets.abs().amax((1, 2, 3))
        return torch.linalg.vector_norm(offsets, dim=(1, 2, 3))

    def dual_length(self, gradient: Tensor) -> Tensor:
        """What a steepest step of length 1 gains, to first order."""
        return gradient.abs().sum((1, 2, 3)) if self.norm == "linf" else self.length(gradient)

    def admits(self, distances: Tensor, pixel_count: int) -> Tensor:
        """The one definition of "within budget": no further than `eps`, up to float32 rounding."""
        rounded_pixels = 1 if self.norm == "linf" else math.sqrt(pixel_count)
        return distances <= self.eps * (1 + 1e-5) + _FLOAT32_SPACING * rounded_pixels

    def contains(self, centres: Tensor, points: Tensor) -> Tensor:
        low, high = points.amin((1, 2, 3)), points.amax((1, 2, 3))
        return (low >= 0) & (high <= 1) & self.admits(self.length(points - centres), centres.shape[1:].numel())

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of length 1 in this norm that gains most along the gradient."""
        gradient = gradient.nan_to_num(0.0)
        if self.norm == "linf":
            return gradient.sign_()
        # Scaling first keeps the squares of a tiny gradient from underflowing.
        gradient /= gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-37)
        return gradient.div_(per_image(self.length(gradient).clamp_min(1e-12)))

    def project(self, centres: Tensor, points: Tensor) -> Tensor:
        offsets = points - centres
        if self.norm == "linf":
            offsets.clamp_(-self.radius, self.radius)  # type: ignore[arg-type]
        else:
            offsets *= per_image((self.eps / self.length(offsets).clamp_min(1e-12)).clamp_max(1))
        return offsets.add_(centres).clamp_(0, 1)

    def sample(self, centres: Tensor, streams: Sequence[torch.Generator], *, extreme: bool = False) -> Tensor:
        """A random point for each image: uniform in the cube, or at a uniform radius in the L2 ball.

        With `extreme`, a corner of the cube or a point on the sphere.
        """
        shape = centres.shape[1:]
        if self.norm == "linf":
            offsets = torch.stack([torch.rand(shape, generator=each) for each in streams]) * 2 - 1
        else:
            directions = torch.stack([torch.randn(shape, generator=each) for each in streams])
            radii = torch.stack([torch.rand((), generator=each) for each in streams])
            offsets = directions * per_image(radii / self.length(directions))
        offsets = self.steepest(offsets) if extreme else offsets
        return self.project(centres, centres + self.radius * offsets.to(centres.device))
