"""What a page asks for, as a value: a function with its arguments, which may be other calls.

One such value is the job, the key that tells a stale result, the caption and the copied Python.
"""

import copy
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from explorer.threats.norms import describe_budget


@dataclass(frozen=True)
class Upload:
    """A visitor's file. The copied Python has its name, and opens it in the visitor's own folder."""

    name: str
    content: bytes = field(repr=False)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def __repr__(self) -> str:
        return f"{self.name!r}#{self.digest}"


class Expression:
    """Two are equal if they give the same thing, whatever they are called."""

    key: str
    inputs: list[Any]
    variable = ""
    """Its name in the copied Python."""
    title = ""
    """Its name in captions. Without one, it is described by its inputs."""

    def called(self, variable: str = "", title: str = "") -> Self:
        renamed = copy.copy(self)
        renamed.variable, renamed.title = variable or self.variable, title or self.title
        return renamed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.key

    @property
    def caption(self) -> str:
        """Which model, images and settings it stands for."""
        return "; ".join(dict.fromkeys(self._phrases()))

    def _phrases(self) -> Iterator[str]:
        if self.title:
            yield self.title
            return
        for each in expressions_in(self.inputs):
            yield from each._phrases()
        if settings := self._settings():
            yield settings

    def _settings(self) -> str:
        return ""


class Call(Expression):
    """`function` is a public name, as in `ex.attack`, or any that can be imported. Options of None are left out."""

    def __init__(self, function: str | Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self.function, self.arguments = function, list(arguments)
        self.options = {name: value for name, value in options.items() if value is not None}
        self.inputs = [self.arguments, self.options]
        self.key = f"{function}({self.inputs})"

    def _settings(self) -> str:
        plain = {name: each for name, each in self.options.items() if isinstance(each, str | int | float)}
        norm, eps = plain.pop("norm", None), plain.get("eps")
        words = {name: _in_words(name, each) for name, each in plain.items() if each is not False}
        if isinstance(norm, str) and isinstance(eps, int | float):
            words["eps"] = describe_budget(norm, eps)
        return ", ".join(words.values())


def _in_words(name: str, value: object) -> str:
    return name.replace("_", " ") + ("" if value is True else f" {value:{'.4g' if type(value) is float else ''}}")


class Part(Expression):
    """`whole[which]`, or for a name, `whole.which`."""

    def __init__(self, whole: Expression, which: int | slice | str) -> None:
        self.whole, self.which = whole, which
        self.inputs, self.key = [whole], f"{whole}[{which}]"


class Given(Expression):
    """An object that the dashboard was opened on. `source` is the Python that stands for it."""

    def __init__(self, source: str, value: Any) -> None:
        self.source, self.value = source, value
        self.inputs, self.key = [], f"<{source}>"


def expressions_in(value: Any) -> Iterator[Expression]:
    """Those in an argument, without their own inputs."""
    if isinstance(value, Expression):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(each)


@dataclass(frozen=True, eq=False)
class Answer:
    """A value, with the call that it answers. The value is None while there is nothing to show for the call."""

    call: Expression
    value: Any = None
    mark: str = ""
    """Why it must not be taken at face value, such as "Stopped early"."""
