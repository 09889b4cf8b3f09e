"""Options, declared once. Python's checks, the flags and the widgets all derive from the declaration.

Nothing here imports torch, so that `explorer --help` stays quick.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self, get_args

from explorer.core.errors import InputError

NORMS = ("linf", "l2")
TARGET_RULES = ("random", "least-likely")
TABLE_SUFFIXES = (".csv", ".tsv")
USUAL_BUDGETS = {"linf": 8 / 255, "l2": 0.5}


@dataclass(frozen=True)
class Option:
    name: str
    kind: type
    default: Any
    help: str
    low: float | None
    high: float | None
    choices: tuple[str, ...]

    def read(self, value: Any) -> Any:
        """The value as this option's type, or an error that says what is allowed."""
        if value is None and self.default is None:
            return None
        if self.choices:
            if not isinstance(value, str) or value.lower() not in self.choices:
                raise InputError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}.")
            return value.lower()
        if self.kind is bool:
            if value not in (True, False):
                raise InputError(f"{self.name} must be True or False, not {value!r}.")
            return bool(value)
        number = read_number(self.name, value)
        if self.kind is int and number != int(number):
            raise InputError(f"{self.name} must be a whole number, not {value}.")
        if self.low is not None and number < self.low:
            raise InputError(f"{self.name} must be at least {self.low:g}, not {value}.")
        if self.high is not None and number > self.high:
            raise InputError(f"{self.name} must be at most {self.high:,}, not {value}.")
        return self.kind(number)


def option(
    default: Any, help: str, *, low: float | None = None, high: float | None = None, of: Sequence[str] = ()
) -> Any:
    """Declare a field of a `Settings` class."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "choices": tuple(of)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of one method. Making an instance checks them all."""

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            object.__setattr__(self, name, declared.read(getattr(self, name)))

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Like the constructor, with a clear error for a misspelt name."""
        if unknown := given.keys() - cls.options().keys():
            raise InputError(f"There is no option {min(unknown)!r}. There are: {', '.join(cls.options())}.")
        return cls(**given)

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {each.name: Option(each.name, _kind(each.type), each.default, **each.metadata) for each in fields(cls)}

    def _fill(self, **defaults: Any) -> None:
        """Set the options that were left at None, because their defaults depend on other options."""
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)


@dataclass(frozen=True, kw_only=True)
class SeededSettings(Settings):
    seed: int = option(0, "Seed of every random draw.")


def _kind(annotation: Any) -> type:
    """`float | None` reads as float."""
    return (*get_args(annotation), annotation)[0]


def read_number(name: str, value: Any) -> float:
    """A finite number, from a number or from text such as "8/255"."""
    try:
        above, slash, below = value.partition("/") if isinstance(value, str) else (value, "", "")
        number = float(above) / float(below) if slash else float(above)
    except (TypeError, ValueError, ZeroDivisionError):
        raise InputError(f"{name} must be a number such as 0.03 or 8/255, not {value!r}.") from None
    if not math.isfinite(number):
        raise InputError(f"{name} must be a finite number, not {value}.")
    return number


def usual_budget(norm: str, channels: int) -> float:
    """Digits are studied at larger budgets than photographs."""
    return ({"linf": 0.1, "l2": 1.0} if channels == 1 else USUAL_BUDGETS)[norm]


def check_budget(norm: str, eps: float | None) -> None:
    if norm == "linf" and eps is not None and eps > 1:
        raise InputError(f"eps={eps:g} is wider than the pixel range, 0 to 1: did you mean {eps:g}/255?")


def figure_format(path: Any) -> str:
    if (suffix := str(path).lower().rpartition(".")[2]) not in ("svg", "png"):
        raise InputError(f"A figure's file name must end in .svg or .png, and {path} does not.")
    return suffix


def describe_norm(norm: str) -> str:
    return "L∞" if norm == "linf" else "L2"


def describe_budget(norm: str, eps: float | None) -> str:
    return f"{describe_norm(norm)} " + ("unbounded" if eps is None else f"≤ {describe_distance(norm, eps)}")


def describe_distance(norm: str, distance: float) -> str:
    """Infinity-norm distances are quoted in 255ths, as papers do, unless they are short decimals like 0.3."""
    if norm == "linf" and round(distance, 2) != round(distance, 6):
        return f"{distance * 255:.3g}/255"
    return f"{distance:.3g}"
