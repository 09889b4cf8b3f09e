"""Colours that colour-blind readers can tell apart, on light and dark backgrounds alike."""

import textwrap
from typing import Any

import holoviews as hv
from bokeh.models import NumeralTickFormatter

BLUE, ORANGE, GREY = "#2b83ca", "#e2661a", "#8a919c"
PALETTE = (GREY, BLUE, "#009e73", "#cc79a7", "#d9a400", ORANGE, "#56b4e9", "#8c6bd1")
MANY_COLOURS = (BLUE, ORANGE, *PALETTE[2:5], *PALETTE[6:], "#a6761d", "#d33f3f", "#7cb342", GREY)
STAGE_COLOURS = {"Clean": GREY, "Attacked": ORANGE, "Reversed": BLUE}

CHART = {
    "backend": "bokeh",
    "responsive": True,
    "show_grid": True,
    "gridstyle": {"grid_line_alpha": 0.5},
    "fontsize": {"title": "13px", "labels": "13px", "ticks": "12px", "legend": "12px"},
    # Legends lie inside their plots, as Bokeh's grids and its export misplace those beside them.
    "legend_opts": {"background_fill_alpha": 0.55, "border_line_alpha": 0, "spacing": 0, "padding": 4, "margin": 4},
    "shared_axes": False,
    "active_tools": [],
    "backend_opts": {
        "toolbar.autohide": True,
        "toolbar.logo": None,
        "xaxis.axis_label_text_font_style": "normal",
        "yaxis.axis_label_text_font_style": "normal",
    },
}
PICTURE = {
    "backend": "bokeh",
    "xaxis": None,
    "yaxis": None,
    "padding": 0,
    "toolbar": None,
    "shared_axes": False,
    "fontsize": {"title": "13px", "ticks": "12px", "clabel": "12px"},
}
_LETTER_WIDTH = 7
LAYER = {"show_legend": False, "framewise": True, "backend": "bokeh"}


def side_by_side(figures: list[hv.Overlay]) -> hv.Layout:
    return hv.Layout(figures).opts(shared_axes=False, sizing_mode="stretch_width", backend="bokeh")


def dotted_line(x: float) -> hv.VLine:
    return hv.VLine(x).opts(color=GREY, line_dash="dotted", line_width=1.5, backend="bokeh")


def percent_axis(axes: str = "y") -> dict[str, Any]:
    """A formatter can belong to one document only, so a hook makes a new one each time that the figure is drawn."""

    def show_percent(plot: Any, _: Any) -> None:
        for axis in (plot.handles[f"{each}axis"] for each in axes):
            if not isinstance(axis.formatter, NumeralTickFormatter):
                axis.formatter = NumeralTickFormatter(format="0%")

    return {"hooks": [show_percent]}


def as_label(text: str, width: int | None = None) -> str:
    """On as many lines as it needs in `width` pixels, since Bokeh would cut it.

    Bokeh typesets what lies between $$ signs, and users' names must stay text.
    """
    text = text if width is None else textwrap.fill(text, width // _LETTER_WIDTH)
    return text.replace("$", "$\u200b")


def as_title(text: str, width: int | None = None) -> str:
    """HoloViews also fills in {fields} in titles."""
    return as_label(text, width).replace("{", "{{").replace("}", "}}")
