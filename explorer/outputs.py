"""The files that a command writes: checked before the work, so that none costs the user an input or a model."""

import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, count
from pathlib import Path

from explorer.core.assets import ASSETS
from explorer.core.errors import InputError

MODEL, DEFENCE = "a saved model", "a trained defence"
_RESULT, _CODE = "a saved result", "Python code"
_STORED_KINDS = {"model": MODEL, "training": MODEL, "black-box-defence": DEFENCE}
# What torch.save wrote before it used zip files.
_LEGACY_CHECKPOINT = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
_BUNDLED = ("models/{}.safetensors", "defences/{}.safetensors", "images/{}", "{}.safetensors")


def real_path(path: str | Path) -> Path:
    """One spelling for each place, whether or not a file is there yet."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (Path's raises for an unknown ~user)


def paths_named(word: str) -> list[Path]:
    """The files and folders that an argument may stand for: as a path, as FILE.py:CLASS or as a bundled name."""
    places: list[str | Path] = [word, word.rpartition(":")[0], *(ASSETS / each.format(word) for each in _BUNDLED)]
    return [real_path(each) for each in places if each and os.path.exists(real_path(each))]  # noqa: PTH110 (never raises)


def check_writable(label: str, path: str, *, folder: bool = False) -> None:
    """Refuse a path that could not be written once the work is done. Nothing is left behind."""
    place = real_path(path)
    try:
        if not folder and (place.is_dir() or path.endswith(("/", os.sep))):
            raise InputError(f"{path} is a folder. Give {label} the name of a file.")
        if place.exists() and not (place.is_dir() if folder else place.is_file()):
            raise InputError(f"Cannot write {path}: it is there already, and is no {'folder' if folder else 'file'}.")
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        # A link is replaced where it stands, so its own folder is the one that must take a new file.
        written = place if folder else Path(path).expanduser().absolute()
        nearest = next(each for each in (written, *written.parents)[not folder :] if os.path.lexists(each))
        if not nearest.is_dir():
            raise InputError(f"Cannot write {path}: {nearest} is not a folder.")
        # Only trying it tells of a read-only disk, or of a name that the file system refuses.
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".") as trial:
            names = [each for each in written.relative_to(nearest).parts if each != ".."]
            Path(trial, *names).mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error


def check_distinct(outputs: Mapping[str, str]) -> None:
    """`outputs` are by their labels."""
    for (first, one), (second, other) in combinations(outputs.items(), 2):
        a, b = real_path(one), real_path(other)
        if a.is_relative_to(b) or b.is_relative_to(a) or _same_file(a, b):
            raise InputError(
                f"{first} ({one}) and {second} ({other}) would overwrite each other. Give each its own name."
            )


def check_not_read(label: str, path: str, inputs: Iterable[tuple[str, Path]]) -> None:
    """`inputs` are files and folders, each with the word that named it."""
    place = real_path(path)
    if not place.is_file():
        return
    # Results, pages and drawings may lie among the pictures, since no reader takes them from a folder.
    may_be_read = place.suffix.lower() not in (".html", ".svg") and _contents(place) != _RESULT
    for word, source in inputs:
        files = _files_in(source) if source.is_dir() and may_be_read else [source]
        if any(_same_file(place, each) for each in files):
            raise InputError(f"{label} {path} would overwrite what the command reads as {word}. Give it another name.")


def check_replaceable(label: str, path: str, writes: str | None) -> None:
    """Weights give way only to weights of their own sort. `writes` is `MODEL`, `DEFENCE`, or None for the rest."""
    place = real_path(path)
    if place.is_file() and (held := _contents(place)) not in (None, _RESULT, writes):
        raise InputError(f"{label} {path} would overwrite {held}. Give it another name, or delete that file first.")


def beside(path: str, taken: Iterable[str]) -> Path:
    """A free name for a part of the work, with the same suffix: m.part.safetensors, then m.part2.safetensors."""
    whole, promised = Path(path).expanduser(), set(map(real_path, taken))
    names = (whole.with_name(f"{whole.stem}.part{each if each > 1 else ''}{whole.suffix}") for each in count(1))
    return next(each for each in names if not os.path.lexists(each) and real_path(each) not in promised)


def _same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError:
        return False


def _files_in(folder: Path) -> Iterator[Path]:
    """Through links to other folders too, each of them once."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(real_path(parent))
        folders[:] = [each for each in folders if real_path(Path(parent, each)) not in seen]
        yield from (Path(parent, each) for each in names)


def _contents(file: Path) -> str | None:
    """What a file holds, where that decides whether it may be replaced."""
    from explorer.core.storage import is_safetensors, read_stored

    if file.suffix == ".py":
        return _CODE
    try:
        if is_safetensors(file):
            # Another program's file names no kind, and holds weights.
            return _STORED_KINDS.get(read_stored(file)[0].get("kind", "model"), _RESULT)
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                is_torchs = any(each.endswith(("/data.pkl", "/archive_format")) for each in archive.namelist())
            return MODEL if is_torchs else None
        with file.open("rb") as opened:
            return MODEL if file.suffix == ".onnx" or opened.read(14) == _LEGACY_CHECKPOINT else None
    except (InputError, OSError, zipfile.BadZipFile):  # A damaged file is worth no more than a new one.
        return None
