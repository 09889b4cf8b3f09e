"""Reading the per-image certification logs that papers publish."""

from pathlib import Path

import torch

from explorer.core.errors import InputError
from explorer.data.tables import read_table
from explorer.smoothing.result import LOG_COLUMNS, CertificationResult

_NEEDED = LOG_COLUMNS[:4]
_MOST_CLASSES = 100_000


def read_log(path: Path) -> CertificationResult:
    """A table with the columns idx, label, predict and radius. Others, such as the time, are passed over."""
    import pandas as pd

    name = path.name
    refusal = f"{name} is neither a saved result nor a certification log"
    table = read_table(path, refusal).rename(columns=str.lower)
    if missing := [column for column in _NEEDED if column not in table]:
        raise InputError(f"{refusal}: its first line names no {missing[0]} column.")
    # A row that a killed run cut short has its radius cut too, and shows it by lacking the cells after.
    numbers = table[list(_NEEDED)].apply(pd.to_numeric, errors="coerce")
    classes = numbers[["label", "predict"]]
    is_sound = (numbers["radius"].between(0, 1e9)) & (classes % 1 == 0).all(axis=1) & (numbers["idx"] % 1 == 0)
    is_sound &= numbers["label"].between(0, _MOST_CLASSES) & numbers["predict"].between(-1, _MOST_CLASSES)
    is_sound &= table.iloc[:, -1].notna() & ~numbers["idx"].duplicated()
    if not is_sound.all():
        row = ", ".join(f"{column} {value}" for column, value in table[~is_sound].iloc[0][list(_NEEDED)].items())
        raise InputError(f"{name} has a row that is cut short or repeated, or a cell that is no plain number: {row}.")
    predictions = torch.tensor(numbers["predict"].tolist()).long()
    return CertificationResult(
        settings={},
        model_name=name,
        names=[str(int(each)) for each in numbers["idx"]],
        classes=[str(each) for each in range(int(classes.max(axis=None)) + 1)],
        labels=torch.tensor(numbers["label"].tolist()).long(),
        labelled=True,
        predictions=predictions,
        # In float64, so that a radius written as 0.3 counts at 0.3.
        radii=torch.tensor(numbers["radius"].tolist(), dtype=torch.float64) * (predictions >= 0),
        votes=None,
        samples=None,
        image_count=len(table),
    )
