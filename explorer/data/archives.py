"""Zip files, which read as the folder that they were made from."""

import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.core.errors import InputError
from explorer.data.limits import check_zip


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The archive as a temporary folder. Errors in the block name the archive, and not that folder."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _extract(path, folder)
        try:
            yield folder
        except InputError as error:
            raise type(error)(str(error).replace(str(folder), str(path))) from error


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
