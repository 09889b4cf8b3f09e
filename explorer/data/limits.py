"""Caps on what a source of images may unpack to. Files from strangers get tighter ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

from explorer.core.errors import InputError
from explorer.models.programs import programs_refused

# Pictures barely compress, so an archive that grows this much is not a set of them.
_MOST_GROWTH, _ALWAYS_ALLOWED_BYTES = 100, 10**9


@dataclass(frozen=True)
class Limits:
    values: int = 16 * 10**9
    """Pixel values in a set that is held in memory: 64 GB."""
    archive_bytes: int = 200 * 10**9
    archive_files: int = 2_000_000
    advice: str = "Read a part with limit=, or smaller images with model=."


_USUAL = Limits()
_LIMITS = ContextVar("limits", default=_USUAL)


@contextmanager
def limited_to(limits: Limits) -> Iterator[None]:
    """For files from strangers, in this thread. A model that is saved with its code is refused as well."""
    token = _LIMITS.set(limits)
    try:
        with programs_refused():
            yield
    finally:
        _LIMITS.reset(token)


def may_be_lazy() -> bool:
    """A stranger's files are read at once, within their limits, and are not kept."""
    return _LIMITS.get() is _USUAL


def check_size(values: int) -> None:
    if values > (limits := _LIMITS.get()).values:
        raise InputError(f"The images unpack to more than {limits.values:,} values. {limits.advice}")


def check_cells(path: Path, cells: int) -> None:
    """A cell of text takes the memory of about ten pixel values."""
    if cells > (most := _LIMITS.get().values // 10):
        raise InputError(f"{path} has more than {most:,} cells.")


def check_zip(path: Path, archive: ZipFile) -> None:
    check_archive(path, sum(each.file_size for each in archive.infolist()), len(archive.infolist()))


def check_archive(path: Path, unpacked_bytes: int, files: int = 1) -> None:
    limits = _LIMITS.get()
    most_bytes = min(limits.archive_bytes, max(_ALWAYS_ALLOWED_BYTES, _MOST_GROWTH * path.stat().st_size))
    if unpacked_bytes > most_bytes:
        raise InputError(f"{path} unpacks to {unpacked_bytes:,} bytes, and its limit is {most_bytes:,}.")
    if files > limits.archive_files:
        raise InputError(f"{path} holds {files:,} files, and the limit is {limits.archive_files:,}.")
