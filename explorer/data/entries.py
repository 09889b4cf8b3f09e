"""Images that are listed but not decoded yet, and decoding them into an `ImageSet`."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.core.lazy import LazyTensor, is_large
from explorer.core.pixel_file import PixelFile
from explorer.data.archives import Scratch
from explorer.data.darkness import darkness, with_darkness_checked
from explorer.data.decoding import Entry, decoded
from explorer.data.image_set import ImageSet
from explorer.data.labels import with_labels
from explorer.data.lazy_pictures import Pictures
from explorer.data.limits import check_size, may_be_lazy
from explorer.data.pictures import pages_of, peek
from explorer.data.pixels import differ_in_size, fit, is_binary, stack
from explorer.data.reading import Reading
from explorer.data.tables import as_frame

_SAMPLE = 8
Decoded = Iterator[tuple[int, Entry, Tensor]]


class Listing(NamedTuple):
    """The images to read, each with its place in the source."""

    entries: Iterable[tuple[int, Entry]]
    source_count: int | None
    warnings: Sequence[str] = ()
    again: Callable[[], Iterable[tuple[int, Entry]]] | None = None
    """Lists them anew, where all are encoded pictures. Only such a set can wait to be decoded."""


def first_of(entries: Iterable[Entry], limit: int | None, count: int | None = None) -> Listing:
    return Listing(enumerate(islice(entries, limit)), count)


def of_files(entries: list[tuple[int, Entry]], count: int, warnings: Sequence[str] = ()) -> Listing:
    are_files = all(isinstance(each.content, Path) for _, each in entries)
    return Listing(entries, count, warnings, entries.copy if are_files else None)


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
    """A damaged file is named and left out, together with its label. A large set's pixels stay out of memory."""
    images, kept, problems = list[Tensor](), list[tuple[int, Entry]](), list[str]()
    values, are_binary, expected = 0, True, min(listing.source_count or 0, reading.limit or math.inf)
    rest = decoded(listing.entries, reading, problems)
    for row, entry, pixels in rest:
        check_size(values := values + pixels.numel())
        are_binary = are_binary and is_binary(entry.content)
        images.append(pixels)
        kept.append((row, entry._replace(content=None)))
        in_all = int(values * max(1, expected / len(images)))
        if len(images) >= _SAMPLE and is_large([in_all]) and may_be_lazy() and not are_binary:
            break
    else:
        if not images:
            raise InputError(problems[0] if problems else "There are no images.")
        found = _as_set(stack(images, reading.spec), kept, listing, reading, problems + _mixed_sizes(images))
        return with_darkness_checked(found, are_binary=are_binary)
    if listing.again is None:
        pixels = _spilled(stack(images, reading.spec), rest, kept, problems)
        return _as_set(pixels, kept, listing, reading, problems + _mixed_sizes(images))
    kept, scratch = _as_files(listing.again(), reading.scratch)
    images += [pixels for *_, pixels in decoded(_of_each_kind(kept, reading.spec), reading, [])]
    shape, mixed = tuple(stack(images, reading.spec).shape[1:]), _mixed_sizes(images)
    source = Pictures([each for _, each in kept], replace(reading, scratch=scratch), shape, are_mixed=bool(mixed))
    return _as_set(LazyTensor(source, torch.arange(len(kept))), kept, listing, reading, mixed)


def _of_each_kind(entries: list[tuple[int, Entry]], spec: InputSpec) -> list[tuple[int, Entry]]:
    """Pictures of every mode and of a few sizes, which settle the set's shape as all of them would."""
    if spec.channels and spec.size:
        return []
    by_mode, by_size = dict[Any, tuple[int, Entry]](), dict[Any, tuple[int, Entry]]()
    for each in entries:
        if header := peek(each[1].content):
            by_mode[header[0]] = by_size[header[1]] = each
    return [*by_mode.values(), *islice(by_size.values(), _SAMPLE)]


def _mixed_sizes(images: list[Tensor]) -> list[str]:
    warning = "The images differ in size, so they were cut to 224x224. model= fits them to a model."
    return [warning] if differ_in_size(images) else []


def _spilled(first: Tensor, rest: Decoded, kept: list[tuple[int, Entry]], problems: list[str]) -> Tensor:
    """A Dataset's images go to a file as they come. Its labels take a pass anyway, and a second might differ."""
    file, common = PixelFile.to_append(tuple(first.shape[1:]), None, []), InputSpec(first.shape[1], first.shape[2:])
    file.append(first)
    problems += darkness(first.numpy(), [each.name for _, each in kept])
    refitted = 0
    for row, entry, pixels in rest:
        refitted += pixels.shape != first.shape[1:]
        file.append(fit(pixels[None], common))
        kept.append((row, entry._replace(content=None)))
    problems += [f"{refitted:,} of the images were fitted to the size and channels of the first ones."] * bool(refitted)
    return file.first(len(kept))


def _as_files(
    entries: Iterable[tuple[int, Entry]], scratch: Scratch | None
) -> tuple[list[tuple[int, Entry]], Scratch | None]:
    """Pictures that lie within another file are copied out of it, still encoded, so that any one can be read alone."""
    found = []
    for row, entry in entries:
        if isinstance(entry.content, bytes):
            scratch = scratch or Scratch(is_large=True)
            entry = entry._replace(content=scratch.write(f".picture-{row}", entry.content))
        found.append((row, entry._replace(content=entry.content.absolute())))
    return found, scratch


def _as_set(
    pixels: Tensor, entries: list[tuple[int, Entry]], listing: Listing, reading: Reading, problems: list[str]
) -> ImageSet:
    kept = [each for _, each in entries]
    found = ImageSet(
        images=pixels,
        names=[each.name for each in kept],
        metadata=as_frame([each.metadata or {} for each in kept]),
        rows=[row for row, _ in entries],
        source_count=listing.source_count,
        warnings=[*listing.warnings, *problems],
    )
    labels = [each.label.tolist() if isinstance(each.label, Tensor | np.ndarray) else each.label for each in kept]
    if reading.has_labels or all(label is None for label in labels):
        return found
    if None in labels:
        raise InputError(
            f"Some images have a label and others, such as {kept[labels.index(None)].name}, have none. "
            "In a folder of class folders, each picture must be inside one."
        )
    return with_labels(found, labels)
