"""Finding the picture that a cell of a table names."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from explorer.core.errors import InputError
from explorer.data.keys import known_keys
from explorer.data.labels import whole_number

if TYPE_CHECKING:
    import pandas as pd


class FileNames:
    """A cell names a picture by the end of its path, or by a longer path. It may lack the suffix and letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._by_ending: dict[str | int | None, list[int]] = defaultdict(list)
        for row, path in enumerate(map(_comparable, names)):
            for ending in {path.name, path.stem, whole_number(path.stem)} - {None}:
                self._by_ending[ending].append(row)

    def rows(self, cell: object) -> list[int]:
        written, path = str(cell).replace("\\", "/"), _comparable(str(cell))
        # A spreadsheet turns the name 007 into the number 7.
        alike = self._by_ending.get(path.name) or self._by_ending.get(whole_number(path.name), [])
        found = [row for row in alike if _same_folders(_comparable(self.names[row]), path)]
        return [row for row in found if self.names[row] == written] or found

    def row(self, cell: object, table: str) -> int | None:
        found = self.rows(cell)
        if len(found) > 1:
            raise InputError(f"{table} lists {cell}, which could be {self.names[found[0]]} or {self.names[found[1]]}.")
        return found[0] if found else None

    def column(self, table: "pd.DataFrame", usual: Sequence[str]) -> str | None:
        """The first with a usual heading that names any picture, or else the one that names the most."""

        def count(column: str) -> int:
            return sum(bool(self.rows(cell)) for cell in table[column].dropna().unique())

        if found := next(filter(count, known_keys(table.columns, usual)), None):
            return found
        # The row numbers that pandas writes have no heading, and count last.
        best = max(table.columns, key=lambda each: (bool(found := count(each)) and each != "", found))
        return best if count(best) else None


def _comparable(name: str) -> PurePosixPath:
    # macOS stores an accent apart from its letter.
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/").casefold())


def _same_folders(first: PurePosixPath, second: PurePosixPath) -> bool:
    return all(a == b for a, b in zip(first.parent.parts[::-1], second.parent.parts[::-1], strict=False))
