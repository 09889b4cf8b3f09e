"""The file format of models and results: one safetensors file with a JSON description in its header."""

import json
import os
import uuid
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from explorer.core.errors import InputError

FORMAT_VERSION = 1
_HEADER_KEY = "robustness-explorer"

PathLike = str | os.PathLike[str]


_version = cache(version)


def library_versions() -> dict[str, str]:
    return {name: _version(name) for name in ("robustness-explorer", "torch", "timm", "numpy")}


def write_stored(path: PathLike, kind: str, description: dict[str, Any], tensors: dict[str, Tensor]) -> Path:
    header = json.dumps({"format": FORMAT_VERSION, "kind": kind, **description})
    # safetensors refuses tensors that share memory, as tied weights do.
    separate = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    return write_atomically(path, safetensors.torch.save(separate, metadata={_HEADER_KEY: header}))


def write_atomically(path: PathLike, content: bytes) -> Path:
    """Whatever goes wrong, a file already at `path` stays whole."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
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
    """The description and tensors of a safetensors file. Other programs' files have an empty description."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="pt") as file:
            description = json.loads((file.metadata() or {}).get(_HEADER_KEY, "{}"))
            # Copies, so that the file is not held open and can be replaced.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, ValueError) as error:
        raise InputError(f"{path} is not a safetensors file, or it is cut off ({error}).") from error
    if description.get("format", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer robustness-explorer. Upgrade to open it.")
    return description, tensors


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """A file has one flat dictionary of tensors, so a dictionary within it is told by the start of its names."""
    return {prefix + name: each for name, each in named.items()}


def under(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): each for name, each in named.items() if name.startswith(prefix)}
