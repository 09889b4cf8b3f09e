"""Python source for "Copy as Python". Names from users enter it only as literals."""

from collections.abc import Iterable, Mapping
from typing import Any

from explorer.core.options import Settings

# What the other defaults can depend on.
_LEADING = ("method", "norm", "eps", "rule", "preset", "sigma", "n")


class Source(str):
    """Text that is code already, and not a value to quote."""


MODEL = Source("model")


def call(function: str, *arguments: Any, **options: Any) -> Source:
    """A call of one of the library's functions. Options that are None are left out."""
    named = (f"{name}={literal(value)}" for name, value in options.items() if value is not None)
    return Source(f"ex.{function}({', '.join([*map(literal, arguments), *named])})")


def literal(value: Any) -> str:
    if isinstance(value, Source):
        return value
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float) and len(repr(value)) > 8 and float(levels := f"{255 * value:.4g}") / 255 == value:
        return f"{levels} / 255"
    return repr(value)


def options_of(kind: type[Settings], settings: Settings | Mapping[str, Any]) -> dict[str, Any]:
    """The few options that make these settings."""
    given = settings.as_dict() if isinstance(settings, Settings) else settings
    leading = {name: given[name] for name in _LEADING if name in kind.options()}
    usual = kind(**leading).as_dict()
    return leading | {name: given[name] for name, value in usual.items() if given[name] != value}


def script(lines: Iterable[str]) -> str:
    return "\n".join(["import explorer as ex", "", *lines]) + "\n"
