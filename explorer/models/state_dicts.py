"""Reading other programs' checkpoints, without ever running their code."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.models.file_kinds import CHECKPOINT, kind_of, refuse_known_kind

StateDicts = dict[str, dict[str, Tensor]]
"""By their place in the file, such as "state_dict" or "ema.module". The top level is ""."""

# What training scripts keep beside the weights. None of it is needed, so none of it is built.
_PASSED_OVER = (
    "argparse.Namespace",
    "types.SimpleNamespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    *(f"{module}.{name}" for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")),
)
# torch keeps one allow-list for the whole process.
_ALLOWING = Lock()
_DEEPEST = 3


class _Unread:
    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def read_state_dicts(path: Path) -> StateDicts:
    if kind_of(path) != CHECKPOINT:
        refuse_known_kind(path, "a PyTorch checkpoint")
    try:
        with _ALLOWING, torch.serialization.safe_globals(_stand_ins()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise InputError(
            f"{path} holds more than tensors{f' ({named[1]})' if named else ''}, such as a whole pickled model, "
            "and opening it could run code. Save model.state_dict() instead."
        ) from error
    except Exception as error:  # Damaged files fail in many ways inside torch.load.
        raise InputError(f"{path} is not a PyTorch checkpoint, or it is cut off.") from error
    if not (found := _within(content, (), set())):
        raise InputError(f"{path} holds no state dict. Save model.state_dict().")
    return found


def _stand_ins() -> list[Any]:
    """For the names that the user's own program has not allowed already."""
    allowed = torch.serialization.get_safe_globals()
    names = {each[1] if isinstance(each, tuple) else f"{each.__module__}.{each.__qualname__}" for each in allowed}
    return [(_Unread, name) for name in _PASSED_OVER if name not in names]


def _within(content: Any, place: tuple[str, ...], seen: set[int]) -> StateDicts:
    if not isinstance(content, Mapping) or len(place) > _DEEPEST or id(content) in seen:
        return {}
    seen.add(id(content))
    named = {key: each for key, each in content.items() if isinstance(key, str)}
    tensors = {key: each for key, each in named.items() if isinstance(each, Tensor)}
    # Some libraries keep averaged weights as a list. It cannot be loaded, but it is to be mentioned.
    has_list = any(isinstance(each, list) and each and isinstance(each[0], Tensor) for each in named.values())
    found = {".".join(place): tensors} if tensors or has_list else {}
    for key, each in named.items():
        found |= _within(each, (*place, key), seen)
    return found
