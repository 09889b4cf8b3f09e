"""From picture files to float pixels that fit a model."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, ImageSequence
from torch import Tensor

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.data.limits import check_size
from explorer.data.pixels import ROUNDING, centre_crop, size_before_crop
from explorer.models.load import STATED_RESIZE

# Pillow knows more, but some of those start other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF", "HEIF")
_SIGNED, _THUMBNAIL = 2, 1


class UnreadablePicture(InputError):
    """The message ends the sentence "Could not read a.png: ..."."""


@cache
def _formats() -> tuple[str, ...]:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return _FORMATS


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_formats()) as file:
            yield file
    except (InputError, Image.DecompressionBombError) as error:
        raise UnreadablePicture("it has too many pixels") from error
    except (FileNotFoundError, PermissionError) as error:
        reason = "may not be read" if isinstance(error, PermissionError) else "is not there"
        raise UnreadablePicture(f"the file {reason}") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError) as error:
        raise UnreadablePicture(
            "it is damaged, or is not a PNG, JPEG, WebP, AVIF, HEIC, BMP, TIFF or GIF picture"
        ) from error


def pages_of(path: Path) -> list[int]:
    """Those of a TIFF, without its thumbnails. Any other picture has one. Damage is for decoding to report."""
    pages = []
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(InputError), _opened(path) as file:
            for number, page in enumerate(ImageSequence.Iterator(file)):
                if not getattr(page, "tag_v2", {}).get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL:
                    pages.append(number)
    return pages or [0]


def peek(path: Path) -> tuple[str, tuple[int, int]] | None:
    """Its mode and size, from its header alone. Damage is for decoding to report."""
    with suppress(InputError), _opened(path) as file:
        return file.mode, file.size
    return None


def open_pages(source: Path | bytes, pages: Sequence[int]) -> Iterator[Image.Image]:
    """Each is valid until the next is asked for. The file is opened once, as a page is found through those before."""
    with _opened(source) as file:
        for page in pages:
            # A HEIC file opens at its main picture, which need not be its first.
            if page:
                file.seek(page)
            check_size(3 * file.width * file.height)
            file.load()
            yield file


def is_animated(picture: Image.Image) -> bool:
    # The further frames of a camera's JPEG, which Pillow calls MPO, are previews and depth maps.
    return picture.format not in ("TIFF", "MPO") and getattr(picture, "is_animated", False)


def from_picture(picture: Image.Image, spec: InputSpec) -> Tensor:
    """(C, H, W) pixels, upright and over white, at the model's size. As in torchvision, ICC profiles are ignored."""
    white = _white(picture)
    picture = ImageOps.exif_transpose(picture)
    if white is not None:
        values = np.asarray(picture)
        # Pillow reads unsigned 32-bit numbers as signed.
        values = (values.view(np.uint32) if white == 2**32 - 1 else values) / white
        slack = ROUNDING if picture.mode == "F" else 0
        if not -slack <= values.min() <= values.max() <= 1 + slack:
            raise UnreadablePicture(
                f"its values run from {white * values.min():.6g} to {white * values.max():.6g}, and black and white "
                "are not known. Scale them to [0, 1] and pass the array"
            )
        picture = Image.fromarray(values.astype(np.float32))
    else:
        grey = picture.mode in ("1", "L", "LA")
        if picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
        picture = picture.convert("L" if grey else "RGB")
    is_fitted = (picture.height, picture.width) == tuple(spec.size or ()) and spec.crop_mode != STATED_RESIZE
    if spec.size is not None and not is_fitted:
        # Resizing in Pillow gives the very pixels that timm's and torchvision's own transforms would.
        height, width = size_before_crop((picture.height, picture.width), spec.size, spec)
        check_size(3 * height * width)
        picture = picture.resize((width, height), Image.Resampling[spec.interpolation.upper()])
    pixels = torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1)
    pixels = pixels if spec.size is None else centre_crop(pixels, spec.size)
    # In NumPy, as this runs beside the model, and torch would wake a second team of threads.
    return (
        torch.from_numpy(np.divide(pixels.numpy(), np.float32(255), order="C")) if white is None else pixels.clamp(0, 1)
    )


def _white(picture: Image.Image) -> int | None:
    """The value of white, in a grey picture of more than 8 bits."""
    if not picture.mode.startswith("I"):
        return 1 if picture.mode == "F" else None
    tags = getattr(picture, "tag_v2", {})
    if tags.get(ExifTags.Base.BitsPerSample) == (12,):
        return 2**12 - 1
    # Pillow also keeps 16-bit pictures in 32 bits, and saves them so.
    if picture.mode != "I" or 0 <= (values := np.asarray(picture)).min() <= values.max() < 2**16:
        return 2**16 - 1
    return 2**32 - 1 if tags and tags.get(ExifTags.Base.SampleFormat) != (_SIGNED,) else 2**31 - 1
