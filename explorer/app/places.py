"""Places on a page for what is slow to draw. Each is drawn again only if it is given something else."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import holoviews as hv
import panel as pn

from explorer.app.widgets import html_pane, row


class Place:
    """Holds HTML, in a pane of its own or as the `markup` of a component."""

    def __init__(self, widget: Any = None, **layout: Any) -> None:
        self.widget: Any = html_pane(**layout) if widget is None else widget
        self._drawn: object = None

    def draw(self, make: Callable[..., Any], subject: Any, *arguments: Any, **options: Any) -> None:
        """Show what `make` makes of the rest, or nothing if `subject` is None. Results compare by identity."""
        if self._drawn != (wanted := (make, subject, arguments, options)):
            self._show(None if subject is None else make(subject, *arguments, **options))
            self._drawn = wanted

    def _show(self, made: Any) -> None:
        setattr(self.widget, "object" if isinstance(self.widget, pn.pane.HTML) else "markup", made or "")


class Charts(Place):
    """Figures side by side, which share the width unless their frames are `fixed`.

    A `live` one takes new data without a flicker, for as long as only the data, the limits and the title change.
    """

    def __init__(self, count: int = 1, *, live: bool = False, fixed: bool = False, least: int = 230) -> None:
        layout = {} if fixed else {"sizing_mode": "stretch_width", "min_width": least}
        self._panes = [pn.pane.HoloViews(linked_axes=False, margin=(0, 4), **layout) for _ in range(count)]
        self._is_live, self._outlines = live, [""] * count
        super().__init__(pn.Row(*self._panes) if fixed else row(*self._panes, min_width=least + 8))

    def _show(self, made: Any) -> None:
        figures = [] if made is None else [made] if isinstance(made, hv.Overlay) else list(made)
        for at, (pane, figure) in enumerate(zip_longest(self._panes, figures)):
            outline = _outline(figure) if self._is_live and figure is not None else ""
            if not outline:
                pane.object = figure
            elif outline == self._outlines[at]:
                pane.object.event(data=figure)
            else:
                pane.object = hv.DynamicMap(lambda data: data, streams=[hv.streams.Pipe(figure)])
            self._outlines[at] = outline


def figure_in(pane: pn.pane.HoloViews) -> Any:
    return pane.object.streams[0].data if isinstance(pane.object, hv.DynamicMap) else pane.object


def _outline(figure: hv.Overlay) -> str:
    changing = ("xlim", "ylim", "title", "hooks")
    options = [item for each in (figure, *figure) for item in each.opts.get(backend="bokeh").kwargs.items()]
    # Bokeh can paint a layer of paths before it has noticed that there are fewer of them, and then fails.
    layers = [len(each.data) if isinstance(each, hv.Path) else type(each) for each in figure]
    return repr([layers, [item for item in options if item[0] not in changing]])
