"""Numbered buttons, of which a click chooses one: the gallery of failures, or a search's edges."""

from typing import Any

import param
from panel.custom import JSComponent

from explorer.plots.cards import STYLESHEET


class Gallery(JSComponent):
    markup = param.String(doc="From `cards.gallery` or `cells.overview`, which escape their text.")
    selected = param.Integer(-1)

    _esm = "gallery.js"
    _stylesheets = [STYLESHEET]  # noqa: RUF012

    def _handle_msg(self, index: Any) -> None:
        # Also on the image that is selected already, which may be showing another attack.
        with param.discard_events(self):
            self.selected = -1
        self.selected = int(index)
