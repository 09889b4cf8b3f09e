"""A plot that is built once and then only gets new data, so that it neither flickers nor loses its zoom."""

import holoviews as hv
import panel as pn


class LivePlot(pn.viewable.Viewer):
    """Every figure shown must have the same layers as the first."""

    def __init__(self, figure: hv.Overlay, width: int | None = None) -> None:
        super().__init__()
        self._pipe = hv.streams.Pipe(figure)
        dynamic = hv.DynamicMap(lambda data: data, streams=[self._pipe])
        pane = pn.pane.HoloViews(dynamic, sizing_mode="stretch_width", linked_axes=False, margin=(0, 4))
        self._box = pn.Column(pane, width=width, sizing_mode="stretch_width" if width is None else None)

    def __panel__(self) -> pn.Column:
        return self._box

    def draw(self, figure: hv.Overlay) -> None:
        self._pipe.send(figure)
