"""The reverse attack: one image's descent, and its worth over a whole set."""

import holoviews as hv
import numpy as np

from explorer.core.rates import Mean, Rate
from explorer.plots import cards
from explorer.plots.curves import budget_axis, rate_curves
from explorer.plots.histograms import histograms
from explorer.plots.style import BLUE, CHART, GREY, LAYER, ORANGE, STAGE_COLOURS
from explorer.reversal.comparison import STAGES, TREATMENTS, ReversalComparison
from explorer.reversal.result import ReversalResult

BUDGET_COLOURS = dict(zip(TREATMENTS, (ORANGE, BLUE), strict=False))


def loss_path(result: ReversalResult | None, step: int = 0) -> hv.Overlay:
    """The first image's consistency loss at each step, with the clean image's as a dotted line."""
    path = clean = np.empty((0, 2))
    if result is not None and result.path_losses is not None:
        path = np.array(list(enumerate(result.path_losses[0].tolist())))
        if result.clean_losses is not None:
            clean = np.array([(each, float(result.clean_losses[0])) for each in (0, len(path) - 1)])
    layers = [
        hv.Curve(clean, "step", "consistency").opts(color=GREY, line_dash="dotted", line_width=2, **LAYER),
        hv.Curve(path, "step", "consistency").opts(color=BLUE, line_width=2.5, **LAYER),
        hv.Scatter(path[step : step + 1], "step", "consistency").opts(color=BLUE, size=12, **LAYER),
    ]
    return hv.Overlay(layers).opts(
        title="Dotted: the clean image",
        xlabel="Step",
        ylabel="Consistency loss",
        xlim=(-0.3, max(len(path) - 0.7, 1)),
        ylim=(0, 1.1 * np.concatenate([path, clean])[:, 1].max(initial=0.1)),
        height=300,
        **LAYER | CHART,
    )


def loss_histograms(result: ReversalComparison, *, legend: bool = False) -> hv.Overlay:
    return histograms(dict(zip(STAGES, result.losses, strict=True)), STAGE_COLOURS, "Consistency loss", legend=legend)


def budget_curves(result: ReversalComparison, *, legend: bool = False) -> hv.Overlay:
    unit, label = budget_axis(result.settings["norm"], max(result.budgets))
    lines = {
        name: {
            unit * eps: Rate.of(right[at]) for eps, right in zip(result.budgets, result.right_by_budget, strict=True)
        }
        for at, name in enumerate(BUDGET_COLOURS)
    }
    rate_name = "Accuracy" if result.labelled else "Agreement"
    return rate_curves(lines, BUDGET_COLOURS, legend=legend, points=True).opts(
        xlabel=label, ylabel=f"{rate_name} under PGD-20 (n = {result.right_by_budget.shape[2]})", backend="bokeh"
    )


def honest_table(result: ReversalComparison) -> str:
    outcomes = result.outcomes()
    columns: dict[str, list[Rate | str | None]] = {name: list(each) for name, each in result.rates().items()}
    columns["Gain, in points"] = [f"{result.gain(each):+.1f}" for each in outcomes]
    columns["n"] = [f"{len(row[0]):,}" for row in outcomes.values() if row[0] is not None]
    return (
        cards.paragraph(result.summary()[0], "heading")
        + cards.rate_table(outcomes, columns)
        + cards.paragraph(" ".join(result.caveats()), "muted")
    )


def comparison_figures(result: ReversalComparison, *, legend: bool = False) -> list[hv.Overlay]:
    return [loss_histograms(result, legend=legend), budget_curves(result, legend=legend)]


def mean_cancellation(result: ReversalComparison) -> str:
    text = (
        f"Against PGD-20, the reversal's mean cosine with the attack's opposite is {Mean.of(result.cosines):.3f}, and "
        f"it leaves the image {Mean.of(result.norms_left):.3f} times as far from the clean one."
    )
    return cards.paragraph(text) if Mean.of(result.cosines).count else ""
