"""Telling when an image has several labels. Scoring such a set by one of them would give a wrong number."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from explorer.core.errors import InputError


def refuse(evidence: str) -> NoReturn:
    raise InputError(
        f"There are several labels for one image: {evidence}. Every method here needs one class for each image. "
        "To study one label, give 0 or 1 for it, with a model that returns its score alone."
    )


def check_rows(labels: Any) -> None:
    """Each row may be one label, a list that holds one, a one-hot row, or soft labels."""
    if isinstance(labels, np.ndarray) and labels.ndim < 2 and labels.dtype != object:
        return
    rows = {
        index: np.ravel(list(row) if isinstance(row, set | frozenset) else row)
        for index, row in enumerate(labels if np.iterable(labels) else ())
        if isinstance(row, list | tuple | set | frozenset | np.ndarray)
    }
    # Rows of different lengths list their classes, so [0, 1] is then two of them.
    are_aligned = len({len(each) for each in rows.values()}) == 1
    for index, values in rows.items():
        is_numeric = values.dtype.kind in "biuf"
        if are_aligned and is_numeric and ((values == 0) | (values == 1)).all():
            count = int(values.sum())
        else:
            count = 1 if is_numeric and (values % 1).any() else len(values)
        if count > 1:
            refuse(f"image {index} has {count}")


def check_texts(texts: Iterable[str], is_class: Callable[[str], bool]) -> None:
    """As in "cat;dog", "3 7" or "['cat', 'dog']". A name of several words is no list unless each part is a class."""
    for text in texts:
        is_listed = re.fullmatch(r"\[.*,.*\]|\{.*,.*\}", text) is not None
        for separator in (r"[;|,+&]", r"\s"):
            parts = [each for part in re.split(separator, text.strip("[]()")) if (each := part.strip(" '\""))]
            if len(set(parts)) > 1 and (is_listed or all(each.isdecimal() or is_class(each) for each in parts)):
                refuse(f"one is labelled {text!r}")
