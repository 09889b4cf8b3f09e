"""`load_images`: every kind of image source, as an `ImageSet`."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError, a_kind
from explorer.core.lazy import as_lazy
from explorer.core.options import Settings, option
from explorer.core.result import ImageResult
from explorer.core.storage import PathLike
from explorer.data.archives import unpacked
from explorer.data.arrays import opened_numpy, read_array, read_arrays, read_numpy_file
from explorer.data.folders import read_folder
from explorer.data.image_set import ImageSet
from explorer.data.items import read_items
from explorer.data.labels import match_classes, with_labels
from explorer.data.lazy_pictures import fit_lazily
from explorer.data.metadata import rows_in, with_metadata
from explorer.data.parquet import read_parquet
from explorer.data.public_sets import PUBLIC_SETS, read_public_set
from explorer.data.reading import NONE, Reading
from explorer.data.suffixes import LABEL_SUFFIXES, PICTURE_SUFFIXES
from explorer.models.file_kinds import refuse_known_kind
from explorer.models.load import ModelSource, load_model
from explorer.models.programs import first_kernel_channels

BUNDLED_SETS = ("cifar10-sample", "photos", "mnist-sample")
ImageSource = ImageSet | ImageResult | Tensor | np.ndarray | Image.Image | Dataset | PathLike | Iterable[Any]
_TABLE_NEEDS_FILES = "A table of labels names files, so it goes with a folder, a zip or a list of pictures."
# The photographs differ in shape, so without a model they take ImageNet's usual size.
_PHOTO_SPEC = InputSpec(3, (224, 224))


class _Limit(Settings):
    limit: int | None = option(None, "Read only so many images.", low=1)


def load_images(
    source: ImageSource,
    *,
    labels: Any = None,
    model: ModelSource | None = None,
    split: str | None = None,
    limit: int | None = None,
    metadata: Any = None,
    image_key: str | None = None,
    label_key: str | None = None,
    layout: str | None = None,
) -> ImageSet:
    """Images as float NCHW pixels in [0, 1], with their labels and names.

    Args:
        source: A bundled set; "cifar10", "cifar100", "mnist", "svhn" or "stl10", which are downloaded; a folder,
            a zip, a picture, a table of labels beside its pictures, a Parquet, .npz or .npy file; a list of files
            or images, a torch Dataset, a tensor or array, a dictionary of arrays; or a result that holds images.
        labels: Class indices or names, one for each image, or the path of an .npy file of them; or the path of a
            CSV or .xlsx table of files and labels. They replace the source's own.
        model: Fit the size, channels and class indices to this model.
        split: The name of a split, or "none" if folders that look like splits are classes. The default is the
            held-out split.
        limit: Read only so many images: of class folders and tables some of each class, and otherwise the first.
        metadata: A DataFrame, a dictionary of columns or the path of a table, with a row for each image.
        image_key: The key, array or column that holds the images, or in a table their names.
        label_key: The one that holds the labels, or "none".
        layout: The order of an array's axes, such as "NHWC", where neither its shape nor the model shows it.
    """
    reading = Reading(split=split, limit=limit, image_key=image_key, label_key=label_key, layout=layout)
    return _load(source, model, reading, labels, metadata)


def load_for_fitting(
    source: Any,
    model: ModelSource | None = None,
    limit: int | None = None,
    labels: Any = None,
    metadata: Any = None,
    **options: Any,
) -> ImageSet:
    """Images to learn from. Of a source with a train split that is the one, and never the test split."""
    return _load(source, model, Reading(learns=True, limit=limit, **options), labels, metadata)


def load_for_method(source: Any, model: Classifier, *, learns: bool = False, limit: int | None = None) -> ImageSet:
    """Files are fitted to the model as they are read. Of pixels in memory it only settles the axes."""
    reading = Reading(takes=_takes(model), learns=learns, limit=limit)
    return _load(source, None if is_in_memory(source) else model, reading, None, None)


def is_in_memory(source: Any) -> bool:
    """Whether the source is pixels already, which methods take exactly as they are."""
    return isinstance(source, ImageSet | ImageResult | Tensor | np.ndarray)


def _load(source: Any, model: ModelSource | None, reading: Reading, labels: Any, metadata: Any) -> ImageSet:
    reading = replace(reading, limit=_Limit(limit=reading.limit).limit)
    classifier = None if model is None else load_model(model)
    if classifier is not None:
        reading = replace(reading, spec=classifier.spec, takes=_takes(classifier), classes=classifier.classes)
    labels, table = _labels_or_table(labels, reading.limit)
    if isinstance(source, list | tuple) and labels is not None:
        # Labels join their files before decoding, so that each page of a file gets its label.
        if len(labels) != len(source):
            raise InputError(f"There are {len(labels)} labels for {len(source)} images.")
        source, labels = list(zip(source, labels, strict=True)), None
    images = _read(source, replace(reading, table=table, has_labels=labels is not None))
    if labels is not None:
        rows = rows_in(labels, images, "labels")
        images = with_labels(images, [labels[row] for row in rows] if isinstance(labels, list) else labels[rows])
    if metadata is not None:
        images = with_metadata(images, metadata)
    return images if classifier is None else match_classes(images, classifier)


def _takes(model: Classifier) -> InputSpec:
    """A model that does not state its channels shows them in its first kernel."""
    return replace(model.spec, channels=model.spec.channels or first_kernel_channels(model.network))


def _labels_or_table(labels: Any, limit: int | None) -> tuple[Any, Path | None]:
    if isinstance(labels, str | os.PathLike):
        path = Path(labels).expanduser()
        if path.suffix.lower() == ".npy":
            with opened_numpy(path) as array:
                return np.array(array, ndmin=1), None
        is_table = re.fullmatch(r"\.[A-Za-z]{3,7}", path.suffix)
        return (None, path) if is_table or not isinstance(labels, str) else ([labels], None)
    labels = labels.to_numpy() if hasattr(labels, "to_numpy") else labels
    if labels is None or (isinstance(labels, Tensor | np.ndarray) and labels.ndim):
        return labels, None
    if not np.iterable(labels):
        return [labels], None
    return list(labels if hasattr(labels, "__len__") else islice(labels, limit)), None


def _read(source: Any, reading: Reading) -> ImageSet:
    if isinstance(source, str | os.PathLike):
        return _read_path(source, reading)
    are_files = isinstance(source, list | tuple) and all(isinstance(each, str | Path) for each in source)
    if reading.table is not None and not (are_files and source):
        raise InputError(_TABLE_NEEDS_FILES)
    if isinstance(source, Mapping):
        return read_arrays(source, reading, "the dictionary")
    if reading.split not in (None, NONE):
        raise InputError("split= applies to bundled sets, folders and .npz files only.")
    if isinstance(source, ImageResult):
        if source.images.shape[1] == 0:
            raise InputError("This result holds numbers only, and no images.")
        source = ImageSet(
            images=source.images,
            names=source.names,
            labels=source.labels,
            classes=source.classes if source.classes != [str(each) for each in range(len(source.classes))] else None,
            labels_predicted=not source.labelled,
            source=source.data_source or "a result",
            origin=source.origin,
        )
    if as_lazy(source) is not None:
        source = ImageSet(images=source, names=[str(row) for row in range(len(source))])
    if isinstance(source, ImageSet):
        if len(source) == 0:
            raise InputError("There are no images.")
        found = source[: reading.limit]
        return replace(found, images=fit_lazily(found.images, reading.spec), rows=None, source_count=len(source))
    if isinstance(source, Tensor | np.ndarray):
        return read_array(source, reading)
    if isinstance(source, Image.Image):
        source = [source]
    if not isinstance(source, Dataset) and (not hasattr(source, "__iter__") or isinstance(source, bytes)):
        raise InputError(f"Cannot read images from {a_kind(source)}.")
    with global_state_kept():
        found = read_items(source, reading)
    return replace(found, source="a list of files") if are_files else found


def bundled_folder(name: str) -> Path:
    return ASSETS / "images" / name


def _read_path(source: str | os.PathLike[str], reading: Reading) -> ImageSet:
    path = Path(source).expanduser()
    if source in BUNDLED_SETS and not path.is_dir():
        path = bundled_folder(str(source))
    if path == bundled_folder("photos") and reading.spec.size is None:
        reading = replace(reading, spec=replace(_PHOTO_SPEC, channels=reading.spec.channels))
    if str(source) and path.is_dir():
        return replace(read_folder(path, reading), source=path.resolve().name)
    if isinstance(source, str) and (name := source.lower().replace("-", "")) in PUBLIC_SETS:
        if reading.table is not None:
            raise InputError(_TABLE_NEEDS_FILES)
        split = reading.split or ("train" if reading.learns else None)
        return read_public_set(name, reading.spec, split, reading.limit)
    if not path.is_file():
        known = ", ".join([*BUNDLED_SETS, *PUBLIC_SETS])
        raise InputError(f"{str(source)!r} is not a file, a folder or a known set ({known}).")
    return replace(_read_file(path, reading), source=path.name)


def _read_file(path: Path, reading: Reading) -> ImageSet:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with unpacked(path) as scratch:
            return read_folder(scratch.folder, replace(reading, scratch=scratch), is_zip=True)
    if suffix in LABEL_SUFFIXES:
        return read_folder(path.parent, replace(reading, table=reading.table or path))
    if reading.table is not None and suffix in (".npz", ".npy", ".parquet"):
        raise InputError(_TABLE_NEEDS_FILES)
    if suffix in (".npz", ".npy"):
        return read_numpy_file(path, reading)
    if reading.split not in (None, NONE):
        raise InputError(f"{path} is one file and has no splits. Give its folder.")
    if suffix == ".parquet":
        return read_parquet([path], reading)
    if suffix not in PICTURE_SUFFIXES:
        refuse_known_kind(path, "a file of images that can be read")
    return read_items([path], reading)
