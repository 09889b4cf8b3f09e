"""L∞: every pixel may move by up to `eps`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from explorer.threats.threat import PIXELS, Threat


class Linf(Threat):
    is_box = True

    def norm(self, offsets: Tensor) -> Tensor:
        return offsets.abs().amax(PIXELS)

    def steepest(self, gradient: Tensor) -> Tensor:
        return gradient.nan_to_num(0.0).sign_()

    def shrink(self, offsets: Tensor) -> Tensor:
        return offsets.clamp_(-self.radius, self.radius)  # type: ignore[arg-type]

    def draw(self, shape: torch.Size, streams: Sequence[torch.Generator]) -> Tensor:
        return torch.stack([torch.rand(shape, generator=each) for each in streams]) * 2 - 1

    def quantise(self, clean: Tensor, points: Tensor) -> Tensor:
        # The 3e-5 is float32 noise, within what `admits` allows.
        low, high = (255 * (clean - self.radius) - 3e-5).ceil(), (255 * (clean + self.radius) + 3e-5).floor()
        return torch.where(low <= high, (255 * points).round().clamp(low, high), (255 * clean).round()) / 255
