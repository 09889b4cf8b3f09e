"""Opening what visitors upload: within limits, and never as code."""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from explorer.app.call import Upload
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.data.image_set import ImageSet
from explorer.data.limits import Limits, check_zip, limited_to
from explorer.data.load import load_for_fitting, load_images
from explorer.data.suffixes import LABEL_SUFFIXES, PICTURE_SUFFIXES, SET_SUFFIXES
from explorer.models.load import load_model
from explorer.results import load_result
from explorer.smoothing.result import CertificationResult

UPLOAD_BYTES = 500_000_000
LIMITS = Limits(
    values=250_000_000, archive_bytes=10**9, archive_files=100_000, advice="That is the limit for the page."
)
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *SET_SUFFIXES, *LABEL_SUFFIXES)
_LARGEST_SIDE = 2048


def is_table(file: Upload) -> bool:
    return file.name.lower().endswith(LABEL_SUFFIXES)


def open_images(files: Sequence[Upload], model: Classifier) -> ImageSet:
    """Pictures or one set, perhaps with a table of labels."""
    with _on_disk(files) as paths:
        tables = [each for each in paths if each.suffix.lower() in LABEL_SUFFIXES]
        others = [each for each in paths if each not in tables]
        is_set = any(each.suffix.lower() in SET_SUFFIXES for each in others)
        if len(tables) == 1 and not others:
            raise InputError("That is a table of labels. Now upload the pictures that it names.")
        if len(tables) > 1 or not others or (is_set and len(others) > 1):
            raise InputError("Choose pictures, or one zip, NumPy or Parquet file, with at most one table of labels.")
        return load_images(others[0] if is_set else others, labels=next(iter(tables), None), model=model)


def open_training_set(file: Upload) -> ImageSet:
    with _on_disk([file]) as (path,):
        if path.suffix.lower() not in SET_SUFFIXES:
            raise InputError("A set is one zip, NumPy or Parquet file.")
        return load_for_fitting(path)


def open_curve(file: Upload) -> CertificationResult:
    """A published log, or a saved result."""
    with _on_disk([file]) as (path,), _WeightBudget(file):
        if not isinstance(result := load_result(path), CertificationResult):
            raise InputError(f"{path} holds a saved {result.kind} result, which has no certified curve.")
        return result


def open_model(file: Upload, architecture: Classifier | str | None, device: str | None) -> Classifier:
    """A saved model, or weights for an architecture: a model, or a name that `catalog.check_name` has passed."""
    with _on_disk([file]) as (path,), _WeightBudget(file):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            check_zip(path, archive)
        try:
            model = (
                load_model(path, device=device)
                if architecture is None
                else load_model(architecture, weights=path, device=device)
            )
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged: its description lacks or garbles {error}.") from error
    # Of a file with several sets of weights, the name says which were taken.
    added = model.name.removeprefix(getattr(architecture, "name", ""))
    taken = re.search(r" \((EMA |raw )?weights from [^(]*\)$", added)
    return checked_size(model.but(name=path.name + (taken[0] if taken else "")))


def checked_size(model: Classifier) -> Classifier:
    if max(model.spec.size or [0]) > _LARGEST_SIDE * model.spec.crop_fraction:
        raise InputError(f"On the page, a model's images can be at most {_LARGEST_SIDE} pixels a side.")
    return model


@contextmanager
def _on_disk(files: Sequence[Upload]) -> Iterator[list[Path]]:
    """The files under their own names, in a folder that no message mentions."""
    if sum(len(each.content) for each in files) > UPLOAD_BYTES:
        raise InputError(f"An upload can be at most {UPLOAD_BYTES // 10**6} MB.")
    with tempfile.TemporaryDirectory() as scratch, limited_to(LIMITS):
        # Each in a folder of its own, as two may share a name.
        paths = [Path(scratch, str(place), _plain(each.name)) for place, each in enumerate(files)]
        try:
            for path, each in zip(paths, files, strict=True):
                path.parent.mkdir()
                path.write_bytes(each.content)
        except OSError as error:
            raise InputError(f"The server could not store the upload: {error.strerror}.") from error
        try:
            yield paths
        except InputError as error:
            message = str(error)
            for path in paths:
                message = message.replace(str(path), path.name)
            raise InputError(message) from error


def _plain(name: str) -> str:
    """The last part of a path, whichever slash it uses."""
    return PureWindowsPath(name.replace("\0", "").replace(":", "_")).name.strip(". ") or "upload"


class _WeightBudget(TorchFunctionMode):
    """A small file can describe a huge network. This refuses, in its own thread, to make one far larger."""

    def __init__(self, file: Upload) -> None:
        super().__init__()
        self.left = 4 * len(file.content) + 50_000_000

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full):
            self.left -= function(*args, **kwargs | {"device": "meta"}).numel()
            if self.left < 0:
                raise InputError("The architecture is far larger than the weights in the file.")
        return function(*args, **kwargs)
