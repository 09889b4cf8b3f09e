"""Colours that colour-blind readers can tell apart, on light and dark backgrounds alike."""

BLUE, ORANGE, GREY = "#2b83ca", "#e2661a", "#8a919c"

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
