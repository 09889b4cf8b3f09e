"""Lists, Datasets and DataLoaders, whose items are paths, images, (image, label) pairs or dictionaries."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader

from explorer.core.errors import InputError
from explorer.data.decoding import Entry
from explorer.data.entries import Listing, by_page, first_of, of_files, read_listing, spread_rows
from explorer.data.image_set import ImageSet
from explorer.data.keys import choose_keys
from explorer.data.label_table import list_files
from explorer.data.labels import with_labels
from explorer.data.reading import Reading


def read_items(items: Any, reading: Reading) -> ImageSet:
    images = read_listing(_list_items(items, reading), reading)
    # A DataLoader or a Subset has its class names further in.
    while not hasattr(items, "classes") and hasattr(items, "dataset"):
        items = items.dataset
    if not isinstance(items, list | tuple):
        images = replace(images, source=type(items).__name__)
    classes = getattr(items, "classes", None)
    if classes is None or images.labels is None or images.classes is not None:
        return images
    names = [each if isinstance(each, str) else each[0] for each in classes]
    if _is_image_folder(items):
        # It numbers its classes by sorting their folders.
        return with_labels(images, [names[label] for label in images.labels.tolist()])
    return replace(images, classes=names)


def _is_image_folder(items: Any) -> bool:
    return hasattr(items, "find_classes")


def _list_items(items: Any, reading: Reading) -> Listing:
    if isinstance(items, list | tuple):
        entries = [_entry(row, item, reading) for row, item in enumerate(items)]
        if reading.table is not None:
            return list_files(entries, reading)
        entries = [page for each in entries for page in by_page(each)]
        return of_files(list(enumerate(entries[: reading.limit])), len(entries))
    if _is_image_folder(items) and len(getattr(items, "targets", ())) == len(items) and not reading.has_labels:
        rows = spread_rows([int(each) for each in items.targets], reading.limit)
        return Listing(((row, _entry(row, items[row], reading)) for row in rows), len(items))
    count = None
    if isinstance(items, DataLoader):
        items = (item for batch in items for item in _unbatched(batch))
    elif hasattr(items, "__len__"):
        count = len(items)
        items = items if hasattr(items, "__iter__") else map(items.__getitem__, range(count))
    pages = (page for row, item in enumerate(items) for page in by_page(_entry(row, item, reading)))
    return first_of(pages, reading.limit, count)


def _unbatched(batch: Any) -> Iterable[Any]:
    if isinstance(batch, Mapping):
        return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
    return batch if isinstance(batch, Tensor) else zip(*batch, strict=True)


def _entry(row: int, item: Any, reading: Reading) -> Entry:
    content, label = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
    metadata = None
    if isinstance(content, Mapping):
        image_key, label_key = choose_keys(
            content, reading if label is None else replace(reading, has_labels=True), "an item"
        )
        metadata = dict(_scalars({key: each for key, each in content.items() if key not in (image_key, label_key)}))
        content, label = content[image_key], content.get(label_key, label)
    if not isinstance(content, str | Path):
        return Entry(str(row), content, label, metadata)
    path = Path(content).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return Entry(path.name, path, label, metadata)


def _scalars(item: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        if getattr(value, "ndim", None) == 0:
            yield key, value.item()
        elif isinstance(value, str | Number):
            yield key, value
