"""Small tables of text, as a program or a spreadsheet saves them."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

from explorer.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def read_table(path: Path, refusal: str) -> "pd.DataFrame":
    """Cells as text, with empty ones as NaN. `refusal` starts the message for a file that is no such table."""
    import pandas as pd

    try:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, encoding="utf-8-sig", keep_default_na=False, header=None
        )
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(
            f"{refusal}: it must be UTF-8 text that starts with its column names, with no title above them ({error})."
        ) from error
    table = table.map(lambda cell: cell.strip() or None, na_action="ignore").dropna(how="all").dropna(axis=1, how="all")
    if len(table) < 2:
        raise InputError(f"{refusal}: it has no rows.")
    names = [str(each) for each in table.iloc[0]]
    if len(set(names)) < len(names):
        raise InputError(f"{refusal}: its first line must name each column once, with no title above it.")
    return table.iloc[1:].set_axis(names, axis=1)
