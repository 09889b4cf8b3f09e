"""Distributions of one quantity over several sets of images."""

from collections.abc import Mapping

import holoviews as hv
import numpy as np
from torch import Tensor

from explorer.plots.style import CHART, LAYER, dotted_line


def histograms(
    values: Mapping[str, Tensor],
    colours: Mapping[str, str],
    label: str,
    *,
    legend: bool = False,
    mark: float | None = None,
    height: int = 270,
) -> hv.Overlay:
    """Outlines on shared bins. NaNs are left out."""
    finite = {name: each[each.isfinite()].numpy() for name, each in values.items()}
    together = np.concatenate(list(finite.values()))
    edges = np.histogram_bin_edges(together, int(np.clip(np.sqrt(len(together)), 5, 30)))
    layers = []
    for name, each in finite.items():
        outline = np.repeat(edges, 2), np.pad(np.repeat(np.histogram(each, edges)[0], 2), 1)
        line = hv.Curve(outline, "value", "images", label=name if legend else "")
        layers += [
            hv.Area(outline, "value", "images").opts(color=colours[name], fill_alpha=0.2, line_alpha=0, **LAYER),
            line.opts(color=colours[name], line_width=2, **LAYER | {"show_legend": legend}),
        ]
    layers += [] if mark is None else [dotted_line(mark)]
    return hv.Overlay(layers).opts(
        xlabel=label, ylabel="Images", ylim=(0, None), height=height, **LAYER | CHART | {"show_legend": legend}
    )
