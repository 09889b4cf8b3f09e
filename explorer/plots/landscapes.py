"""The loss around one image."""

import holoviews as hv
import numpy as np
from bokeh.models import HoverTool

from explorer.attacks.landscape import LandscapeResult
from explorer.plots.style import CHART, LAYER, as_title


def loss_map(result: LandscapeResult, row: int, side: int = 220) -> hv.Overlay:
    """The label's cross-entropy, with the decision boundary as a white line."""
    offsets = result.offsets.numpy().astype(float)
    half_cell = (offsets[1] - offsets[0]) / 2
    low, high = offsets[0] - half_cell, offsets[-1] + half_cell
    losses, margins = (
        hv.Image(each[row].numpy()[::-1], bounds=(low, low, high, high), vdims="loss")
        for each in (result.losses, result.margins)
    )
    values = result.margins[row]
    boundary = hv.operation.contours(margins, levels=[0.0]) if values.min() < 0 < values.max() else hv.Contours([])
    marks = [(0, 0, "clean"), (1, 0, "attack")]
    layers = [
        losses.opts(
            cmap="viridis",
            colorbar=True,
            clabel="Cross-entropy",
            colorbar_opts={"width": 12, "title_text_font_style": "normal"},
            tools=[HoverTool(tooltips=[("loss", "@image")])],
            **LAYER,
        ),
        hv.Path(boundary.split(datatype="array", dimensions=["x", "y"])).opts(color="white", line_width=2, **LAYER),
        hv.Points(np.array([[0, 0], [1, 0]])).opts(color="white", line_color="black", size=8, **LAYER),
        hv.Labels(marks).opts(text_color="white", text_font_size="11px", yoffset=0.09 * (high - low), **LAYER),
    ]
    return hv.Overlay(layers).opts(
        title=as_title(f"Loss of {result.classes[result.labels[row]]}", side),
        xlabel="Along the attack",
        ylabel="Along random noise",
        xticks=3,
        yticks=3,
        frame_width=side,
        frame_height=side,
        xlim=(low, high),
        ylim=(low, high),
        toolbar=None,
        **LAYER | CHART | {"responsive": False, "show_grid": False},
    )
