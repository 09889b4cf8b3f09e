"""The course of an architecture search."""

import holoviews as hv
import numpy as np
from bokeh.models import HoverTool

from explorer.nas.result import SearchResult
from explorer.plots.curves import PERCENT_AXIS
from explorer.plots.style import BLUE, CHART, SERIES


def operation_colours(result: SearchResult) -> dict[str, str]:
    return dict(zip(result.operations, SERIES, strict=False))


def edge_title(edge: str) -> str:
    _, cell, _, source, node = edge.split("_")
    return f"Cell {cell}, {source} → {node}"


def edge_bands(result: SearchResult, edge: str, height: int = 200) -> hv.Overlay:
    """Each operation's band from LCB to UCB around its score, with a cross on the UCB that got it pruned."""
    column = result.edges.index(edge)
    bands, scores, crosses = [], [], []
    for index, (name, colour) in enumerate(operation_colours(result).items()):
        lower, upper = result.lower[:, column, index].numpy(), result.upper[:, column, index].numpy()
        alive = ~np.isnan(lower)
        x, lower, upper = alive.nonzero()[0] + 1, lower[alive], upper[alive]
        if len(x) == 0:
            continue
        is_pruned = result.history[x[-1] - 1]["pruned"].get(edge) == name
        shared = {"operation": name, "colour": colour}
        bands.append({"x": np.r_[x, x[::-1]], "y": np.r_[lower, upper[::-1]], **shared})
        scores.append({"x": x, "y": (lower + upper) / 2, **shared})
        if is_pruned:
            crosses.append((x[-1], upper[-1], name, colour))
    described = ["operation", "colour"]
    shared_style = {"color": "colour", "show_legend": False, "backend": "bokeh"}
    layers = [
        hv.Polygons(bands, vdims=described).opts(
            fill_alpha=0.13, line_color="colour", line_alpha=0.35, line_width=0.6, **shared_style
        ),
        hv.Contours(scores, vdims=described).opts(
            line_width=1.6, tools=[HoverTool(tooltips="@operation")], **shared_style
        ),
        hv.Points(crosses, vdims=described).opts(marker="x", size=10, line_width=2.5, **shared_style),
    ]
    state = "kept" if result.operations_left == 1 else "leading"
    margin = 2.4 * result.settings["exploration"]
    return hv.Overlay(layers).opts(
        title=f"{edge_title(edge)}: {result.architecture[edge]} {state}",
        xlabel="Evaluation",
        ylabel="LCB to UCB",
        xlim=(0, result.total_evaluations + 3),
        ylim=(-margin / 2, 1 + margin),
        height=height,
        show_legend=False,
        **CHART,
    )


def reward_curve(result: SearchResult, height: int = 200) -> hv.Overlay:
    frame = result.to_frame()
    dots = hv.Scatter(frame, "evaluation", "reward").opts(color=BLUE, size=4, backend="bokeh")
    return hv.Overlay([dots]).opts(
        title=f"Reward: accuracy under FGSM (n = {result.settings['validation_count']})",
        xlabel="Evaluation",
        ylabel="Reward",
        xlim=(0, result.total_evaluations + 3),
        ylim=(0, 1),
        height=height,
        **PERCENT_AXIS | CHART,
    )


def search_figure(result: SearchResult) -> hv.Layout:
    names = [
        (0, -place, name, colour) for place, (name, colour) in enumerate(operation_colours(result).items())
    ]
    key = hv.Labels(names, vdims=["operation", "colour"]).opts(
        text_color="colour", xaxis=None, yaxis=None, padding=0.1, height=200, **CHART | {"show_grid": False}
    )
    figures = [*(edge_bands(result, edge) for edge in result.edges), reward_curve(result), key]
    return hv.Layout(figures).cols(3).opts(shared_axes=False, sizing_mode="stretch_width", backend="bokeh")
