"""The one exception that bad input raises."""

import difflib
from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show to the user as it is."""


class OutOfSpace(InputError):
    """The disk or the memory ran out on the way. What was finished before still holds."""


def a_kind(value: object) -> str:
    """The value's type as a sentence names it: "an int", "a list", "None"."""
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name.lower().startswith((*'aeio', 'nd')) else 'a'} {name}"


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """A sentence to end a message with, or nothing."""
    close = difflib.get_close_matches(name, known, n=3)
    return f" Did you mean {' or '.join(close)}?" if close else ""
