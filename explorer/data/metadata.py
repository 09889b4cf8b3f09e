"""What the user knows about each image, beside its label."""

import os
from collections.abc import Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.core.errors import InputError
from explorer.data.file_names import FileNames
from explorer.data.image_set import ImageSet
from explorer.data.keys import FILE_KEYS, known_keys
from explorer.data.tables import read_table, with_numbers


def rows_in(given: Sized, images: ImageSet, what: str) -> list[int]:
    """Each image's row in what was given for all of the source, or else for just the images that were read."""
    rows = list(range(len(images))) if images.rows is None else images.rows
    if len(given) == images.source_count or (images.source_count is None and len(given) > rows[-1]):
        return rows
    if len(given) != len(images):
        raise InputError(f"There are {len(given)} {what} for {images.source_count or len(images)} images.")
    return list(range(len(images)))


def with_metadata(images: ImageSet, metadata: Any) -> ImageSet:
    """Rows pair with files by name, where a column or the index names them, and otherwise by position."""
    import pandas as pd

    if isinstance(metadata, str | os.PathLike):
        path = Path(metadata).expanduser()
        table = with_numbers(read_table(path, f"{path.name} is not a table").drop(columns="", errors="ignore"))
    else:
        try:
            table = pd.DataFrame(dict(metadata) if isinstance(metadata, Mapping) else metadata)
        except (ValueError, TypeError) as error:
            raise InputError(f"metadata must be a DataFrame, a dictionary of columns or a table: {error}.") from error
        if pd.api.types.is_string_dtype(table.index):
            table = table.reset_index(names=table.index.name or "file", allow_duplicates=True)
    # A page goes by the name of its file, and an array's rows have no names.
    names = FileNames([name.rpartition("#")[0] if _is_page(name) else name for name in images.names])
    # Under any other heading a column must name every picture, as groups such as "a" may be names of files by chance.
    texts = [each for each in table if pd.api.types.is_string_dtype(table[each]) and table[each].is_unique]
    texts = [each for each in texts if sum(len(names.rows(cell)) for cell in table[each]) >= len(images)]
    candidates = table[list(dict.fromkeys([*known_keys(table.columns, FILE_KEYS), *texts]))]
    are_files = not images.names[0].isdecimal() and not candidates.empty
    column = names.column(candidates, FILE_KEYS) if are_files else None
    table = table.reset_index(drop=True)
    if column is None:
        table = table.iloc[rows_in(table, images, "rows of metadata")]
    else:
        lines: dict[int, int] = {}
        for line, cell in table[column].dropna().items():
            rows = names.rows(cell)
            if len({names.names[row] for row in rows}) > 1 or lines.keys() & rows:
                raise InputError(f"The metadata must have one row for each picture, and {cell} is not unique.")
            lines |= dict.fromkeys(rows, line)
        if missing := [name for row, name in enumerate(images.names) if row not in lines]:
            images = images.warned(f"Without a row of metadata: {len(missing):,} images, such as {missing[0]}.")
        table = table.reindex([lines.get(row, -1) for row in range(len(images))])
    table = table.reset_index(drop=True)
    if images.metadata is not None:
        table = images.metadata.drop(columns=table.columns, errors="ignore").join(table)
    return replace(images, metadata=table)


def _is_page(name: str) -> bool:
    file, _, page = name.rpartition("#")
    return bool(file) and page.isdecimal()
