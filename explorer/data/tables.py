"""Small tables of text, as a program or a spreadsheet saves them."""

import csv
import zipfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.core.errors import InputError
from explorer.data.limits import check_cells, check_zip

if TYPE_CHECKING:
    import pandas as pd


def read_table(path: Path, refusal: str) -> "pd.DataFrame":
    """Cells as text, with empty ones as NaN. `refusal` starts the message for a file that is no such table."""
    return with_header(read_cells(path, refusal), refusal)


def read_cells(path: Path, refusal: str) -> "pd.DataFrame":
    """As `read_table`, with the header as one more row."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".json", ".jsonl"):
        raise InputError(f"{refusal}: {path.suffix} files are not read. Save it as CSV or .xlsx.")
    cells = _read_sheet(path, refusal) if path.suffix.lower() == ".xlsx" else _read_text(path, refusal)
    cells = cells.map(lambda cell: str(cell).strip() or None, na_action="ignore")
    cells = cells.dropna(how="all").dropna(axis=1, how="all")
    if cells.empty:
        raise InputError(f"{refusal}: it has no rows.")
    return cells


def with_header(cells: "pd.DataFrame", refusal: str) -> "pd.DataFrame":
    if len(cells) < 2:
        raise InputError(f"{refusal}: it has no rows.")
    names = cells.iloc[0].fillna("").tolist()
    if len(set(names)) < len(names) or (len(names) > 1 and not any(names[1:])):
        raise InputError(f"{refusal}: its first line must name each column once, with no title above it.")
    return cells.iloc[1:].set_axis(names, axis=1)


def _read_text(path: Path, refusal: str) -> "pd.DataFrame":
    import pandas as pd

    try:
        return pd.read_csv(
            path, sep=None, engine="python", dtype=str, encoding="utf-8-sig", keep_default_na=False, header=None
        )
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(
            f"{refusal}: it must be UTF-8 text that starts with its column names, with no title above them ({error})."
        ) from error


def _read_sheet(path: Path, refusal: str) -> "pd.DataFrame":
    """The first one. Row by row, as two cells in far corners would have pandas fill all the space between."""
    import openpyxl
    import pandas as pd

    rows, width = [], 0
    try:
        with zipfile.ZipFile(path) as archive:
            check_zip(path, archive)
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheet = book.worksheets[0]
            # Some programs state a wrong extent, to which the sheet would be cut.
            sheet.reset_dimensions()
            for row in filter(None, sheet.iter_rows(values_only=True)):
                rows.append(row)
                check_cells(path, len(rows) * (width := max(width, len(row))))
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in its zip, its XML or its styles.
        raise InputError(f"{refusal}: it is not an .xlsx workbook, or it is cut off or locked ({error}).") from error
    return pd.DataFrame(rows, dtype=object)


def with_numbers(table: "pd.DataFrame") -> "pd.DataFrame":
    """Columns of text as numbers, where all their cells are numbers or missing. A code such as 007 stays text."""
    import pandas as pd

    def converted(column: "pd.Series") -> "pd.Series":
        numbers = pd.to_numeric(column, errors="coerce")
        is_code = column.astype(str).str.match(r"0\d|\d{16}").any()
        is_blank = column.isna() | column.astype(str).str.fullmatch(r"#?N/?A|NaN|#\S+[!?]", case=False)
        return numbers if numbers.notna().any() and (numbers.notna() | is_blank).all() and not is_code else column

    return pd.DataFrame({name: converted(table[name]) for name in table}, index=table.index)


def as_frame(rows: Sequence[dict[str, Any]]) -> "pd.DataFrame | None":
    if not any(rows):
        return None
    import pandas as pd

    return pd.DataFrame(rows)
