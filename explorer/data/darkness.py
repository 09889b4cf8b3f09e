"""Pictures that come out all but black, as they do when their numbers fill only a part of their type."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from explorer.data.image_set import ImageSet

# Just above white of 12 bits, kept in 16.
_ALL_BUT_BLACK = 0.07


def with_darkness_checked(images: ImageSet, *, are_binary: bool) -> ImageSet:
    """`are_binary` says that the whole set came from arrays of whole numbers, with none above 1."""
    pixels = images.images
    if are_binary and pixels.any():
        images = replace(images, images=(255 * pixels).clamp_(0, 1))
        return images.warned("The images hold only the whole numbers 0 and 1, which were read as black and white.")
    return replace(images, warnings=[*images.warnings, *darkness(pixels.numpy(), images.names)])


def darkness(pixels: np.ndarray, names: Sequence[str]) -> list[str]:
    """A warning, or none."""
    dark = np.flatnonzero(pixels.max((1, 2, 3)) < _ALL_BUT_BLACK).tolist()
    # A picture of one colour hides nothing.
    dark = [row for row in dark if (pixels[row] != pixels[row, :, :1, :1]).any()]
    if not dark:
        return []
    return [
        f"All but black: {len(dark):,} of the images, such as {names[dark[0]]}, whose brightest value is "
        f"{pixels[dark[0]].max():.2g} of white. If they use fewer bits than their type, as 12 in 16, "
        "scale them to [0, 1] and pass the array."
    ]
