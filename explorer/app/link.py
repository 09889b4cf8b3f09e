"""The address of the page, which holds the controls that are on screen."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlencode

import param
from panel.custom import JSComponent

Controls = dict[str, Any]
"""The parameter behind each name in a link, such as `slider.param.value`."""

RETURN_COOKIE = "robustness-explorer-return"


def values_of(**widgets: Any) -> Controls:
    return {name: widget.param.value for name, widget in widgets.items()}


class Address(JSComponent):
    """Keeps the browser's address at `query`, and leaves `cookie` behind for the moment of a reload."""

    query = param.String()
    cookie = param.String()

    _esm = "link.js"


class Link:
    """`controls` gives those that are on screen now; setting one, such as the page, can bring up others."""

    def __init__(self, controls: Callable[[], Controls], token: str) -> None:
        self._controls, self._watched = controls, set()  # type: ignore[var-annotated]
        self.address = Address(cookie=f"{RETURN_COOKIE}={token}", width=0, height=0, margin=0)
        self._follow()

    def _follow(self, *_: Any) -> None:
        controls = self._controls()
        for each in controls.values():
            if (id(each.owner), each.name) not in self._watched:
                self._watched.add((id(each.owner), each.name))
                # After the watchers that act on the change.
                each.owner.param.watch(self._follow, each.name, precedence=1)
        self.address.query = urlencode({name: _as_text(_value(each)) for name, each in controls.items()}, safe="/")

    def restore(self, query: Mapping[str, str]) -> list[str]:
        """Set the controls, and return the parts of the link that could not be set."""
        left, refused = dict(query), []
        while name := next((each for each in self._controls() if each in left), None):
            control, text = self._controls()[name], left.pop(name)
            try:
                setattr(control.owner, control.name, _read(control, text))
            except (ValueError, TypeError, KeyError, OverflowError):
                refused.append(f"{name} {text[:60]}")
        return refused


def _value(control: Any) -> Any:
    return getattr(control.owner, control.name)


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _read(control: Any, text: str) -> Any:
    """Links come from anywhere, so they can set only what the control itself allows."""
    owner, now = control.owner, _value(control)
    if (options := getattr(owner, "options", None)) is not None:
        allowed = {_as_text(each): each for each in (options.values() if isinstance(options, dict) else options)}
        return [allowed[each] for each in json.loads(text)] if isinstance(now, list) else allowed[text]
    if isinstance(now, str):
        return text
    value = json.loads(text)
    if isinstance(now, list):
        return list(value)
    if not getattr(owner, "start", 0) <= value <= getattr(owner, "end", math.inf):
        raise ValueError(text)
    return value
