"""Every choice on every page, as plain values. A link is the part of it that is on screen.

A key is a link's name, after the title of its section and a dot if it belongs to one: "budget", or "Maps.region".
"""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

Allowed = Callable[[Any], Any]
"""Returns a value as the control holds it, or raises ValueError."""


class State:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        """What is in force: the visitor's choice where there is one, and otherwise the default."""
        self.asked: dict[str, str] = {}
        """The parts of a link that wait for their control to know its options, as a target waits for the model."""
        self.refused: list[str] = []
        self.is_being_drawn = False
        self._chosen: dict[str, Any] = {}
        self._bases: dict[str, object] = {}

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def choose(self, key: str, value: Any) -> None:
        self.asked.pop(key, None)
        self._chosen[key] = value

    def forget(self, key: str) -> None:
        self._chosen.pop(key, None)

    def settle(self, key: str, allowed: Allowed, default: Any, basis: object = None) -> Any:
        """The value in force. A choice is forgotten if it is not allowed, or once its `basis` changes."""
        if self._bases.get(key, basis) != basis:
            self.forget(key)
        self._bases[key] = basis
        if (text := self.asked.pop(key, None)) is not None:
            self._read(key, text, allowed)
        try:
            self.values[key] = allowed(self._chosen[key])
        except (KeyError, ValueError):
            self.forget(key)
            self.values[key] = default
        return self.values[key]

    def _read(self, key: str, text: str, allowed: Allowed) -> None:
        """Links come from anywhere, so they can set only what the control itself allows."""
        for parse in (str, json.loads):
            with suppress(ValueError, RecursionError):
                self._chosen[key] = allowed(parse(text))
                return
        self.refused.append(f"{key.rpartition('.')[2]} {text[:60]}")

    def as_text(self, key: str) -> str:
        value = self.asked.get(key, self.values[key])
        if isinstance(value, float):
            return f"{value:.10g}"
        return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def one_of(options: Collection[Any]) -> Allowed:
    listed = list(options)
    return lambda value: listed[listed.index(value)]


def some_of(options: Collection[Any]) -> Allowed:
    def allowed(values: Any) -> list[Any]:
        if not isinstance(values, list):
            raise ValueError(values)
        return list(dict.fromkeys(map(one_of(options), values)))

    return allowed


def between(low: float, high: float, kind: type) -> Allowed:
    def allowed(value: Any) -> Any:
        if not isinstance(value, int | float) or not low <= value <= high or kind(value) != value:
            raise ValueError(value)
        # A browser's steps of 0.025 arrive with rounding errors, which a link would drop.
        return kind(round(value, 9))

    return allowed
