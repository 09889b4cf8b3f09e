"""Decoding images one by one, from files or from memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from explorer.core.errors import InputError, a_kind
from explorer.data.pictures import UnreadablePicture, from_picture, is_animated, open_pages
from explorer.data.pixels import arranged, fit, from_array
from explorer.data.reading import Reading


class Entry(NamedTuple):
    name: str
    content: Any
    """A path, an encoded picture, a PIL image, an array or a tensor."""
    label: Any = None
    metadata: dict[str, Any] | None = None
    page: int = 0
    is_prepared: bool = False
    """Whether it was saved as a model saw it, so that to resize and crop it again would change it."""


def decoded(
    entries: Iterable[tuple[int, Entry]], reading: Reading, problems: list[str]
) -> Iterator[tuple[int, Entry, Tensor]]:
    """A damaged file is named among the `problems`, and left out."""
    animated = []
    # The pages of one file are decoded together.
    for _, group in groupby(entries, lambda each: each[1].content if isinstance(each[1].content, Path) else each[0]):
        pages, done = list(group), 0
        row, entry = pages[0]
        if not isinstance(entry.content, Path | bytes):
            yield row, entry, _from_memory(entry, reading)
            continue
        spec = replace(reading.spec, crop_mode="center") if entry.is_prepared else reading.spec
        try:
            for picture in open_pages(entry.content, [each.page for _, each in pages]):
                pixels = from_picture(picture, spec)
                animated += [entry.name] * is_animated(picture)
                yield *pages[done], pixels
                done += 1
        except UnreadablePicture as error:
            problems += [f"Could not read {each.name}: {error}." for _, each in pages[done:]]
    if animated:
        problems.append(f"Only the first frame was read of {len(animated):,} animations, such as {animated[0]}.")


def _from_memory(entry: Entry, reading: Reading) -> Tensor:
    content = entry.content
    if isinstance(content, Image.Image):
        try:
            return from_picture(content, reading.spec)
        except UnreadablePicture as error:
            raise InputError(f"Could not read image {entry.name}: {error}.") from error
    if not isinstance(content, Tensor | np.ndarray):
        raise InputError(f"An image is a file, a PIL image, an array or a tensor, not {a_kind(content)}.")
    pixels = from_array(arranged(content, reading, is_one=True))
    if len(pixels) != 1:
        raise InputError(f"Each item must be one image, not a batch of shape {tuple(content.shape)}.")
    return fit(pixels, reading.spec)[0]
