"""A table that gives each picture's label by the name of its file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from explorer.core.errors import InputError
from explorer.data.decoding import Entry
from explorer.data.entries import Listing, by_page, of_files, spread_rows
from explorer.data.file_names import FileNames
from explorer.data.keys import FILE_KEYS, LABEL_KEYS, known_keys, listed, named_key
from explorer.data.reading import NONE, Reading
from explorer.data.several_labels import check_texts, refuse
from explorer.data.tables import read_cells, with_header, with_numbers

if TYPE_CHECKING:
    import pandas as pd

EXPORT_MARK = "png_success"
"""A column that only the table of `export` has."""
_MARKED, _UNMARKED = ("1", "1.0", "True", "TRUE", "true"), ("0", "0.0", "-1", "False", "FALSE", "false")


def list_files(files: Sequence[Entry], reading: Reading, inside: str = "") -> Listing:
    """With the labels of the table, if there is one. `inside` is their folder, as two splits may share names."""
    warnings: list[str] = []
    if reading.table is not None:
        files, warnings = _labelled(files, reading.table, reading, inside)
    entries = [page for each in files for page in by_page(each)]
    # Files are sorted by class more often than not, so the first ones would be no sample.
    rows = spread_rows([None if reading.has_labels else each.label for each in entries], reading.limit)
    return of_files([(row, entries[row]) for row in rows], len(entries), warnings)


def _labelled(files: Sequence[Entry], path: Path, reading: Reading, inside: str) -> tuple[list[Entry], list[str]]:
    names = FileNames([inside + each.name for each in files])
    table, file_column, label_column = _read(path, names, reading)
    others = with_numbers(table.drop(columns=[file_column, label_column, ""], errors="ignore"))
    metadata = others.to_dict("index")
    is_export = EXPORT_MARK in table and file_column == "png"
    if label_column and table[label_column].isna().all():
        raise InputError(f"The column {label_column} of {path.name} is empty.")
    found: dict[int, Entry] = {}
    absent = []
    beside = path.parent.iterdir() if inside else ()
    other_splits = {each.name for each in beside if each.is_dir()} - set(inside.split("/"))
    cells = table[[file_column, label_column] if label_column else [file_column]].dropna()
    for line, written, *label in cells.itertuples(name=None):
        if (row := names.row(written, path.name)) is None:
            absent += [written] * (str(written).replace("\\", "/").partition("/")[0] not in other_splits)
            continue
        entry = files[row]._replace(label=next(iter(label), None), metadata=metadata.get(line), is_prepared=is_export)
        if found.setdefault(row, entry).label != entry.label:
            refuse(f"{path.name} labels {names.names[row]} both {found[row].label!r} and {entry.label!r}")
    if not found:
        raise InputError(_none_labelled(path, names))
    texts = dict.fromkeys(each.label for each in found.values() if each.label is not None)
    check_texts(texts, texts.__contains__)
    unlisted = [name for row, name in enumerate(names.names) if row not in found]
    problems = {"Not found, though they are in": absent, "Left out, as they have no label in": unlisted}
    warnings = [
        f"{problem} {path.name}: {len(each):,} pictures, such as {each[0]}."
        for problem, each in problems.items()
        if each
    ]
    if nameless := int(table[file_column].isna().sum()):
        why = " An export has a PNG only where it fools the model; arrays.npz has all." * is_export
        warnings.append(f"Passed over, as they name no picture: {nameless:,} rows of {path.name}.{why}")
    return [found[row] for row in sorted(found)], warnings


def _read(path: Path, names: FileNames, reading: Reading) -> tuple["pd.DataFrame", str, str | None]:
    """The table, with its columns of files and of labels."""
    refusal = f"{path.name} is not a table of labels"
    cells = read_cells(path, refusal)
    # Of two columns, the first line is a row like the others if it names a picture.
    is_headed = cells.shape[1] != 2 or cells.iloc[0].isna().any() or known_keys(cells.iloc[0], FILE_KEYS + LABEL_KEYS)
    if is_headed or not any(map(names.rows, cells.iloc[0])):
        table = with_header(cells, refusal)
    else:
        table = cells.set_axis(["first", "second"], axis=1)
    if EXPORT_MARK in table:
        # The apostrophe that keeps a spreadsheet from running the text.
        table = table.replace(r"^'(?=\s*[=+@-])", "", regex=True)
    if reading.image_key is not None:
        file_column: str | None = named_key(table.columns, reading.image_key, path.name)
    else:
        unlabelled = table.drop(columns=known_keys(table.columns, LABEL_KEYS)[:1] if table.shape[1] > 1 else [])
        file_column = names.column(unlabelled, ("png", *FILE_KEYS))
    first_line = f"Its first line must name the columns, with no title above it, and reads: {listed(table.columns)}."
    if file_column is None:
        raise InputError(
            _none_labelled(path, names)
            if known_keys(table.columns, FILE_KEYS)
            else f"No column of {path.name} names pictures such as {names.names[0]}. {first_line}"
        )
    if all(known_keys(table.iloc[0].dropna(), keys) for keys in (FILE_KEYS, LABEL_KEYS)):
        raise InputError(f"{path.name} has its columns' names in its second line. {first_line}")
    others = [each for each in table.columns if each not in (file_column, "")]
    if reading.label_key is not None:
        return (
            table,
            file_column,
            None if reading.label_key == NONE else named_key(others, reading.label_key, path.name),
        )
    if found := others if len(others) == 1 else known_keys(others, LABEL_KEYS):
        return table, file_column, found[0]
    marks = table.loc[:, table.isin(_MARKED + _UNMARKED).all()].isin(_MARKED).sum(axis=1)
    if marks.max() > 1:
        refuse(f"{path.name} has a column for each class, and a row that marks {marks.max()} (label_key= picks one)")
    raise InputError(f"{path.name} has no column called label. {first_line} Name the labels with label_key=.")


def _none_labelled(path: Path, names: FileNames) -> str:
    return (
        f"{path.name} labels none of the pictures, which have names such as {names.names[0]}. "
        "If it is for another split, name that with split=."
    )
