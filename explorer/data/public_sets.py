"""Well-known sets by name, which torchvision downloads once into the user's cache."""

import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from threading import Lock, Thread
from typing import Any, NamedTuple

import numpy as np

from explorer.core.assets import cache_folder
from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run
from explorer.data.arrays import read_array
from explorer.data.image_set import ImageSet
from explorer.data.labels import with_labels
from explorer.data.reading import Reading
from explorer.data.splits import choose_split


class PublicSet(NamedTuple):
    kind: str
    """torchvision's class."""
    megabytes: int
    """About what the test split's download takes, for the progress bar."""
    layout: str


PUBLIC_SETS = {
    "cifar10": PublicSet("CIFAR10", 170, "NHWC"),
    "cifar100": PublicSet("CIFAR100", 169, "NHWC"),
    "mnist": PublicSet("MNIST", 66, "NHW"),
    "svhn": PublicSet("SVHN", 64, "NCHW"),
    "stl10": PublicSet("STL10", 2640, "NCHW"),
}
_DIGITS = [str(each) for each in range(10)]
_DOWNLOADING = {name: Lock() for name in PUBLIC_SETS}


def read_public_set(name: str, spec: InputSpec, split: str | None, limit: int | None) -> ImageSet:
    reading = Reading(spec, split=split, limit=limit, layout=PUBLIC_SETS[name].layout)
    split = choose_split(("test", "train"), reading, name)
    dataset = _open(name, split)
    labels = np.asarray(dataset.targets if hasattr(dataset, "targets") else dataset.labels, dtype=np.int64)
    found = read_array(dataset.data, reading)
    classes = _DIGITS if name in ("mnist", "svhn") else list(dataset.classes)
    return replace(with_labels(found, labels[:limit]), classes=classes, source=name, split=split)


def download(name: str) -> Run[None]:
    """Fetch the test split, yielding about how much of it is on the disk."""
    outcome: Future[Any] = Future()

    def fetch() -> None:
        try:
            outcome.set_result(_open(name, "test"))
        except Exception as error:
            outcome.set_exception(error)

    # torchvision reports to a terminal alone, so the folder is watched. A daemon does not hold up an exit.
    Thread(target=fetch, daemon=True).start()
    while not outcome.done():
        time.sleep(0.1)
        with suppress(FileNotFoundError):
            on_disk = sum(each.stat().st_size for each in _folder(name).rglob("*"))
            yield Progress(min(0.99, on_disk / (10**6 * PUBLIC_SETS[name].megabytes)))
    outcome.result()


def _folder(name: str) -> Path:
    return cache_folder() / "sets" / name


@lru_cache(maxsize=1)
def _dataset(name: str, split: str, folder: Path) -> Any:
    """Kept, as torchvision checks every file's hash each time."""
    from torchvision import datasets

    part = {"split": split} if name in ("svhn", "stl10") else {"train": split == "train"}
    return getattr(datasets, PUBLIC_SETS[name].kind)(folder, download=True, **part)


def _open(name: str, split: str) -> Any:
    try:
        with _DOWNLOADING[name]:
            return _dataset(name, split, _folder(name))
    except (OSError, RuntimeError, EOFError, HTTPException) as error:
        raise InputError(
            f"Could not download {name}, which needs a network the first time ({' '.join(str(error).split())[:200]}). "
            "cifar10-sample and mnist-sample need none."
        ) from error
