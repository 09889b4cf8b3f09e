"""Folders of pictures, of class folders or of Parquet shards. Each may be divided into splits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from explorer.core.errors import InputError
from explorer.data.decoding import Entry
from explorer.data.entries import read_listing
from explorer.data.image_set import ImageSet
from explorer.data.keys import listed
from explorer.data.label_table import list_files
from explorer.data.labels import find_class, names_class
from explorer.data.parquet import read_parquet, shards_of_split
from explorer.data.reading import NONE, Reading
from explorer.data.splits import are_for_training, choose_split, parse_split, splits_among
from explorer.data.suffixes import LABEL_SUFFIXES, PICTURE_SUFFIXES
from explorer.models.file_kinds import kind_of

_LABEL_TABLES = [f"labels{suffix}" for suffix in LABEL_SUFFIXES]


def read_folder(root: Path, reading: Reading, *, is_zip: bool = False) -> ImageSet:
    """A zip's one folder is as a rule only what was zipped, while a folder's one folder is a class."""
    folder, split, table, lone_folder = root, "", None, ""
    passed_over: list[Path] = []
    while True:
        table = _own_table(folder) or table
        is_zipped = is_zip and folder == root and table is None
        inner, is_split = _inner_folder(folder, reading, is_zipped=is_zipped, in_split=bool(split))
        if inner is None:
            break
        others = [each for each in _children(folder) if each != inner and not (is_split and _is_split(each, inner))]
        passed_over += [file for each in others for file in _files(each)]
        if is_split:
            split, reading = split or inner.name, replace(reading, split=None)
        folder, lone_folder = inner, lone_folder if is_split else inner.name
    reading = replace(reading, table=reading.table or (None if reading.has_labels else table))
    files = list(_files(folder))
    if shards := [each for each in files if each.suffix.lower() == ".parquet"]:
        used: Sequence[Path] = shards
        inner_split, shards_read = shards_of_split(shards, reading, folder)
        found = read_parquet(shards_read, reading)
        if reading.table is not None:
            found = found.warned(f"{reading.table.name} is not used: Parquet holds its own labels.")
    else:
        pictures = [each for each in files if _is_picture(each)]
        if not pictures:
            raise InputError(f"{folder} holds no pictures and no Parquet files.{_describe_largest(files)}")
        inner_split, entries, used = _pictures_of_split(folder, pictures, reading)
        inside = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        found = read_listing(list_files(entries, reading, inside), reading)
    known = {*used, reading.table, *([table.with_name("arrays.npz")] if table else [])}
    if passed_over := [each for each in (*passed_over, *files) if each not in known]:
        found = found.warned(_describe(passed_over, root))
    return replace(found, split=split or inner_split, lone_folder=lone_folder if found.labels is None else "")


def _inner_folder(folder: Path, reading: Reading, *, is_zipped: bool, in_split: bool) -> tuple[Path | None, bool]:
    """The folder to go into, if this one only holds splits or wraps another; and whether that is a split."""
    children = _children(folder)
    names = [each.name for each in children if each.is_dir() and any(map(_holds_images, _files(each)))]
    has_loose = any(map(_holds_images, children))
    splits = [] if reading.split == NONE else splits_among(names)
    if reading.split not in (None, NONE) and (splits or reading.split.casefold() in map(str.casefold, names)):
        return folder / choose_split(names, reading, folder), True
    others = [each for each in names if each not in splits] + ["pictures"] * has_loose
    if splits and not (in_split and others) and _are_splits(folder, splits, others, reading):
        # A table such as train.csv is for its own split, whose files may have the same names as another's.
        kind = parse_split(reading.table.stem)[0] if reading.table else None
        if kind and any(parse_split(each)[0] == kind for each in splits):
            reading = replace(reading, split=kind)
        return folder / choose_split(splits, reading, folder), True
    if len(names) == 1 and not has_loose:
        inner = folder / names[0]
        has_pictures = any(map(_is_picture, _children(inner)))
        if _own_table(inner) or (is_zipped if has_pictures else not names_class(inner.name, reading.classes)):
            return inner, False
    return None, False


def _are_splits(folder: Path, splits: list[str], others: list[str], reading: Reading) -> bool:
    """Or classes: "train" is one of CIFAR-100's. Where it could be either, the user is asked."""
    are_nested = any(any(each.is_dir() for each in _children(folder / name)) for name in splits)
    if not are_nested and all(find_class(name, reading.classes) is not None for name in splits):
        return False
    if not others or (len(splits) > 1 and (are_nested or reading.table is not None)):
        return True
    if are_for_training(splits) and not are_nested and reading.table is None and len(others) > 1:
        return False
    likeliest = others[0] if are_for_training(splits) and (folder / others[0]).is_dir() else splits[0]
    raise InputError(
        f"{folder} holds {listed(splits)} beside {listed(others)}. Which is meant? split={likeliest!r}, or the name "
        f"of another folder, reads that one alone, and split={NONE!r} takes every folder for a class. "
        "If it is a stray folder, move it out."
    )


def _is_split(path: Path, chosen: Path) -> bool:
    return path.is_dir() and path.name in splits_among([path.name, chosen.name])


def _pictures_of_split(folder: Path, pictures: list[Path], reading: Reading) -> tuple[str, list[Entry], list[Path]]:
    """All of them, unless each class has splits of its own, as in cat/train. Last come those of any split."""
    paths = {each: each.relative_to(folder) for each in pictures}
    inner = {each: path.parts[1] if len(path.parts) > 2 else "" for each, path in paths.items()}
    splits = splits_among(names := sorted(set(inner.values())))
    split, are_splits = "", len(splits) > 1 or splits == names
    if reading.split != NONE and (are_splits or reading.split):
        split = choose_split(splits, reading, folder)
        paths = {each: path for each, path in paths.items() if inner[each] == split}
        pictures = [each for each in pictures if inner[each] in splits]
    entries = [
        Entry(path.as_posix(), each, path.parts[0] if path.parent.name else None) for each, path in paths.items()
    ]
    return split, entries, pictures


def _own_table(folder: Path) -> Path | None:
    by_name = {each.name.lower(): each for each in _children(folder)}
    names = [*_LABEL_TABLES, *["table.csv"] * ({"table.csv", "png"} <= by_name.keys())]
    return next((by_name[name] for name in names if name in by_name), None)


def _describe(passed_over: Sequence[Path], root: Path) -> str:
    examples = {each.suffix.lower(): each.relative_to(root).as_posix() for each in reversed(passed_over)}
    advice = " A table of labels is read if labels= names it." * any(each in LABEL_SUFFIXES for each in examples)
    return (
        f"Passed over: {len(passed_over):,} of the files, such as {', '.join(sorted(examples.values())[:5])}.{advice}"
    )


def _describe_largest(files: Sequence[Path]) -> str:
    largest = max(filter(Path.is_file, files), key=lambda each: each.stat().st_size, default=None)
    if largest is None:
        return ""
    kind = kind_of(largest)
    return f" Its largest file is {largest.name}" + (f", {kind.name}. {kind.remedy}" if kind else ".")


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES and not path.is_dir()


def _holds_images(path: Path) -> bool:
    return _is_picture(path) or (path.suffix.lower() == ".parquet" and path.is_file())


def _children(folder: Path) -> list[Path]:
    try:
        children = sorted(each for each in folder.iterdir() if not _is_clutter(each.name))
    except OSError as error:
        raise InputError(f"Could not read {folder}: {error.strerror}.") from error
    # A link to a folder that leads here would be followed for ever.
    links = [each for each in children if each.is_symlink() and each.is_dir()]
    above = [each.resolve() for each in (folder, *folder.parents)] if links else []
    loops = {link for link in links if any(each.is_relative_to(link.resolve()) for each in above)}
    return [each for each in children if each not in loops]


def _files(path: Path) -> Iterator[Path]:
    """In order, through links."""
    if not path.is_dir():
        yield path
        return
    for each in _children(path):
        yield from _files(each)


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
