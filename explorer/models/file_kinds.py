"""Telling what a file is by its content, so that a refusal can give its real name and the remedy."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from explorer.core.errors import InputError


class FileKind(NamedTuple):
    name: str
    remedy: str


TORCHSCRIPT = FileKind("a TorchScript model", "load_model opens it.")
EXPORTED = FileKind("a model from torch.export", "load_model opens it.")
CHECKPOINT = FileKind("a PyTorch checkpoint", "load_model opens it, as weights=.")
_ARRAYS = FileKind("a NumPy file", "load_images reads .npy and .npz files; weights must be a PyTorch state dict.")
_ONNX = FileKind(
    "an ONNX model",
    "ONNX gives no gradients. Give the PyTorch model that it was exported from, or convert it, as onnx2torch does.",
)
_ZIP = FileKind("a zip archive", "load_images reads a .zip of pictures. For anything else, unpack it first.")
_BY_MEMBER = {
    r"[^/]+/constants\.pkl": TORCHSCRIPT,
    r"[^/]+/archive_format|serialized_exported_program\.json": EXPORTED,
    r"[^/]+/data\.pkl": CHECKPOINT,
    r"[^/]+\.npy": _ARRAYS,
    r"model\.weights\.h5": FileKind("a Keras model", "Only PyTorch models can be opened."),
}
_BY_START = {
    # First, as the length that it starts with can be any bytes.
    rb".{4}\x00{4}\{": FileKind(
        "a safetensors file, such as a saved result or model",
        "Open a result with load_result(path), and pass that as the images. load_model opens a model.",
    ),
    rb"version https://git-lfs|\s*<": FileKind("a web page or a Git LFS pointer", "Download the file itself."),
    rb"\x93NUMPY": _ARRAYS,
    rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc": CHECKPOINT,
    rb"\x80[\x02-\x05].*(batch_label|label_names|fine_labels|filenames)": FileKind(
        "one of CIFAR's own pickles",
        "Opening a pickle could run code. Give the name cifar10 or cifar100, or torchvision's CIFAR10(root) Dataset.",
    ),
    rb"\x80[\x02-\x05]": FileKind(
        "a Python pickle",
        "Opening it could run code. Save images with numpy.savez, and weights with torch.save(model.state_dict()). "
        "For CIFAR's own batches, give the name cifar10 or cifar100.",
    ),
    rb"\x1f\x8b": FileKind("a gzip archive, such as .tar.gz", "Unpack it, and give what is inside."),
    rb".{257}ustar|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!": FileKind(
        "a tar, 7z or RAR archive", "Unpack it, and give what is inside."
    ),
    rb"\x89HDF": FileKind("an HDF5 file", "Read its images with h5py and pass the array. Models must be PyTorch's."),
    # A protocol buffer that starts with ONNX's version, and then its producer or its graph.
    rb"\x08[\x01-\x20][\x12\x3a]": _ONNX,
}


def kind_of(path: Path) -> FileKind | None:
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"PK"):
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            found = (kind for member, kind in _BY_MEMBER.items() if any(re.fullmatch(member, each) for each in names))
            return next(found, _ZIP)
    by_name = _ONNX if path.suffix.lower() == ".onnx" else None
    return next((kind for pattern, kind in _BY_START.items() if re.match(pattern, start, re.DOTALL)), by_name)


def refuse_known_kind(path: Path, wanted: str) -> None:
    if kind := kind_of(path):
        raise InputError(f"{path} is {kind.name}, not {wanted}. {kind.remedy}")
