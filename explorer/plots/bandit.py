"""The course of an architecture search."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np
from numpy.typing import NDArray

from explorer.nas.result import SearchResult
from explorer.plots.style import BLUE, CHART, GREY, LAYER, ORANGE, percent_axis


class Course(NamedTuple):
    """One operation's bounds on one edge, from its first trial to its pruning."""

    lane: int
    evaluations: NDArray[np.int64]
    lower: NDArray[np.float32]
    upper: NDArray[np.float32]
    is_pruned: bool

    @property
    def colour(self) -> str:
        return GREY if self.is_pruned else BLUE


def courses(result: SearchResult, edge: str) -> Iterator[Course]:
    column = result.edges.index(edge)
    pruned = {entry["pruned"].get(edge) for entry in result.history}
    for lane, name in enumerate(result.operations):
        lower, upper = result.lower[:, column, lane].numpy(), result.upper[:, column, lane].numpy()
        if (alive := ~np.isnan(lower)).any():
            yield Course(lane, alive.nonzero()[0] + 1, lower[alive], upper[alive], name in pruned)


def edge_title(edge: str) -> str:
    _, cell, _, source, node = edge.split("_")
    return f"Cell {cell}: {source}→{node}"


def edge_bands(result: SearchResult, edge: str, height: int = 400) -> hv.Overlay:
    """A lane for each operation, all on one scale, with its band from LCB to UCB and the edge's lowest UCB."""
    found = list(courses(result, edge))
    low, high = _span(found)
    lowest_upper = np.nanmin(result.upper[:, result.edges.index(edge)].numpy(), axis=1)

    def placed(course: Course, values: Any) -> Any:
        return 1.05 * ((values - low) / (high - low) - 0.5) - course.lane

    bands, thresholds, crosses = [], [], []
    for each in found:
        x = each.evaluations
        outline = placed(each, np.r_[each.lower, each.upper[::-1]])
        bands.append({"x": np.r_[x, x[::-1]], "y": outline, "colour": each.colour})
        thresholds.append((x, placed(each, lowest_upper[x - 1])))
        if each.is_pruned:
            crosses.append((x[-1], placed(each, each.upper[-1])))
    layers = [
        hv.Polygons(bands, vdims="colour").opts(color="colour", line_color="colour", fill_alpha=0.4, **LAYER),
        hv.Path(thresholds).opts(color=ORANGE, line_width=1.2, **LAYER),
        hv.Points(crosses).opts(marker="x", color=ORANGE, size=12, line_width=3, **LAYER),
    ]
    return hv.Overlay(layers).opts(
        title=f"{edge_title(edge)}, LCB to UCB (each lane spans {low:.2f} to {high:.2f})",
        xlabel="Evaluation",
        xlim=(0, result.total_evaluations + 3),
        yticks=[(-lane, name) for lane, name in enumerate(result.operations)],
        **_lanes(result, height),
    )


def latest_bounds(result: SearchResult, edge: str, height: int = 400) -> hv.Overlay:
    """The right-hand end of each band in `edge_bands`, on an axis of its own."""
    found = list(courses(result, edge))
    ends = [(each.lower[-1], -each.lane, each.upper[-1], -each.lane, each.colour) for each in found]
    scores = [((lower + upper) / 2, lane, colour) for lower, lane, upper, _, colour in ends]
    layers = [
        hv.Segments(ends, vdims="colour").opts(color="colour", line_width=12, line_alpha=0.45, **LAYER),
        hv.Points(scores, ["x0", "y0"], "colour").opts(color="colour", size=8, **LAYER),
    ]
    title = "Now, or when pruned"
    return hv.Overlay(layers).opts(
        title=title, xlabel="LCB, score and UCB", xlim=_span(found), yaxis=None, **_lanes(result, height)
    )


def _span(found: list[Course]) -> tuple[float, float]:
    return float(min(each.lower.min() for each in found)) - 0.01, float(max(each.upper.max() for each in found)) + 0.01


def _lanes(result: SearchResult, height: int) -> dict[str, Any]:
    return {
        "ylabel": "",
        "ylim": (0.4 - len(result.operations), 0.6),
        "height": height,
        **LAYER | CHART,
        "gridstyle": {"xgrid_line_alpha": 0.5, "ygrid_line_alpha": 0},
    }


def reward_curve(result: SearchResult, height: int = 260) -> hv.Overlay:
    dots = hv.Scatter(result.to_frame(), "evaluation", "reward").opts(color=BLUE, size=4, **LAYER)
    return hv.Overlay([dots]).opts(
        title=f"Reward: accuracy under FGSM (n = {result.settings['validation_count']})",
        xlabel="Evaluation",
        ylabel="Reward",
        xlim=(0, result.total_evaluations + 3),
        height=height,
        **LAYER | percent_axis() | CHART,
    )


def bounds_table(result: SearchResult) -> tuple[list[str], list[list[str]]]:
    """Every operation on every edge: its bounds, or the evaluation after which it was pruned."""
    rows = [[name, *("untried" for _ in result.edges)] for name in result.operations]
    for column, edge in enumerate(result.edges, 1):
        for each in courses(result, edge):
            bounds = f"{each.lower[-1]:.2f} to {each.upper[-1]:.2f}"
            rows[each.lane][column] = f"× at {each.evaluations[-1]}" if each.is_pruned else bounds
    return ["LCB to UCB", *map(edge_title, result.edges)], rows


def search_figure(result: SearchResult) -> hv.Layout:
    figures = [*(edge_bands(result, edge, 320) for edge in result.edges), reward_curve(result)]
    return hv.Layout(figures).cols(2).opts(shared_axes=False, sizing_mode="stretch_width", backend="bokeh")
