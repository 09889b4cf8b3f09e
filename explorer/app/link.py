"""The address of the page, which holds the part of the state that is on screen."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

import param
from panel.custom import JSComponent

from explorer.app.state import State
from explorer.app.workspace import ATTACK_CONTROLS, FIRST_COUNT, NONE

RETURN_COOKIE = "robustness-explorer-return"
_ALWAYS = ("model", "images", "image", *ATTACK_CONTROLS, "page")
_UNLESS = {"defence": NONE, "count": FIRST_COUNT, "failure": False, "form": False}
"""Shared keys that a link leaves out while they have these values."""
_UNLINKABLE = "own"


class Address(JSComponent):
    """Keeps the browser's address at `query`, leaves `cookie` behind for a reload, and notices a lost server."""

    query = param.String()
    cookie = param.String()
    is_busy = param.Boolean()

    _esm = "link.js"


def write(state: State, page: str, section: str, keys: Iterable[str], unlinkable: list[str]) -> str:
    """The keys of the page and its section lose their prefix."""
    shared = [*_ALWAYS, *(key for key, usual in _UNLESS.items() if key in state.asked or state[key] != usual)]
    query = {key.removeprefix(f"{section}.").removeprefix(f"{page}."): state.as_text(key) for key in (*shared, *keys)}
    return urlencode(query | ({_UNLINKABLE: "; ".join(unlinkable)} if unlinkable else {}), safe="/")


def read(state: State, query: Mapping[str, str], page: str, section: str) -> None:
    for name, text in query.items():
        if name == _UNLINKABLE:
            state.refused.append(text[:60])
        elif name in (*_ALWAYS, *_UNLESS) or "." in name:
            state.asked[name] = text
        else:
            state.asked[f"{page if name == 'section' else section}.{name}"] = text
