"""A cap on what a file may unpack to, for files that come from strangers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from explorer.core.errors import InputError

_MOST_VALUES: ContextVar[float] = ContextVar("most_values", default=math.inf)


@contextmanager
def limited_to(values: int) -> Iterator[None]:
    """Readers in this thread refuse sets with more pixel values than this."""
    token = _MOST_VALUES.set(values)
    try:
        yield
    finally:
        _MOST_VALUES.reset(token)


def check_size(values: int) -> None:
    if values > (most := _MOST_VALUES.get()):
        raise InputError(f"The images unpack to more than {most:,} values, which is the limit for an upload.")
