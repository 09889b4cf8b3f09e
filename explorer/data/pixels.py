"""From arrays and picture files to float NCHW pixels that fit a model."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.data.limits import check_size

PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
LUMA = (0.299, 0.587, 0.114)
_ROUNDING = 1e-3
_SIZE_WITHOUT_MODEL = (224, 224)


def open_picture(source: Path | bytes) -> Image.Image:
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=PICTURE_FORMATS) as file:
            check_size(3 * file.width * file.height)
            file.load()
            return file
    except InputError as error:
        raise InputError("it has too many pixels") from error
    except Image.DecompressionBombError as error:
        raise InputError("it has too many pixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError("it is damaged, or is not a PNG, JPEG, WebP, BMP, TIFF or GIF picture") from error


def from_picture(picture: Image.Image, spec: InputSpec) -> Tensor:
    """(C, H, W) pixels as a photo viewer shows them, upright and over white, at the model's size."""
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) / 257).round().clip(0, 255).astype(np.uint8))
    if picture.mode == "F":
        return fit(from_array(np.asarray(picture)), spec)[0]
    grey = picture.mode in ("1", "L", "LA")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture.convert("L" if grey else "RGB")
    if spec.size is not None and (picture.height, picture.width) != tuple(spec.size):
        # Resizing in Pillow gives the very pixels that timm's own transform would.
        height, width = _size_before_crop((picture.height, picture.width), spec.size, spec)
        check_size(3 * height * width)
        picture = picture.resize((width, height), Image.Resampling[spec.interpolation.upper()])
    pixels = torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1)
    return (pixels if spec.size is None else _centre_crop(pixels, spec.size)) / 255


def from_array(array: Any) -> Tensor:
    """(N, C, H, W) pixels from floats in [0, 1] or integers to 255; channels first or last; one image or many."""
    if not isinstance(array, Tensor):
        if array.dtype.kind not in "buif":
            raise InputError(f"Images must be numbers, not {array.dtype}.")
        array = torch.from_numpy(np.array(array, dtype=np.uint8 if array.dtype == np.uint8 else None, order="C"))
    pixels = _channels_first(array.detach().cpu())
    if pixels.numel() == 0:
        raise InputError("There are no images.")
    whole_numbers = not pixels.is_floating_point() and pixels.dtype != torch.bool
    pixels = pixels / (65535 if pixels.dtype == torch.uint16 else 255) if whole_numbers else pixels.float()
    low, high = (float(each) for each in pixels.aminmax())
    if not math.isfinite(low + high):
        raise InputError("The images hold NaN or infinite values.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        fix = (
            "Divide them by 255, or pass them as uint8."
            if low >= 0 and high > 10
            else "If they are normalised, pass the raw pixels, and give load_model the mean= and std=."
        )
        raise InputError(f"Pixels must lie in [0, 1], but these run from {low:.3g} to {high:.3g}. {fix}")
    return pixels.clamp(0, 1).contiguous()


def _channels_first(array: Tensor) -> Tensor:
    shape = tuple(array.shape)
    if array.ndim == 2:
        return array[None, None]
    if array.ndim == 3:
        if shape[0] not in (1, 3) and shape[2] not in (1, 3, 4):
            return array[:, None]
        array = array[None]
    if array.ndim != 4:
        raise InputError(f"Images must have the shape (N, C, H, W) or (N, H, W, C), not {shape}.")
    channels_last = array.shape[1] not in (1, 3) and array.shape[3] in (1, 3, 4) and array.shape[3] < array.shape[1]
    return array.permute(0, 3, 1, 2) if channels_last else array


def fit(pixels: Tensor, spec: InputSpec) -> Tensor:
    """A batch at the channels and size that `spec` names, if it names any."""
    if spec.channels is not None:
        pixels = with_channels(pixels, spec.channels)
    if spec.size is None or pixels.shape[2:] == tuple(spec.size):
        return pixels
    mode = "bilinear" if spec.interpolation == "bilinear" else "bicubic"
    size = _size_before_crop(pixels.shape[2:], spec.size, spec)
    check_size(math.prod((*pixels.shape[:2], *size)))
    resized = F.interpolate(pixels, size, mode=mode, antialias=True)
    return _centre_crop(resized, spec.size).clamp(0, 1).contiguous()


def stack(images: Sequence[Tensor], spec: InputSpec) -> Tensor:
    """One batch from (C, H, W) images that may differ in size and channels."""
    channels = spec.channels or max(len(each) for each in images)
    mixed = len({each.shape[1:] for each in images}) > 1
    common = InputSpec(channels, _SIZE_WITHOUT_MODEL if mixed else None)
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


def _size_before_crop(size: Sequence[int], wanted: Sequence[int], spec: InputSpec) -> tuple[int, int]:
    least_height, least_width = (math.floor(each / spec.crop_fraction) for each in wanted)
    height, width = size
    if spec.crop_mode == "squash":
        return least_height, least_width
    if height * least_width <= width * least_height:
        return least_height, least_height * width // height
    return least_width * height // width, least_width


def _centre_crop(pixels: Tensor, size: Sequence[int]) -> Tensor:
    top, left = (round((have - want) / 2) for have, want in zip(pixels.shape[-2:], size, strict=True))
    return pixels[..., top : top + size[0], left : left + size[1]]
