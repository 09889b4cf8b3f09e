"""What the page may load, by name. It never takes a path: names come from the browser."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path, PurePath

from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier, InputSpec
from explorer.core.device import choose_device
from explorer.core.draws import global_state_kept
from explorer.core.errors import InputError
from explorer.core.result import Result
from explorer.data.image_set import ImageSet
from explorer.data.limits import limited_to
from explorer.data.load import BUNDLED_SETS, load_for_fitting, load_images
from explorer.data.readers import Entry, read_entries
from explorer.models.load import bundled_defences, bundled_models, load_model
from explorer.results import load_result
from explorer.smoothing.logs import read_log
from explorer.smoothing.result import CertificationResult

DEFAULT_MODEL, DEFAULT_IMAGES = "cifar10-standard", "cifar10-sample"
SUGGESTED_TIMM = ("timm/resnet18.a1_in1k", "timm/deit_tiny_patch16_224.fb_in1k")
UPLOAD_BYTES = 50_000_000
UPLOAD_VALUES = 250_000_000
"""Pixel values that an uploaded set may unpack to: 1 GB, or all of CIFAR-10 with room to spare."""
_SHOWN_IMAGES = 100


@lru_cache(maxsize=20)
def open_model(name: str, device: str) -> Classifier:
    """Visitors share the models, which no method changes."""
    if name in (*bundled_models(), *bundled_defences()):
        return load_model(name, device=device)
    from explorer.models.timm_models import load_timm

    with global_state_kept():
        return load_timm(name.removeprefix("timm/"), choose_device(device), pretrained=True)


def open_images(name: str, model: Classifier) -> ImageSet:
    if name not in BUNDLED_SETS:
        raise InputError(f"There is no image set named {name!r}.")
    return load_images(name, model=model, limit=_SHOWN_IMAGES)


def open_uploads(files: Sequence[tuple[str, bytes]], model: Classifier, size: Sequence[int]) -> ImageSet:
    """`size` serves a model that does not state its own."""
    if sum(len(content) for _, content in files) > UPLOAD_BYTES:
        raise InputError(f"An upload can be at most {UPLOAD_BYTES // 10**6} MB.")
    spec: InputSpec = replace(model.spec, size=model.spec.size or size)
    return read_entries((Entry(PurePath(name).name, content) for name, content in files), spec, _SHOWN_IMAGES)


@contextmanager
def _as_file(content: bytes, suffix: str = "") -> Iterator[Path]:
    if len(content) > UPLOAD_BYTES:
        raise InputError(f"An upload can be at most {UPLOAD_BYTES // 10**6} MB.")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / f"upload{suffix}"
        path.write_bytes(content)
        yield path


def open_uploaded_set(name: str, content: bytes) -> ImageSet:
    """A labelled set to train on."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in (".npz", ".parquet"):
        raise InputError("A set is one .npz or Parquet file.")
    with _as_file(content, suffix) as path, limited_to(UPLOAD_VALUES):
        try:
            return load_for_fitting(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), PurePath(name).name)) from error


def open_uploaded_log(name: str, content: bytes) -> CertificationResult:
    with _as_file(content) as path:
        return read_log(path, PurePath(name).name)


def images_for(model_name: str) -> str:
    """The bundled set that suits a bundled or timm model."""
    return {"cifar10": DEFAULT_IMAGES, "mnist": "mnist-sample"}.get(model_name.partition("-")[0], "photos")


def images_like(spec: InputSpec) -> str:
    """The bundled set nearest to what the user's model takes."""
    if spec.channels == 1:
        return "mnist-sample"
    return "photos" if spec.size is not None and max(spec.size) > 64 else DEFAULT_IMAGES


@cache
def recorded(name: str) -> Result:
    return load_result(ASSETS / "recorded" / f"{name}.safetensors")


def recorded_like(prefix: str) -> list[Result]:
    return [recorded(each.stem) for each in sorted((ASSETS / "recorded").glob(f"{prefix}*"))]


def recorded_evaluation(model_name: str, norm: str) -> Result | None:
    name = f"evaluate-{model_name}-{norm}"
    return recorded(name) if name in (each.stem for each in (ASSETS / "recorded").iterdir()) else None
