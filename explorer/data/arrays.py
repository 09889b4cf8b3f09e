"""Images that are arrays already: in memory, or in NumPy's files."""

import math
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from explorer.core.errors import InputError, a_kind
from explorer.data.darkness import with_darkness_checked
from explorer.data.image_set import ImageSet
from explorer.data.keys import IMAGE_KEYS, choose_keys, known_keys, listed
from explorer.data.labels import with_labels
from explorer.data.limits import check_size, check_zip
from explorer.data.pixels import arranged, fit, from_array, is_binary
from explorer.data.reading import NONE, Reading
from explorer.data.splits import choose_split, parse_split


def read_array(array: Any, reading: Reading) -> ImageSet:
    whole = arranged(array, reading)
    # Cut first, so that the rest is neither checked nor converted.
    array = whole[: reading.limit]
    check_size(math.prod(array.shape))
    pixels = from_array(array)
    names = [str(index) for index in range(len(pixels))]
    found = ImageSet(images=fit(pixels, reading.spec), names=names, source_count=len(whole))
    if pixels.shape[1] == 4 != found.images.shape[1] and pixels[:, 3].min() < 1:
        found = found.warned("The model takes no fourth channel, so it was read as opacity, over white.")
    return with_darkness_checked(found, are_binary=is_binary(array))


def read_arrays(arrays: Mapping[str, Any], reading: Reading, source: object) -> ImageSet:
    """Named arrays, such as `images` and `labels`, or as in Keras `x_test` and `y_test`."""
    split, keys = _keys_of_split(list(arrays), reading, source)
    # Within a split, a key may be named without the split's word.
    short = {key: name for name, key in keys.items()}
    within = replace(
        reading,
        image_key=short.get(reading.image_key or "", reading.image_key),
        label_key=short.get(reading.label_key or "", reading.label_key),
    )
    where = f"the split {split} of {source}" if split else source
    image_key, label_key = choose_keys(keys, within, where)
    if not isinstance(images := arrays[keys[image_key]], Tensor | np.ndarray):
        raise InputError(f"{keys[image_key]!r} in {source} must be an array or a tensor, not {a_kind(images)}.")
    found = replace(read_array(images, reading), split=split)
    if not split and (others := [key for key in arrays if key not in keys]):
        found = found.warned(f"Passed over: {listed(others)}. split= reads them.")
    if label_key is None:
        return found
    labels = arrays[keys[label_key]]
    labels = np.atleast_1d(labels.cpu() if isinstance(labels, Tensor) else labels)
    if len(labels) != found.source_count:
        raise InputError(
            f"There are {len(labels)} labels for {found.source_count} images {tuple(images.shape)} in {where}."
        )
    return with_labels(found, labels[: reading.limit])


def _keys_of_split(keys: list[str], reading: Reading, source: object) -> tuple[str, dict[str, str]]:
    """The split to read, if the keys name any, and its keys by their other words."""
    splits: dict[str, dict[str, str]] = defaultdict(dict)
    for key in keys:
        kind, rest = parse_split(key)
        name = rest or "images"
        splits[kind or ""][key if kind is None or name in splits[kind] else name] = key
    plain = splits.pop("", {})
    if reading.split == NONE:
        return "", {key: key for key in keys}
    if reading.split is None:
        if named := [kind for kind, each in splits.items() if reading.image_key in each.values()]:
            return named[0], splits[named[0]]
        if not splits or reading.image_key in plain or known_keys(plain, IMAGE_KEYS):
            return "", plain
    split = choose_split(splits, reading, source)
    # Beside a lone split, keys without its word belong to it.
    is_lone = len(splits) == 1 and not known_keys(plain, IMAGE_KEYS)
    return split, (plain if is_lone else {}) | splits[split]


def read_numpy_file(path: Path, reading: Reading) -> ImageSet:
    with opened_numpy(path) as content:
        if isinstance(content, np.ndarray):
            return read_arrays({"images": content}, reading, path)
        return read_arrays(content, reading, path)


@contextmanager
def opened_numpy(path: Path) -> Iterator[Any]:
    """The array of an .npy file, or those of an .npz file. Either is read only as far as it is used."""
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            yield content
        else:
            with content:
                check_zip(path, content.zip)
                yield content
    except InputError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a NumPy file of plain arrays, or it is cut off or too large.") from error
