"""The course of an architecture search."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import holoviews as hv
import numpy as np
from numpy.typing import NDArray

from explorer.models.cells import edge_place
from explorer.nas.result import RULE_NAMES, SearchResult
from explorer.plots.style import BLUE, CHART, GREY, LAYER, ORANGE, as_label, as_title, side_by_side

_BASELINE_COLOURS = {"ucb": ORANGE, "random": GREY}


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
    place = edge_place(edge)
    return edge if place is None else f"Cell {place[0]}, {place[1]}→{place[2]}"


def edge_bands(result: SearchResult, edge: str, height: int = 310) -> hv.Overlay:
    """A lane for each operation, all on one scale, with its band from LCB to UCB and the edge's lowest UCB."""
    found = list(courses(result, edge))
    low, high = _span(found)
    lowest_upper = np.nanmin(result.upper[:, result.edges.index(edge)].numpy(), axis=1)

    def placed(course: Course, values: Any) -> Any:
        return 1.05 * ((values - low) / (high - low) - 0.5) - course.lane

    bands, scores, thresholds, crosses = [], [], [], []
    for each in found:
        x = each.evaluations
        outline = placed(each, np.r_[each.lower, each.upper[::-1]])
        bands.append({"x": np.r_[x, x[::-1]], "y": outline, "colour": each.colour})
        scores.append((x, placed(each, (each.lower + each.upper) / 2)))
        thresholds.append((x, placed(each, lowest_upper[x - 1])))
        if each.is_pruned:
            crosses.append((x[-1], placed(each, each.upper[-1])))
    layers = [
        hv.Polygons(bands, vdims="colour").opts(color="colour", line_color="colour", fill_alpha=0.4, **LAYER),
        hv.Path(scores).opts(color=BLUE, line_width=1.2, **LAYER),
        hv.Path(thresholds).opts(color=ORANGE, line_width=1.2, **LAYER),
        hv.Points(crosses).opts(marker="x", color=ORANGE, size=12, line_width=3, **LAYER),
    ]
    return hv.Overlay(layers).opts(
        title=as_title(f"{edge_title(edge)}; a lane spans {low:.2f} to {high:.2f}"),
        xlabel="Evaluation",
        xlim=(0, result.total_evaluations + 3),
        yticks=[(-lane, as_label(name)) for lane, name in enumerate(result.operations)],
        **_lanes(result, height),
    )


def _span(found: list[Course]) -> tuple[float, float]:
    low, high = float(min(each.lower.min() for each in found)), float(max(each.upper.max() for each in found))
    return (low, high) if high > low else (low - 0.01, high + 0.01)


def _lanes(result: SearchResult, height: int) -> dict[str, Any]:
    return {
        "ylabel": "",
        "ylim": (0.4 - len(result.operations), 0.6),
        "height": height,
        **LAYER | CHART,
        "gridstyle": {"xgrid_line_alpha": 0.5, "ygrid_line_alpha": 0},
    }


def reward_key(result: SearchResult) -> list[tuple[str, str]]:
    return [(result.rule_name, BLUE), *((RULE_NAMES[rule], _BASELINE_COLOURS[rule]) for rule in result.baselines)]


def reward_curves(result: SearchResult, *, legend: bool = False, height: int = 260) -> hv.Overlay:
    """Each reward as a dot, and for each rule the mean of its last ten."""
    rewards = [entry["reward"] for entry in result.history]
    lines = [(result.rule_name, BLUE, rewards)] + [
        (RULE_NAMES[rule], colour, result.baselines.get(rule, {}).get("rewards", [])[: len(rewards)])
        for rule, colour in _BASELINE_COLOURS.items()
    ]
    layers = [
        hv.Scatter(list(enumerate(rewards, 1)), "evaluation", "reward").opts(color=BLUE, size=3, alpha=0.5, **LAYER)
    ]
    for name, colour, values in lines:
        means = [(end, np.mean(values[max(0, end - 10) : end])) for end in range(1, len(values) + 1)]
        line = hv.Curve(means, "evaluation", "mean", label=name if legend and values else "")
        layers.append(line.opts(color=colour, line_width=2, **LAYER | {"show_legend": legend and bool(values)}))
    low, high = (pick(each for *_, values in lines for each in values) for pick in (min, max))
    margin = 0.05 * (high - low) or 0.01
    shown = {"show_legend": legend, "legend_position": "bottom_right"}
    return hv.Overlay(layers).opts(
        xlabel="Evaluation",
        ylabel="Reward",
        ylim=(low - margin, high + margin),
        xlim=(0, result.total_evaluations + 3),
        height=height,
        **LAYER | CHART | shown,
    )


def space_curve(result: SearchResult, height: int = 260) -> hv.Overlay:
    left = len(result.operations) - np.cumsum([False, *(bool(entry["pruned"]) for entry in result.history)])
    digits = len(result.edges) * np.log10(left)
    line = hv.Curve(list(enumerate(digits)), "evaluation", "digits").opts(
        color=BLUE, line_width=2.5, interpolation="steps-post", **LAYER
    )
    return hv.Overlay([line]).opts(
        xlabel="Evaluation",
        ylabel="Architectures left, log₁₀",
        xlim=(0, result.total_evaluations + 3),
        ylim=(0, 1.05 * digits[0]),
        height=height,
        **LAYER | CHART,
    )


def search_figure(result: SearchResult, edges: Sequence[int]) -> hv.Layout:
    figures = [
        reward_curves(result, legend=True),
        space_curve(result),
        *(edge_bands(result, result.edges[each]) for each in edges),
    ]
    return side_by_side(figures).cols(2)


def progress_curves(result: SearchResult) -> list[hv.Overlay]:
    return [reward_curves(result), space_curve(result)]
