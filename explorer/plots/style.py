"""Colours that colour-blind readers can tell apart, on light and dark backgrounds alike."""

BLUE, ORANGE, GREEN, GREY = "#2b83ca", "#e2661a", "#009e73", "#8a919c"
# Okabe and Ito's palette with a grey for its black, its yellow darkened, and an indigo added.
SERIES = ("#e69f00", "#56b4e9", "#8a919c", "#009e73", "#b8ae1c", "#0072b2", "#d55e00", "#cc79a7", "#7b5cd6")

CHART = {
    "backend": "bokeh",
    "responsive": True,
    "show_grid": True,
    "gridstyle": {"grid_line_alpha": 0.5},
    "fontsize": {"title": "13px", "labels": "13px", "ticks": "12px", "legend": "12px"},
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
    "shared_axes": False,
    "fontsize": {"title": "13px", "ticks": "12px", "clabel": "12px"},
}
