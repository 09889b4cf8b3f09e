"""One reader for each kind of source. All give an `ImageSet`."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.data.image_set import ImageSet
from explorer.data.label_table import labels_from_table
from explorer.data.labels import with_labels
from explorer.data.limits import check_archive, check_size, check_zip
from explorer.data.pixels import PICTURE_SUFFIXES, fit, from_array, from_picture, open_picture, stack

SPLITS = ("test", "validation", "val", "train")
_LABEL_TABLES = ("labels.csv", "labels.tsv")


class NoSuchSplit(InputError):
    pass


class Entry(NamedTuple):
    """One image that is not decoded yet."""

    name: str
    content: Any
    label: Any = None


def read_entries(entries: Iterable[Entry], spec: InputSpec, limit: int | None = None) -> ImageSet:
    """Decode images one by one. A damaged file is named and left out, together with its label."""
    images, names, labels, damaged = [], [], [], []
    values = 0
    for name, content, label in islice(entries, limit):
        if isinstance(content, Path | bytes):
            try:
                content = open_picture(content)
            except InputError as error:
                damaged.append(f"Could not read {name}: {error}.")
                continue
        images.append(_decode(content, spec))
        check_size(values := values + images[-1].numel())
        names.append(name)
        labels.append(label.tolist() if isinstance(label, Tensor | np.ndarray) else label)
    if not images:
        raise InputError(damaged[0] if damaged else "There are no images.")
    found = ImageSet(images=stack(images, spec), names=names, warnings=damaged)
    if len({each.shape[1:] for each in images}) > 1:
        found = found.warned("The images differ in size, so they were cut to 224x224. model= fits them to a model.")
    if all(label is None for label in labels):
        return found
    if None in labels:
        raise InputError(f"Some images have a label and others, such as {names[labels.index(None)]}, have none.")
    return with_labels(found, labels)


def read_listed(
    entries: Sequence[Entry], table: Path, spec: InputSpec, limit: int | None, inside: str = ""
) -> ImageSet:
    """The entries that a table of labels lists. `inside` is their split's folder, as two splits may share names."""
    labels, warnings = labels_from_table(table, [inside + each.name for each in entries])
    listed = (each._replace(label=labels[inside + each.name]) for each in entries if inside + each.name in labels)
    found = read_entries(listed, spec, limit)
    return replace(found, warnings=[*warnings, *found.warnings])


def _decode(content: Any, spec: InputSpec) -> Tensor:
    if isinstance(content, Image.Image):
        return from_picture(content, spec)
    if not isinstance(content, Tensor | np.ndarray):
        raise InputError(f"An image is a file, a PIL image, an array or a tensor, not a {type(content).__name__}.")
    pixels = from_array(content)
    if len(pixels) != 1:
        raise InputError(f"Each item must be one image, not a batch of shape {tuple(content.shape)}.")
    return fit(pixels, spec)[0]


def read_array(array: Any, spec: InputSpec, limit: int | None) -> ImageSet:
    # Cut first where it is plain which axis counts the images, so that the rest is neither checked nor converted.
    array = array[:limit] if array.ndim == 4 else array
    check_size(math.prod(array.shape))
    pixels = fit(from_array(array)[:limit], spec)
    return ImageSet(images=pixels, names=[str(index) for index in range(len(pixels))])


def read_npz(path: Path, spec: InputSpec, split: str | None, limit: int | None) -> ImageSet:
    """Arrays named `images` and `labels`, or `x` and `y`, or as in Keras `x_test` and `y_test`."""
    layouts = [(f"x_{each}", f"y_{each}") for each in ([split] if split else SPLITS)]
    if split is None:
        layouts = [("images", "labels"), ("x", "y"), ("X", "y"), ("arr_0", "arr_1"), *layouts]
    try:
        with np.load(path) as arrays:
            check_zip(path, arrays.zip)
            held = list(arrays)
            pair = next((each for each in layouts if each[0] in held), ())
            images, labels = [arrays.get(name) for name in pair] or (None, None)
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        TypeError,
        AttributeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays, or it is cut off or too large.") from error
    if images is None:
        problem = NoSuchSplit if split else InputError
        raise problem(f"{path} has no array named {layouts[0][0]!r}. It has: {', '.join(held)}.")
    found = read_array(images, spec, limit)
    return found if labels is None else with_labels(found, np.atleast_1d(labels)[:limit])


def read_parquet(files: Sequence[Path], spec: InputSpec, limit: int | None) -> ImageSet:
    """The Hugging Face Hub's layout: a struct column of encoded pictures, and class names in the metadata."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def entries(column: str, label_column: str | None) -> Iterator[Entry]:
        batches = (batch for file in files for batch in pq.ParquetFile(file).iter_batches(1024))
        for index, row in enumerate(row for batch in batches for row in batch.to_pylist()):
            picture, label = row[column] or {}, row.get(label_column)
            # The Hub marks unlabelled rows with -1.
            yield Entry(picture.get("path") or str(index), picture.get("bytes") or b"", None if label == -1 else label)

    try:
        schema = pq.read_schema(files[0])
        structs = (each for each in schema if pa.types.is_struct(each.type))
        column = next((each.name for each in structs if each.type.get_field_index("bytes") >= 0), None)
        if column is None:
            raise InputError(f"{files[0]} has no column of pictures. It has: {', '.join(schema.names)}.")
        for file, metadata in zip(files, map(pq.read_metadata, files), strict=True):
            unpacked = sum(metadata.row_group(each).total_byte_size for each in range(metadata.num_row_groups))
            check_archive(file, unpacked)
        label_column = next((name for name in ("label", "labels", "fine_label") if name in schema.names), None)
        found = read_entries(entries(column, label_column), spec, limit)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{files[0]} is not a Parquet file, or it is cut off ({error}).") from error
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = features.get(label_column, {}).get("names")
    return replace(found, classes=classes) if classes and found.labels is not None else found


def read_folder(
    folder: Path, spec: InputSpec, split: str | None, limit: int | None, table: Path | None = None, inside: str = ""
) -> ImageSet:
    """Pictures, class folders of pictures, or Parquet shards; each may be divided into splits."""
    table = table or next((each for each in sorted(folder.iterdir()) if each.name.lower() in _LABEL_TABLES), None)
    if subfolders := [name for name in dict.fromkeys((*SPLITS, split or "test")) if (folder / name).is_dir()]:
        chosen = choose_split(split, subfolders, folder)
        return read_folder(folder / chosen, spec, None, limit, table, f"{inside}{chosen}/")
    files = sorted(path for path in folder.rglob("*") if not is_clutter(path.relative_to(folder)))
    if shards := [path for path in files if path.suffix.lower() == ".parquet"]:
        by_split = {name: [each for each in shards if each.stem.partition("-")[0] == name] for name in SPLITS}
        if split or any(by_split.values()):
            shards = by_split[choose_split(split, [name for name in SPLITS if by_split[name]], folder)]
        found = read_parquet(shards, spec, limit)
        return found if table is None else found.warned(f"{table.name} is not used: Parquet holds its own labels.")
    if split:
        choose_split(split, [], folder)
    pictures = [path.relative_to(folder) for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
    if not pictures:
        raise InputError(f"{folder} holds no pictures and no Parquet files.")
    entries = (Entry(each.as_posix(), folder / each, each.parts[0] if each.parent.name else None) for each in pictures)
    return (
        read_entries(entries, spec, limit) if table is None else read_listed(list(entries), table, spec, limit, inside)
    )


def choose_split(split: str | None, available: Sequence[str], source: object) -> str:
    """The split asked for, or else the first available: readers list the test split first."""
    if split is not None and split not in available:
        raise NoSuchSplit(f"{source} has no split {split!r}. It has: {', '.join(available) or 'none'}.")
    return split or available[0]


def is_clutter(relative: Path) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in relative.parts)


def _unbatched(batch: Any) -> Iterable[Any]:
    if isinstance(batch, dict):
        return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
    return batch if isinstance(batch, Tensor) else zip(*batch, strict=True)


def item_entries(items: Any) -> Iterator[Entry]:
    """The items of a list, Dataset or DataLoader: paths, images, (image, label) pairs, or dictionaries."""
    indexed = hasattr(items, "__len__") and not hasattr(items, "__iter__")
    if isinstance(items, DataLoader):
        items, indexed = (item for batch in items for item in _unbatched(batch)), False
    for index, item in enumerate((items[row] for row in range(len(items))) if indexed else items):
        if isinstance(item, dict):
            item = item.get("image", item.get("img")), item.get("label", item.get("labels"))
        content, label = (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)
        if isinstance(content, str | Path):
            path = Path(content).expanduser()
            if not path.is_file():
                raise InputError(f"There is no file {path}.")
            yield Entry(path.name, path, label)
        else:
            yield Entry(str(index), content, label)
