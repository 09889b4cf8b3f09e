"""Numbered buttons, of which a click chooses one: the gallery of failures, or a search's edges."""

from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent

from explorer.plots.cards import STYLESHEET


class Gallery(JSComponent):
    markup = param.String(doc="From `cards.gallery` or `cells.overview`, which escape their text.")
    selected = param.Integer(-1)

    _esm = "gallery.js"
    _stylesheets = [STYLESHEET]  # noqa: RUF012

    def __init__(self, on_click: Callable[[int], None]) -> None:
        super().__init__(sizing_mode="stretch_width", margin=(0, 10))
        self._on_click = on_click

    def _handle_msg(self, index: Any) -> None:
        self._on_click(int(index))
