"""A folder that keeps a run's finished pieces, so that the same run, started again, passes over them."""

import hashlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.storage import PathLike, library_versions, read_stored, write_stored

R = TypeVar("R")

RESUMED = "Resumed: what an earlier start of this same run had finished was taken from its checkpoint."

_CURRENT: ContextVar["Journal | None"] = ContextVar("journal", default=None)


class Journal:
    """`purpose` must hold whatever decides the run, apart from what each piece is named by."""

    def __init__(self, folder: PathLike, purpose: object) -> None:
        self.folder, self._purpose = Path(folder).expanduser(), repr((purpose, library_versions()))
        self._paths: list[Path] = []
        self.was_interrupted = self.has_resumed = False

    def next_path(self, identity: object) -> Path:
        """A piece is named by its place in the run too, so two that look alike are never confused."""
        name = hashlib.sha256(repr((self._purpose, len(self._paths), identity)).encode()).hexdigest()[:32]
        self._paths.append(self.folder / f"{name}.safetensors")
        return self._paths[-1]

    def clear(self) -> None:
        for path in self._paths:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()


@contextmanager
def _using(journal: Journal | None) -> Iterator[None]:
    token = _CURRENT.set(journal)
    try:
        yield
    finally:
        _CURRENT.reset(token)


@contextmanager
def journalling(folder: PathLike | None, purpose: object) -> Iterator[None]:
    """Keep the pieces of the work in this block, and delete them once it has ended whole."""
    if folder is None:
        yield
        return
    with _using(journal := Journal(folder, purpose)):
        yield
    if not journal.was_interrupted:
        journal.clear()


def note_interruption() -> None:
    """The work in the current journal ends early without an error, so its pieces must stay."""
    if (journal := _CURRENT.get()) is not None:
        journal.was_interrupted = True


def note_resumption() -> None:
    if (journal := _CURRENT.get()) is not None:
        journal.has_resumed = True


def say_if_resumed(result: R) -> R:
    """Add it to the result's warnings, if the current journal has spared the run any work."""
    journal, said = _CURRENT.get(), getattr(result, "warnings", None)
    if journal is not None and journal.has_resumed and said is not None and RESUMED not in said:
        said.append(RESUMED)
    return result


def journalled(run: Generator[Any, None, R], folder: Path, purpose: object) -> Generator[Any, None, R]:
    """As `journalling`, for a run that shares its thread with others. Only a killed process leaves the pieces."""
    journal = Journal(folder, purpose)
    try:
        result = yield from _stepped(run, journal)
        with _using(journal):
            return say_if_resumed(result)
    finally:
        journal.clear()


def checkpoint_path(identity: Callable[[], object]) -> Path | None:
    """A file for the next piece in the current journal. Without a journal, `identity` is never computed."""
    journal = _CURRENT.get()
    return None if journal is None else journal.next_path(identity())


def remembered(
    work: Generator[Any, None, dict[str, Tensor]], identity: Callable[[], object]
) -> Generator[Any, None, dict[str, Tensor]]:
    """What `work` returns, from the current journal if it is there. `identity()` names the piece."""
    if (path := checkpoint_path(identity)) is None:
        return (yield from work)
    with suppress(InputError):
        description, tensors = read_stored(path)
        note_resumption()
        return {name: tensors[name] for name in description["order"]}
    # Pieces within this one would shift the places of those after it.
    tensors = yield from _stepped(work, None)
    write_stored(path, "piece", {"order": list(tensors)}, tensors)
    return tensors


def _stepped(work: Generator[Any, None, R], journal: Journal | None) -> Generator[Any, None, R]:
    try:
        while True:
            with _using(journal):
                step = next(work)
            yield step
    except StopIteration as end:
        return end.value
