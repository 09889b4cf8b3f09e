"""From arrays to float NCHW pixels that fit a model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.data.layouts import as_nchw, layout_of
from explorer.data.limits import check_size
from explorer.data.reading import Reading
from explorer.models.load import STATED_RESIZE

LUMA = (0.299, 0.587, 0.114)
ROUNDING = 1e-3
_SIZE_WITHOUT_MODEL = (224, 224)


def arranged(array: Any, reading: Reading, *, is_one: bool = False) -> Any:
    """A view of the array or tensor with the axes (N, C, H, W)."""
    layout = reading.layout or layout_of(array.shape, reading.takes, is_one=is_one, is_torch=isinstance(array, Tensor))
    return as_nchw(array, layout.replace("N", "") if is_one and array.ndim < len(layout) else layout)


def from_array(array: Any) -> Tensor:
    """Pixels in [0, 1], from floats in that range or from unsigned integers of 8 or 16 bits."""
    if not isinstance(array, Tensor):
        if array.dtype.kind not in "buif":
            raise InputError(f"Images must be numbers, not {array.dtype}.")
        array = torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))
    pixels = array.detach().cpu()
    if pixels.numel() == 0:
        raise InputError("There are no images.")
    whole_numbers = not pixels.is_floating_point() and pixels.dtype != torch.bool
    pixels = pixels / (65535 if pixels.dtype == torch.uint16 else 255) if whole_numbers else pixels.float()
    low, high = (float(each) for each in pixels.aminmax())
    if not math.isfinite(low + high):
        raise InputError("The images hold NaN or infinite values.")
    if low < -ROUNDING or high > 1 + ROUNDING:
        if whole_numbers:
            raise InputError(
                f"Whole-number pixels must lie in [0, 255], but these run from {255 * low:.0f} to {255 * high:.0f}. "
                "Pass them as uint16, or divide them by the value of white."
            )
        fix = (
            "Divide them by 255, or pass them as uint8."
            if low >= 0 and high > 10
            else "If they are normalised, pass the raw pixels, and give load_model the mean= and std=."
        )
        raise InputError(f"Pixels must lie in [0, 1], but these run from {low:.3g} to {high:.3g}. {fix}")
    return pixels.clamp(0, 1).contiguous()


def is_binary(array: Any) -> bool:
    """Whether it holds bytes or other whole numbers, of which none is above 1."""
    if isinstance(array, Tensor):
        return array.dtype in (torch.uint8, torch.int32, torch.int64) and bool(array.max() <= 1)
    return isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.dtype != np.uint16 and array.max() <= 1


def fit(pixels: Tensor, spec: InputSpec) -> Tensor:
    """A batch at the channels and size that `spec` names, if it names any."""
    if spec.channels is not None:
        pixels = with_channels(pixels, spec.channels)
    if spec.size is None or pixels.shape[2:] == tuple(spec.size):
        return pixels
    mode = "bilinear" if spec.interpolation == "bilinear" else "bicubic"
    size = size_before_crop(pixels.shape[2:], spec.size, spec)
    check_size(math.prod((*pixels.shape[:2], *size)))
    resized = F.interpolate(pixels, size, mode=mode, antialias=True)
    return centre_crop(resized, spec.size).clamp(0, 1).contiguous()


def differ_in_size(images: Sequence[Tensor]) -> bool:
    return len({each.shape[1:] for each in images}) > 1


def stack(images: Sequence[Tensor], spec: InputSpec) -> Tensor:
    """One batch from (C, H, W) images that may differ in size and channels."""
    channels = spec.channels or max(len(each) for each in images)
    common = InputSpec(channels, _SIZE_WITHOUT_MODEL if differ_in_size(images) else None)
    check_size(len(images) * channels * math.prod(common.size or images[0].shape[1:]))
    return torch.cat([fit(each[None], common) for each in images])


def with_channels(pixels: Tensor, channels: int) -> Tensor:
    if pixels.shape[1] == channels:
        return pixels
    if pixels.shape[1] == 4:
        colour, opacity = pixels.split([3, 1], dim=1)
        return with_channels(colour * opacity + 1 - opacity, channels)
    if pixels.shape[1] == 1:
        return pixels.repeat(1, channels, 1, 1)
    if (pixels.shape[1], channels) == (3, 1):
        return (pixels * torch.tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True).clamp(0, 1)
    raise InputError(f"The images have {pixels.shape[1]} channels, and the model takes {channels}.")


def size_before_crop(size: Sequence[int], wanted: Sequence[int], spec: InputSpec) -> tuple[int, int]:
    least_height, least_width = (math.floor(each / spec.crop_fraction) for each in wanted)
    height, width = size
    if spec.crop_mode == STATED_RESIZE:
        least_height = least_width = min(least_height, least_width)
    if spec.crop_mode == "squash":
        return least_height, least_width
    if height * least_width <= width * least_height:
        return least_height, least_height * width // height
    return least_width * height // width, least_width


def centre_crop(pixels: Tensor, size: Sequence[int]) -> Tensor:
    top, left = (round((have - want) / 2) for have, want in zip(pixels.shape[-2:], size, strict=True))
    return pixels[..., top : top + size[0], left : left + size[1]]
