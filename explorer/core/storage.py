"""The file format of models and results: one safetensors file with a JSON description in its header."""

import json
import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.lazy import as_lazy, blocks, is_large
from explorer.core.pixel_file import PixelFile

FORMAT_VERSION = 2
"""It adds packed rows. A file that has none is written as format 1."""
_HEADER_KEY, _SPANS = "robustness-explorer", "/spans"

PathLike = str | os.PathLike[str]


_version = cache(version)


def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in ("robustness-explorer", "torch", "timm", "numpy")}


def write_stored(path: PathLike, kind: str, description: dict[str, Any], tensors: dict[str, Tensor]) -> Path:
    """A few megabytes at a time, where safetensors' own writer needs all tensors in memory.

    A checkpoint, which has slots, names the pixel files that lie beside it. Any other file takes in their rows.
    """
    entries: dict[str, tuple[torch.dtype, list[int], Iterable[Any]]] = {}
    packed: dict[str, Any] = {}
    for name, tensor in tensors.items():
        if (lazy := as_lazy(tensor)) is not None and isinstance(file := lazy.source, PixelFile):
            rows, packed[name] = lazy.rows.tolist(), {"shape": file.shape}
            spans = torch.tensor([file.spans[row] for row in rows], dtype=torch.long).view(-1, 2)
            if "slots" in description and file.path is not None:
                file.sync()
                packed[name]["file"] = file.path.name
            else:
                spans[:, 0] = spans[:, 1].cumsum(0) - spans[:, 1]
                entries[name] = torch.uint8, [int(spans[:, 1].sum())], map(file.raw, rows)
            name, tensor = name + _SPANS, spans
        entries[name] = tensor.dtype, list(tensor.shape), _bytes_of(tensor)
    about = {"format": FORMAT_VERSION, "packed": packed} if packed else {"format": 1}
    header: dict[str, Any] = {"__metadata__": {_HEADER_KEY: json.dumps({**about, "kind": kind, **description})}}
    # The widest types first, so that each tensor is aligned.
    order, end = sorted(entries, key=lambda name: -entries[name][0].itemsize), 0
    for name in order:
        dtype, shape, _ = entries[name]
        offsets = [end, end := end + dtype.itemsize * math.prod(shape)]
        header[name] = {"dtype": _dtype_name(dtype), "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return write_atomically(path, chain([len(text).to_bytes(8, "little"), text], *(entries[name][2] for name in order)))


def _bytes_of(tensor: Tensor) -> Iterator[Any]:
    for block in blocks(tensor if tensor.ndim else tensor[None]) if tensor.numel() else ():
        yield block.detach().cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()


@cache
def _dtype_name(dtype: torch.dtype) -> str:
    written = safetensors.torch.save({"empty": torch.empty(0, dtype=dtype, device="cpu")})
    return json.loads(written[8:])["empty"]["dtype"]


def write_atomically(path: PathLike, content: bytes | Iterable[Any]) -> Path:
    """Whatever goes wrong, a file already at `path` stays whole. The content may come in pieces."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    pieces: Iterable[Any] = [content] if isinstance(content, bytes) else content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror}.") from error
    return path


def is_safetensors(path: Path) -> bool:
    """They start with the length of their JSON header, in 8 bytes."""
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def read_stored(path: PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The description and tensors of a safetensors file. Other programs' files have an empty description.

    A result's large pixels are read when they are asked for.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="pt", backend="pread") as file:
            description = json.loads((file.metadata() or {}).get(_HEADER_KEY, "{}"))
            if description.get("format", FORMAT_VERSION) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer robustness-explorer. Upgrade to open it.")
            lazy = _pixel_files(path, description, file) if {"fields", "slots"} & description.keys() else {}
            names = [name for name in file.keys() if name.removesuffix(_SPANS) not in lazy]  # noqa: SIM118
            tensors = {name: file.get_tensor(name) for name in names}
    except InputError:
        raise
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a safetensors file, or it is cut off ({error}).") from error
    return description, tensors | {name: each.first(len(each.spans)) for name, each in lazy.items()}


def _pixel_files(path: Path, description: dict[str, Any], opened: Any) -> dict[str, PixelFile]:
    with path.open("rb") as file:
        header = json.loads(file.read(length := int.from_bytes(file.read(8), "little")))
    found = {}
    for name, about in description.pop("packed", {}).items():
        spans, shape, beside = opened.get_tensor(name + _SPANS), tuple(about["shape"]), None
        if not torch.isin(spans[:, 1], torch.tensor([1, 4]) * math.prod(shape)).all() or (spans < 0).any():
            raise ValueError(f"the rows of {name} are of no possible size")
        if "file" not in about:
            spans[:, 0] += 8 + length + header[name]["data_offsets"][0]
        elif not (beside := path.with_name(about["file"])).is_file():
            raise InputError(f"{path} keeps its pixels in {beside.name}. Put that beside it, or delete this.")
        found[name] = PixelFile((beside or path).open("rb"), shape, spans.tolist(), beside)
    for name, entry in header.items():
        if entry.get("dtype") == "F32" and len(shape := entry["shape"]) > 2 and is_large(shape) and "." not in name:
            start, size = 8 + length + entry["data_offsets"][0], 4 * math.prod(shape[1:])
            rows = [[start + row * size, size] for row in range(shape[0])]
            found[name] = PixelFile(path.open("rb"), tuple(shape[1:]), rows)
    return found


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """A file has one flat dictionary of tensors, so a dictionary within it is told by the start of its names."""
    return {prefix + name: each for name, each in named.items()}


def under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): each for name, each in named.items() if name.startswith(prefix)}
