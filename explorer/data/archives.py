"""Zip files, which read as the folder that they were made from."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.core.assets import scratch_folder
from explorer.core.errors import InputError
from explorer.core.lazy import is_large
from explorer.data.limits import check_zip


class Scratch:
    """A temporary folder that is deleted once nothing refers to it."""

    def __init__(self, *, is_large: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=scratch_folder() if is_large else None))
        self.delete = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def write(self, name: str, content: bytes) -> Path:
        try:
            (path := self.folder / name).write_bytes(content)
        except OSError as error:
            raise InputError(f"Could not unpack the pictures into {self.folder}: {error.strerror}.") from error
        return path


@contextmanager
def unpacked(path: Path) -> Iterator[Scratch]:
    """The archive as a temporary folder. Errors in the block name the archive, and not that folder."""
    scratch = Scratch(is_large=is_large([path.stat().st_size // 4]))
    try:
        _extract(path, scratch.folder)
        yield scratch
    except InputError as error:
        scratch.delete()
        raise type(error)(str(error).replace(str(scratch.folder), str(path))) from error


def _extract(path: Path, folder: Path) -> None:
    try:
        # macOS writes UTF-8 names without saying so.
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
            # zipfile writes no more than the stated sizes, nothing outside the folder, and no links.
            check_zip(path, archive)
            archive.extractall(folder)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} has file names in an unknown encoding. Unpack it, and give the folder.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a zip file, or it is cut off or locked ({error}).") from error
    except OSError as error:
        raise InputError(f"Could not unpack {path}: {error.strerror}.") from error
