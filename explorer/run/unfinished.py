"""Checkpoints in the user's cache, for callers such as the dashboard that name a run and not a file."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from explorer.core.assets import cache_folder

MOST_KEPT, DAYS_KEPT = 40, 7
_IN_USE: set[Path] = set()


@contextmanager
def file_for(key: str) -> Iterator[Path | None]:
    """It is deleted once the run has finished. None while another run with the same key is using it."""
    path = cache_folder() / "unfinished" / hashlib.sha256(key.encode()).hexdigest()[:32]
    if path in _IN_USE:
        yield None
        return
    _IN_USE.add(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _delete_the_oldest(path.parent)
        yield path
        _delete(path)
    finally:
        _IN_USE.remove(path)


def _delete_the_oldest(folder: Path) -> None:
    # Another server may be tidying the same folder.
    with suppress(FileNotFoundError):
        runs = [each for each in folder.iterdir() if each not in _IN_USE and each.suffix != ".pixels"]
        ages = sorted((time.time() - each.stat().st_mtime, each) for each in runs)
        for place, (seconds, path) in enumerate(ages, 1):
            if place >= MOST_KEPT or seconds > DAYS_KEPT * 24 * 3600:
                _delete(path)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        for each in (path, *path.parent.glob(f"{path.name}.*.pixels")):
            each.unlink(missing_ok=True)
