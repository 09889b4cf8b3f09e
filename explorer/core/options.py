"""Options, declared once. Python's checks, the signatures, the flags and the widgets all derive from the declaration.

Nothing here imports torch, so that `explorer --help` stays quick.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from explorer.core.errors import InputError

TARGET_RULES = ("random", "least-likely")
TABLE_SUFFIXES = (".csv", ".tsv")

_EXPECTED = {bool: "True or False", int: "a whole number", float: "a number such as 0.03 or 8/255", str: "text"}


@dataclass(frozen=True)
class Option:
    name: str
    kind: type
    default: Any
    """None where it follows from other options."""
    help: str
    low: float | None
    high: float | None
    choices: tuple[str, ...]
    takes_function: bool


def option(
    default: Any, help: str, *, low: float | None = None, high: float | None = None, of: Collection[str] = ()
) -> Any:
    """Declare a field of a `Settings` class. A `default` that is a function gets the options declared before it."""
    value: dict[str, Any] = {"default_factory": default} if callable(default) else {"default": default}
    declared: Any = {"low": low, "high": high, "choices": tuple(of)}
    return Field(**value, description=help, ge=low, le=high, json_schema_extra=declared)


def chosen_by(name: str, defaults: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    """A default that is looked up by another option's value."""
    return lambda given: defaults.get(given[name])


class Settings(BaseModel):
    """The options of one method, checked and complete."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **given: Any) -> None:
        try:
            super().__init__(**given)
        except ValidationError as error:
            raise InputError(self._explain(error.errors()[0])) from None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """The constructor, for values as users give them: a type checker would refuse "8/255" and None there."""
        return cls(**given)

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        found = {}
        for name, field in cls.model_fields.items():
            if field.description is not None:
                extra: Any = field.json_schema_extra
                kind: Any = (*get_args(field.annotation), field.annotation)[0]
                takes_function = any(get_origin(each) is Callable for each in get_args(field.annotation))
                default = None if field.default_factory else field.default
                found[name] = Option(name, kind, default, field.description, **extra, takes_function=takes_function)
        return found

    def as_dict(self) -> dict[str, Any]:
        """As results store them."""
        return self.model_dump()

    def but(self, **changes: Any) -> Self:
        """Defaults that depend on the changed options follow them."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | changes)

    @model_validator(mode="before")
    @classmethod
    def _as_users_write_them(cls, given: dict[str, Any]) -> dict[str, Any]:
        """None asks for a default that follows from other options."""
        options = cls.options()
        return {
            name: _read(options[name], value) if name in options else value
            for name, value in given.items()
            if not (value is None and name in options and options[name].default is None)
        }

    @classmethod
    def _explain(cls, error: Any) -> str:
        if error["type"] == "value_error":
            return str(error["ctx"]["error"])
        name, limits = error["loc"][0], error.get("ctx", {})
        if name not in cls.options():
            return no_such_option(name, cls.options())
        expected = "a finite number" if error["type"] == "finite_number" else _EXPECTED[cls.options()[name].kind]
        if "ge" in limits or "le" in limits:
            expected = f"at least {limits['ge']:g}" if "ge" in limits else f"at most {limits['le']:,.12g}"
        return f"{name} must be {expected}, not {error['input']!r}."


class SeededSettings(Settings):
    seed: int = option(0, "Seed of every random draw.")


def _read(option: Option, value: Any) -> Any:
    """A choice in any case, a fraction such as "8/255", or a NumPy or PyTorch scalar."""
    if option.choices and not (option.takes_function and callable(value)):
        if not isinstance(value, str) or value.lower() not in option.choices:
            raise InputError(f"{option.name} must be one of {', '.join(option.choices)}, not {value!r}.")
        return value.lower()
    # What cannot be read here is left for pydantic to refuse.
    with suppress(AttributeError, RuntimeError, ValueError, ZeroDivisionError):
        if isinstance(value, str) and option.kind in (int, float):
            above, slash, below = value.partition("/")
            return float(above) / float(below if slash else 1)
        return value.item()
    return value


def no_such_option(name: str, known: Collection[str]) -> str:
    return f"There is no option {name!r}. There are: {', '.join(known)}."


def figure_format(path: Any) -> str:
    if (suffix := str(path).lower().rpartition(".")[2]) not in ("svg", "png"):
        raise InputError(f"A figure's file name must end in .svg or .png, and {path} does not.")
    return suffix
