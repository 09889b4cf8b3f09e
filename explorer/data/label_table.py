"""A table that gives each picture's label by the name of its file."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from explorer.core.errors import InputError
from explorer.core.options import TABLE_SUFFIXES
from explorer.data.several_labels import check_texts, refuse
from explorer.data.tables import read_table

_FILE_COLUMNS = ("file", "filename", "filepath", "path", "imagepath", "image", "imagename", "imageid", "name", "id")
_LABEL_COLUMNS = ("label", "labels", "truelabel", "class", "classname", "classid", "category")
_MARKED, _UNMARKED = ("1", "1.0", "True", "TRUE", "true"), ("0", "0.0", "-1", "False", "FALSE", "false")


def is_label_table(labels: Any) -> bool:
    return isinstance(labels, os.PathLike) or (isinstance(labels, str) and labels.lower().endswith(TABLE_SUFFIXES))


def labels_from_table(table_path: Path, names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The label of each of `names` that the table lists, and warnings about those that do not pair up.

    A row names a picture by the end of its path, or by a longer path; its suffix and letter case may be left out.
    """
    by_stem = defaultdict(list)
    for name in names:
        for ending in {_comparable(name).name, _comparable(name).stem}:
            by_stem[ending].append(name)
    labels: dict[str, str] = {}
    absent = []
    for written, label in _rows(table_path):
        path = _comparable(written)
        candidates = [each for each in by_stem[path.name] if _same_folders(_comparable(each), path)]
        found = [each for each in candidates if each == written.replace("\\", "/")] or candidates
        if len(found) > 1:
            raise InputError(f"{table_path.name} lists {written}, which could be {found[0]} or {found[1]}.")
        if not found:
            absent.append(written)
        elif labels.setdefault(found[0], label) != label:
            refuse(f"{table_path.name} labels {found[0]} both {labels[found[0]]!r} and {label!r}")
    if not labels:
        raise InputError(f"{table_path.name} labels none of the pictures, which have names such as {names[0]}.")
    written_labels = dict.fromkeys(labels.values())
    check_texts(written_labels, written_labels.__contains__)
    unlisted = [name for name in names if name not in labels]
    problems = {"Not found, though they are in": absent, "Left out, as they have no label in": unlisted}
    return labels, [
        f"{problem} {table_path.name}: {len(files):,} pictures, such as {files[0]}."
        for problem, files in problems.items()
        if files
    ]


def _rows(path: Path) -> list[tuple[str, str]]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    refusal = f"{path.name} is not a table of labels"
    table = read_table(path, refusal)
    headings = {"".join(filter(str.isalnum, each.casefold())): each for each in table.columns}
    columns = [
        next((headings[each] for each in known if each in headings), None) for known in (_FILE_COLUMNS, _LABEL_COLUMNS)
    ]
    if None in columns:
        marks = table.loc[:, table.isin(_MARKED + _UNMARKED).all()].isin(_MARKED).sum(axis=1)
        if marks.max() > 1:
            refuse(f"{path.name} has a column for each class, and a row that marks {marks.max()} of them")
        raise InputError(
            f"{refusal}: its first line must name the columns file and label, with no title above it. "
            f"It reads: {', '.join(table.columns)}."
        )
    return list(table[columns].dropna().itertuples(index=False, name=None))


def _comparable(name: str) -> PurePosixPath:
    # macOS stores an accent apart from its letter.
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold())


def _same_folders(first: PurePosixPath, second: PurePosixPath) -> bool:
    return all(a == b for a, b in zip(first.parent.parts[::-1], second.parent.parts[::-1], strict=False))
