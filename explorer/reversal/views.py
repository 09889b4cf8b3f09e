"""Random views of an image, through which gradients reach its pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.data.pixels import LUMA
from explorer.threats.threat import per_image

_DRAWS_PER_VIEW = 10


class ViewStyle(NamedTuple):
    least_area: float
    flip_chance: float
    jitter: float
    """The strength of the colour changes, where the paper's is 1."""

    def suiting(self, *, digits: bool) -> "ViewStyle":
        """A digit that is mirrored, or cut small, is another thing."""
        return ViewStyle(max(0.5, self.least_area), 0.0, 0.0) if digits else self


PAPER_VIEWS = ViewStyle(0.08, 0.5, 1.0)
# Always mirrored: a perturbation carries over to crops of an image far better than to its mirror image.
MILD_VIEWS = ViewStyle(0.3, 1.0, 0.0)
FITTING_VIEWS = ViewStyle(0.2, 0.5, 0.5)


def draw_views(streams: Sequence[torch.Generator], *counts: int) -> Tensor:
    """The uniform numbers that decide each view: (images, *counts, draws)."""
    return torch.stack([torch.rand(*counts, _DRAWS_PER_VIEW, generator=each) for each in streams])


def make_views(images: Tensor, draws: Tensor, style: ViewStyle) -> Tensor:
    """(N * V, C, H, W) views of N images, from draws of shape (N, V, draws): crop, flip, jitter and greyscale."""
    geometry, colours = draws.flatten(0, 1).to(images.device).T.split(5)
    images = images.repeat_interleave(draws.shape[1], dim=0)
    images = _crop(images, geometry, least_area=style.least_area, flip_chance=style.flip_chance)
    return _recolour(images, colours, style.jitter) if style.jitter and images.shape[1] == 3 else images


def _crop(images: Tensor, draws: Tensor, *, least_area: float, flip_chance: float) -> Tensor:
    area, aspect, across, down, flip = draws
    area = least_area + (1 - least_area) * area
    aspect = (4 / 3) ** (2 * aspect - 1)
    width, height = (area * aspect).sqrt().clamp_max(1), (area / aspect).sqrt().clamp_max(1)
    mirror = torch.where(flip < flip_chance, -1, 1)
    columns = (width * mirror)[:, None] * _pixel_centres(images, -1) + ((1 - width) * (2 * across - 1))[:, None]
    rows = height[:, None] * _pixel_centres(images, -2) + ((1 - height) * (2 * down - 1))[:, None]
    # Two small matrix products are bilinear resampling, and have a quick, deterministic gradient on every device.
    return _resampler(rows) @ images @ _resampler(columns).mT


def _pixel_centres(images: Tensor, axis: int) -> Tensor:
    size = images.shape[axis]
    return (2 * torch.arange(size, device=images.device) + 1) / size - 1


def _resampler(positions: Tensor) -> Tensor:
    """(N, 1, size, size) weights that read a line of pixels at `positions`, given from -1 to 1."""
    size = positions.shape[1]
    places = (((positions + 1) * size - 1) / 2).clamp(0, size - 1)
    return F.relu(1 - (places[:, None, :, None] - torch.arange(size, device=places.device)).abs())


def _recolour(images: Tensor, draws: Tensor, strength: float) -> Tensor:
    brightness, contrast, saturation = (1 + 0.8 * strength * (2 * each - 1) for each in draws[:3])
    hue, grey = 2 * math.pi * 0.2 * strength * (2 * draws[3] - 1), draws[4] < 0.2 * strength
    luma = images.new_tensor(LUMA)
    images = (images * per_image(brightness)).clamp(0, 1)
    mean = per_image(images.mean((2, 3)) @ luma)
    images = torch.lerp(mean, images, per_image(contrast)).clamp(0, 1)
    # Saturation, hue and greyscale together: scale and turn each colour about the grey of its own luma.
    identity, to_grey = torch.eye(3, device=images.device), luma.expand(3, 3)
    quarter_turn = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    turn = hue.cos()[:, None, None] * identity + hue.sin()[:, None, None] * quarter_turn
    mix = to_grey + (saturation * ~grey)[:, None, None] * ((identity - to_grey) @ turn)
    return (mix @ images.flatten(2)).view_as(images).clamp(0, 1)
