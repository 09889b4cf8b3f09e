"""What every threat model can do: sample, step, project and measure. Tensors are batches of (N, C, H, W)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
from torch import Tensor

PIXELS = (1, 2, 3)
"""The dimensions of one image."""
# Adding a perturbation to a pixel near 1 rounds by up to half of this.
_FLOAT32_SPACING = 2.0**-23
_BISECTIONS = 10


def per_image(values: Tensor) -> Tensor:
    """One value an image, shaped to multiply a batch."""
    return values.view(-1, 1, 1, 1)


@dataclass(frozen=True)
class Threat(ABC):
    """A ball of radius `eps` around each clean image, cut to the pixel range."""

    is_box: ClassVar[bool] = False
    """Each pixel has a budget of its own, so the strongest perturbations lie in the corners."""

    eps: float | Tensor
    """One radius for all images, which may be infinite, or one for each."""

    @abstractmethod
    def norm(self, offsets: Tensor) -> Tensor:
        """The size of each image's perturbation."""

    @abstractmethod
    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of norm 1 that gains most along the gradient, as a new tensor. NaN counts as 0."""

    def dual_norm(self, gradient: Tensor) -> Tensor:
        """What that step gains, to first order."""
        return (self.steepest(gradient) * gradient).sum(PIXELS)

    def shrink(self, offsets: Tensor) -> Tensor:
        """Bring the offsets within `eps`, in place. This scales them, which finds the nearest point only in L2."""
        return offsets.mul_(per_image((self.eps / self.norm(offsets).clamp_min(1e-12)).clamp_max(1)))

    def draw(self, shape: torch.Size, streams: Sequence[torch.Generator]) -> Tensor:
        """An offset of norm at most 1 from each stream: in a random direction, at a uniform radius."""
        directions = torch.stack([torch.randn(shape, generator=each) for each in streams])
        radii = torch.stack([torch.rand((), generator=each) for each in streams])
        return directions * per_image(radii / self.norm(directions))

    def sample(self, clean: Tensor, streams: Sequence[torch.Generator], *, extreme: bool = False) -> Tensor:
        """A random point for each image. An `extreme` one spends the whole budget."""
        offsets = self.draw(clean.shape[1:], streams)
        offsets = self.steepest(offsets) if extreme else offsets
        return self.project(clean, clean + self.radius * offsets.to(clean.device))

    def step(self, points: Tensor, gradient: Tensor, size: float | Tensor) -> Tensor:
        """Steepest descent: a step of this size against the gradient. The new points may lie outside the ball."""
        return points - self.steepest(gradient).mul_(size)

    def project(self, clean: Tensor, points: Tensor) -> Tensor:
        """Into the ball, and then into the pixel range. Budget that the clipping frees is not spent elsewhere."""
        return self.shrink(points - clean).add_(clean).clamp_(0, 1)

    def admits(self, distances: Tensor, pixel_count: int) -> Tensor:
        """The one definition of "within budget": no further than `eps`, up to float32 rounding."""
        rounding = _FLOAT32_SPACING * float(self.norm(torch.ones(1, 1, 1, pixel_count)))
        return distances <= self.eps * (1 + 1e-5) + rounding

    def contains(self, clean: Tensor, points: Tensor) -> Tensor:
        are_pixels = (points.amin(PIXELS) >= 0) & (points.amax(PIXELS) <= 1)
        return are_pixels & self.admits(self.norm(points - clean), clean.shape[1:].numel())

    def quantise(self, clean: Tensor, points: Tensor) -> Tensor:
        """8-bit images near the points and within the ball; where there is none, the nearest to the clean image."""

        def scaled(fraction: Tensor) -> Tensor:
            return (255 * clean.lerp(points, per_image(fraction))).round() / 255

        too_much = clean.new_ones(len(clean))
        fits = self.contains(clean, scaled(too_much)).float()
        for _ in range(_BISECTIONS):
            middle = (fits + too_much) / 2
            inside = self.contains(clean, scaled(middle))
            fits, too_much = torch.where(inside, middle, fits), torch.where(inside, too_much, middle)
        return scaled(fits)

    @property
    def radius(self) -> float | Tensor:
        """`eps`, shaped to multiply a batch."""
        return per_image(self.eps) if isinstance(self.eps, Tensor) else self.eps

    def resized(self, eps: float | Tensor) -> Self:
        return replace(self, eps=eps)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return self.resized(self.eps[rows]) if isinstance(self.eps, Tensor) else self
