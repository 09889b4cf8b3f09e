"""Places on a page that are built once, and then drawn into."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import holoviews as hv
import panel as pn


class LivePlot(pn.viewable.Viewer):
    """Only its data changes, so it does not flicker. Every figure must have the same layers as the first."""

    def __init__(self, figure: hv.Overlay, width: int | None = None) -> None:
        super().__init__()
        self._pipe = hv.streams.Pipe(figure)
        self._dynamic = hv.DynamicMap(lambda data: data, streams=[self._pipe])
        pane = pn.pane.HoloViews(self._dynamic, sizing_mode="stretch_width", linked_axes=False, margin=(0, 4))
        self._box = pn.Column(pane, width=width, sizing_mode="stretch_width" if width is None else None)

    def __panel__(self) -> pn.Column:
        return self._box

    def set_visible(self, visible: bool) -> None:
        self._box.visible = visible

    def draw(self, figure: hv.Overlay) -> None:
        self._pipe.send(figure)
        # A plot that is put on the page again starts from the map's cache, which still holds the first figure.
        self._dynamic.reset()


class PlotRow(pn.viewable.Viewer):
    """Figures side by side. Bokeh's own grid collapses inside a Panel row."""

    def __init__(self, count: int, **layout: Any) -> None:
        super().__init__()
        sizing = layout.get("sizing_mode")
        self._panes = [pn.pane.HoloViews(linked_axes=False, margin=(0, 4), sizing_mode=sizing) for _ in range(count)]
        self._row = pn.Row(*self._panes, **layout)

    def __panel__(self) -> pn.Row:
        return self._row

    def draw(self, figures: Iterable[hv.Overlay] = ()) -> None:
        for pane, figure in zip_longest(self._panes, figures):
            pane.object = figure
