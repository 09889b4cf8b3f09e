"""One file that keeps a run's finished work, so that the same run, started again, goes on from it.

Each resumable part of the run has a *slot* in the file, named by a fingerprint of all that decides that part.
The file is also the run's result so far, which `load_result` opens.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.fingerprint import fingerprint, for_resuming, unseen_in
from explorer.core.lazy import as_lazy, digest
from explorer.core.progress import Progress
from explorer.core.result import SLOT_TENSOR, Result, as_part
from explorer.core.storage import PathLike, is_safetensors, library_versions, read_stored, write_stored

State = dict[str, Any]
"""CPU tensors and plain JSON values, which must not change once they are kept."""

RESUMED = "Resumed: what an earlier start of this same run had finished was taken from its checkpoint."
# The whole file is written each time, so a large one is written less often.
_LEAST_SECONDS, _WORK_FOR_EACH_WRITE = 1.0, 10

CURRENT: ContextVar["Checkpoint | None"] = ContextVar("checkpoint", default=None)


class Slot:
    """A place in the current run's checkpoint. If the run has none, it holds nothing and calls nothing."""

    def __init__(self, identity: Callable[[], tuple[Any, ...]]) -> None:
        """`identity` gives the model's identity, and then all else that decides the work."""
        self._checkpoint = CURRENT.get()
        self._name, self.earlier = ("", {}) if self._checkpoint is None else self._checkpoint.claim(*identity())

    def pixel_path(self, column: str) -> Path | None:
        """Where large pixels go, so that they are not written again with each change to the checkpoint."""
        file = self._checkpoint.file if self._checkpoint is not None and self._name else None
        return file and file.with_name(f"{file.name}.{self._name}.{column}.pixels")

    def keep(self, state: Callable[[], State]) -> None:
        if self._checkpoint is not None and self._name:
            self._checkpoint.slots[self._name], self._checkpoint.is_stale = state(), True


class Checkpoint:
    """A folder stands for a file in it that is named after the run."""

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path).strip():
            raise InputError(f"checkpoint must be the path of a file or a folder, not {path!r}.")
        self.file = Path(path).expanduser()
        self._is_folder = self.file.is_dir() or os.fspath(path).endswith(("/", os.sep))
        self.slots: dict[str, State] = {}
        self.is_stale = self._is_open = False
        self._claims, self._next_write = 0, 0.0
        self._notes: list[str] = []
        self._so_far: Callable[[], Any] | None = None

    def claim(self, model_identity: str, *others: Any) -> tuple[str, State]:
        """The name of the next slot, and what it held. Work that can never be resumed gets none, and no file."""
        parts = for_resuming(model_identity), for_resuming(fingerprint(others).identity)
        name = hashlib.sha256(repr((self._claims, parts, library_versions())).encode()).hexdigest()[:16]
        self._claims += 1
        if any(map(unseen_in, parts)):
            return "", {}
        if not self._is_open:
            self._open(name)
            self._is_open = True
        if name in self.slots and RESUMED not in self._notes:
            self._notes.append(RESUMED)
        return name, self.slots.get(name, {})

    def _open(self, run: str) -> None:
        """A run goes by its first slot's name. Another run's file moves aside, and comes back for that run."""
        if self._is_folder:
            self.file /= f"{run}.safetensors"
        try:
            self.slots = _read_slots(self.file)
            if run not in self.slots and _holds_anything(self.file):
                aside = self.file.rename(self._aside(next(iter(self.slots), str(self.file.stat().st_mtime_ns))))
                held = "another run" if self.slots else "a saved result"
                self._notes.append(f"The checkpoint held {held}, which is kept as {aside.name}.")
            if run not in self.slots and self._aside(run).exists():
                self._aside(run).replace(self.file)
        except OSError as error:
            raise InputError(f"Could not use {self.file} as a checkpoint: {error.strerror}.") from error
        self.slots = self.slots if run in self.slots else _read_slots(self.file)

    def _aside(self, run: str) -> Path:
        return self.file.with_stem(f"{self.file.stem}.{run}")

    def watch(self, progress: Progress) -> Progress:
        self._so_far = so_far = progress.so_far
        if time.monotonic() >= self._next_write:
            self.write_if_stale()
        return progress if so_far is None else replace(progress, so_far=lambda: self.explained(so_far()))

    def explained(self, result: Any) -> Any:
        """The result, saying what became of earlier work."""
        if isinstance(result, Result):
            result.warnings = [*result.warnings, *self._notes]
        return result

    def write_if_stale(self) -> None:
        if self.is_stale:
            self.write(self._so_far and as_part(self._so_far()))

    def write(self, result: Any) -> None:
        if not self._is_open:
            return
        started, self.is_stale = time.monotonic(), False
        kind, description, tensors = result.stored() if isinstance(result, Result) else ("checkpoint", {}, {})
        # A slot mostly holds the result's own tensors, which are written once.
        names = {_memory_of(each): name for name, each in tensors.items()}
        description["slots"] = {}
        for slot, state in self.slots.items():
            entry = description["slots"][slot] = {"plain": State(), "tensors": State()}
            for key, value in state.items():
                if isinstance(value, Tensor):
                    name = entry["tensors"][key] = names.setdefault(_memory_of(value), f"{SLOT_TENSOR}{len(tensors)}")
                    tensors[name] = value
                else:
                    entry["plain"][key] = value
        write_stored(self.file, kind, description, tensors)
        self._next_write = (now := time.monotonic()) + max(_LEAST_SECONDS, _WORK_FOR_EACH_WRITE * (now - started))


def delete_checkpoint(path: PathLike) -> None:
    """With the files that hold its large pixels."""
    if (file := Path(path).expanduser()).is_file():
        beside = [each for slot in _read_slots(file) for each in file.parent.glob(f"*.{slot}.*.pixels")]
        for each in (file, *(each for each in beside if each.name.startswith(f"{file.name}."))):
            each.unlink(missing_ok=True)


def _memory_of(tensor: Tensor) -> object:
    if (lazy := as_lazy(tensor)) is not None:
        return id(lazy.source), digest(lazy.rows)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _holds_anything(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _read_slots(file: Path) -> dict[str, State]:
    if not _holds_anything(file):
        return {}
    description, tensors = read_stored(file) if is_safetensors(file) else ({}, {})
    if not {"slots", "fields"} & description.keys():
        raise InputError(f"{file} is not a checkpoint or a saved result, and is left as it is. Name another file.")
    return {
        slot: entry["plain"] | {key: tensors[name] for key, name in entry["tensors"].items()}
        for slot, entry in description.get("slots", {}).items()
    }
