"""`load_images`: every kind of image source, as an `ImageSet`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from explorer.core.assets import ASSETS
from explorer.core.classifier import InputSpec
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError
from explorer.core.options import Settings, option
from explorer.core.result import ImageResult
from explorer.core.storage import PathLike
from explorer.data import readers
from explorer.data.archives import unpacked
from explorer.data.image_set import ImageSet
from explorer.data.label_table import is_label_table
from explorer.data.labels import match_classes, with_labels
from explorer.data.pixels import fit
from explorer.data.public_sets import PUBLIC_SETS, read_public_set
from explorer.models.load import ModelSource, load_model

BUNDLED_SETS = ("cifar10-sample", "photos", "mnist-sample")
ImageSource = ImageSet | ImageResult | Tensor | np.ndarray | Image.Image | Dataset | PathLike | Iterable[Any]
# The photographs differ in shape, so without a model they take ImageNet's usual size.
_PHOTO_SPEC = InputSpec(3, (224, 224))


class _Limit(Settings):
    limit: int | None = option(None, "Read only the first images.", low=1)


def load_images(
    source: ImageSource,
    *,
    labels: Any = None,
    model: ModelSource | None = None,
    split: str | None = None,
    limit: int | None = None,
) -> ImageSet:
    """Images as float NCHW pixels in [0, 1], with their labels and names.

    Args:
        source: A bundled set; "cifar10", "cifar100", "mnist", "svhn" or "stl10", which are downloaded; a folder,
            a zip, a picture, a table of labels beside its pictures, a Parquet or .npz file; a list of files or
            images, a torch Dataset, a tensor or array; or a result that holds images.
        labels: Class indices or names, one for each image, or the path of a CSV table with the columns file and
            label. They replace the source's own.
        model: Fit the size, channels and class indices to this model.
        split: "train" or "test", for a source that has splits. The default is the test split.
        limit: Read only the first images.
    """
    classifier = None if model is None else load_model(model)
    spec = InputSpec() if classifier is None else classifier.spec
    limit = _Limit(limit=limit).limit
    table = None
    if is_label_table(labels):
        table, labels = Path(labels).expanduser(), None
    if isinstance(labels, str | int):
        labels = [labels]
    if isinstance(source, list | tuple) and labels is not None:
        # Labels join their images before decoding, so that a damaged file takes its label with it.
        if len(labels) != len(source):
            raise InputError(f"There are {len(labels)} labels for {len(source)} images.")
        source, labels = list(zip(source, labels, strict=True)), None
    images = _read(source, spec, split, limit) if table is None else _read_listed(source, table, spec, split, limit)
    if labels is not None:
        images = with_labels(images, labels if limit is None else list(islice(labels, limit)))
    return images if classifier is None else match_classes(images, classifier)


def is_in_memory(source: Any) -> bool:
    """Whether the source is pixels already, which methods take exactly as they are."""
    return isinstance(source, ImageSet | ImageResult | Tensor | np.ndarray)


def _read(source: Any, spec: InputSpec, split: str | None, limit: int | None) -> ImageSet:
    if isinstance(source, str | os.PathLike):
        return _read_path(source, spec, split, limit)
    if split is not None:
        raise InputError("split= applies to bundled sets, folders and .npz files only.")
    if isinstance(source, ImageResult):
        if source.images.shape[1] == 0:
            raise InputError("This result was saved without its images.")
        source = ImageSet(
            images=source.images,
            names=source.names,
            labels=source.labels,
            classes=source.classes if source.classes[0] != "0" else None,
            labels_predicted=not source.labelled,
            origin=source.origin,
        )
    if isinstance(source, ImageSet):
        if len(source) == 0:
            raise InputError("There are no images.")
        source = source[:limit]
        return replace(source, images=fit(source.images, spec))
    if isinstance(source, Tensor | np.ndarray):
        return readers.read_array(source, spec, limit)
    if isinstance(source, Image.Image):
        source = [source]
    if not isinstance(source, Dataset) and (not hasattr(source, "__iter__") or isinstance(source, bytes | dict)):
        raise InputError(f"Cannot read images from a {type(source).__name__}.")
    with global_state_kept():
        images = readers.read_entries(readers.item_entries(source), spec, limit)
    # A DataLoader or a Subset has its class names further in.
    while not hasattr(source, "classes") and hasattr(source, "dataset"):
        source = source.dataset
    classes = getattr(source, "classes", None)
    if classes is None or images.labels is None or images.classes is not None:
        return images
    # torchvision's ImageFolder numbers its classes by sorting their folders.
    names = [each if isinstance(each, str) else each[0] for each in classes]
    if hasattr(source, "find_classes"):
        return with_labels(images, [names[label] for label in images.labels.tolist()])
    return replace(images, classes=names)


def _read_listed(source: Any, table: Path, spec: InputSpec, split: str | None, limit: int | None) -> ImageSet:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir() or path.suffix.lower() == ".zip":
            return _read_path(path, spec, split, limit, table)
        source = [path]
    if not isinstance(source, list | tuple) or not all(isinstance(each, str | Path) for each in source):
        raise InputError("A table of labels names files, so it goes with a folder, a zip or a list of pictures.")
    return readers.read_listed(list(readers.item_entries(source)), table, spec, limit)


def _read_path(
    source: str | os.PathLike[str], spec: InputSpec, split: str | None, limit: int | None, table: Path | None = None
) -> ImageSet:
    if source == "photos" and spec.size is None:
        spec = replace(_PHOTO_SPEC, channels=spec.channels)
    path = ASSETS / "images" / source if source in BUNDLED_SETS else Path(source).expanduser()
    if str(source) and path.is_dir():
        return readers.read_folder(path, spec, split, limit, table)
    if isinstance(source, str) and (name := source.lower().replace("-", "")) in PUBLIC_SETS:
        return read_public_set(name, spec, split, limit)
    if not path.is_file():
        known = ", ".join([*BUNDLED_SETS, *PUBLIC_SETS])
        raise InputError(f"{str(source)!r} is not a file, a folder or a known set ({known}).")
    if path.suffix.lower() == ".zip":
        with unpacked(path) as folder:
            return readers.read_folder(folder, spec, split, limit, table)
    if is_label_table(str(path)):
        return readers.read_folder(path.parent, spec, split, limit, path)
    if path.suffix.lower() == ".npz":
        return readers.read_npz(path, spec, split, limit)
    if split is not None:
        raise readers.NoSuchSplit(f"{path} is one file and has no splits. Give its folder.")
    if path.suffix.lower() == ".parquet":
        return readers.read_parquet([path], spec, limit)
    return readers.read_entries([readers.Entry(path.name, path)], spec)


def load_for_fitting(
    source: Any, model: ModelSource | None = None, limit: int | None = None, labels: Any = None
) -> ImageSet:
    """Images to learn from. Of a source with splits that is the train split, never the test split."""
    if isinstance(source, str | os.PathLike):
        try:
            return load_images(source, labels=labels, model=model, split="train", limit=limit)
        except readers.NoSuchSplit:
            pass
    return load_images(source, labels=labels, model=model, limit=limit)
