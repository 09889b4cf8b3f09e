"""A visitor: one browser tab, which outlives the session that a reload ends."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from typing import Any

import panel as pn

from explorer.app.access import is_local

_BY_DOCUMENT: dict[Any, "Visitor"] = {}


class Visitor:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe()
        """Known to this tab alone, and never part of a link."""
        self.is_local = is_local()
        self.on_leaving: list[Callable[[], object]] = []
        self._document: Any = None
        self._is_drawn = False
        self._waiting: deque[Callable[[], None]] = deque()

    def move_to_this_session(self) -> None:
        document = self._document = pn.state.curdoc
        _BY_DOCUMENT[document], self._is_drawn = self, False
        pn.state.on_session_destroyed(lambda _: self._session_ended(document))
        pn.state.onload(self._drawn)

    def _drawn(self) -> None:
        self._is_drawn = True
        self._catch_up()

    def _catch_up(self) -> None:
        # Panel drops the changes that are made while the browser is still drawing the page.
        while self._is_drawn and self._waiting:
            self._waiting.popleft()()

    def _post(self, callback: Callable[[], None]) -> None:
        self._waiting.append(callback)
        self._document.add_next_tick_callback(self._catch_up)

    def _session_ended(self, document: Any) -> None:
        _BY_DOCUMENT.pop(document, None)
        if document is self._document:
            while self.on_leaving:
                self.on_leaving.pop()()

    def page_thread(self) -> Callable[[Callable[[], None]], object]:
        """A thread-safe way to run a callback where this visitor's page may be changed."""
        if self._document is not None:
            return self._post
        try:
            return asyncio.get_running_loop().call_soon_threadsafe
        except RuntimeError:  # A script has no loop, so results arrive only in `Tasks.wait`.
            return lambda callback: None


def current_visitor() -> Visitor:
    """Outside a server, nobody needs telling apart, and each call gives a new one."""
    if not in_session():
        return Visitor()
    if pn.state.curdoc not in _BY_DOCUMENT:
        Visitor().move_to_this_session()
    return _BY_DOCUMENT[pn.state.curdoc]


def in_session() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None
