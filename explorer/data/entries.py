"""Images that are listed but not decoded yet, and decoding them into an `ImageSet`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from explorer.core.errors import InputError
from explorer.data.darkness import with_darkness_checked
from explorer.data.image_set import ImageSet
from explorer.data.labels import with_labels
from explorer.data.limits import check_size
from explorer.data.pictures import UnreadablePicture, from_picture, is_animated, open_pages, pages_of
from explorer.data.pixels import arranged, fit, from_array, is_binary, stack
from explorer.data.reading import Reading
from explorer.data.tables import as_frame


class Entry(NamedTuple):
    name: str
    content: Any
    """A path, an encoded picture, a PIL image, an array or a tensor."""
    label: Any = None
    metadata: dict[str, Any] | None = None
    page: int = 0
    is_prepared: bool = False
    """Whether it was saved as a model saw it, so that to resize and crop it again would change it."""


class Listing(NamedTuple):
    """The images to read, each with its place in the source."""

    entries: Iterable[tuple[int, Entry]]
    source_count: int | None
    warnings: Sequence[str] = ()


def first_of(entries: Iterable[Entry], limit: int | None, count: int | None = None) -> Listing:
    return Listing(enumerate(islice(entries, limit)), count)


def spread_rows(labels: Sequence[Any], limit: int | None) -> list[int]:
    """Up to `limit` rows in their order, with as many of one class as of another while each lasts."""
    by_class = defaultdict(list)
    for row, label in enumerate(labels):
        by_class[label].append(row)
    chosen: list[int] = []
    groups, turn = list(by_class.values()), 0
    while groups and (left := (limit or len(labels)) - len(chosen)) > 0:
        # Where not every class gets another, those that do are spaced evenly: neighbours in ImageNet are alike.
        count = min(left, len(groups))
        chosen += [groups[place * len(groups) // count][turn] for place in range(count)]
        turn += 1
        groups = [each for each in groups if len(each) > turn]
    return sorted(chosen)


def by_page(entry: Entry) -> list[Entry]:
    pages = pages_of(entry.content) if isinstance(entry.content, Path) else [0]
    return [entry._replace(name=entry.name + f"#{page + 1}" * (len(pages) > 1), page=page) for page in pages]


def read_listing(listing: Listing, reading: Reading) -> ImageSet:
    """Decode images one by one. A damaged file is named and left out, together with its label."""
    images, rows, kept = [], [], []
    problems: list[str] = []
    values, are_binary = 0, True
    for row, entry, pixels in _decoded(listing.entries, reading, problems):
        check_size(values := values + pixels.numel())
        are_binary = are_binary and is_binary(entry.content)
        images.append(pixels)
        rows.append(row)
        kept.append(entry._replace(content=None))
    if not images:
        raise InputError(problems[0] if problems else "There are no images.")
    found = ImageSet(
        images=stack(images, reading.spec),
        names=[each.name for each in kept],
        metadata=as_frame([each.metadata or {} for each in kept]),
        rows=rows,
        source_count=listing.source_count,
        warnings=[*listing.warnings, *problems],
    )
    if len({each.shape[1:] for each in images}) > 1:
        found = found.warned("The images differ in size, so they were cut to 224x224. model= fits them to a model.")
    found = with_darkness_checked(found, are_binary=are_binary)
    labels = [each.label.tolist() if isinstance(each.label, Tensor | np.ndarray) else each.label for each in kept]
    if reading.has_labels or all(label is None for label in labels):
        return found
    if None in labels:
        raise InputError(
            f"Some images have a label and others, such as {kept[labels.index(None)].name}, have none. "
            "In a folder of class folders, each picture must be inside one."
        )
    return with_labels(found, labels)


def _decoded(
    entries: Iterable[tuple[int, Entry]], reading: Reading, problems: list[str]
) -> Iterator[tuple[int, Entry, Tensor]]:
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
        raise InputError(f"An image is a file, a PIL image, an array or a tensor, not a {type(content).__name__}.")
    pixels = from_array(arranged(content, reading, is_one=True))
    if len(pixels) != 1:
        raise InputError(f"Each item must be one image, not a batch of shape {tuple(content.shape)}.")
    return fit(pixels, reading.spec)[0]
