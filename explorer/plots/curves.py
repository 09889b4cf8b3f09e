"""Rates in their 95% bands, and learning curves."""

from collections.abc import Mapping
from typing import Any

import holoviews as hv
import numpy as np
from numpy.typing import NDArray

from explorer.core.classifier import Classifier
from explorer.core.rates import Rate
from explorer.plots import cards
from explorer.plots.style import BLUE, CHART, LAYER, ORANGE, PALETTE, as_label, dotted_line, percent_axis, side_by_side
from explorer.threats.norms import NORMS, describe_norm
from explorer.training.card import describe_card, validation_count
from explorer.training.result import TrainingResult

History = list[dict[str, float]]
_VALIDATIONS = {
    "accuracy": ("Clean", BLUE),
    "pgd_accuracy": ("Under PGD-10", ORANGE),
    "noisy_accuracy": ("Under noise", PALETTE[2]),
}


def rate_layers(points: NDArray[np.float64], x: str, y: str, colour: str) -> list[hv.Element]:
    """A line inside its 95% band, from rows of x, rate, low and high."""
    return [
        hv.Area(points[:, [0, 2, 3]], x, ["low", "high"]).opts(color=colour, fill_alpha=0.14, line_alpha=0, **LAYER),
        hv.Curve(points[:, :2], x, y).opts(color=colour, line_width=2.5, **LAYER),
    ]


def budget_axis(norm: str, largest: float) -> tuple[int, str]:
    """What to multiply budgets by, and the axis's label."""
    unit = 255 if NORMS[norm].per_pixel and largest < 0.1 else 1
    return unit, f"Budget ε in {describe_norm(norm)}" + (", in 255ths" if unit == 255 else "")


def rate_curves(
    lines: Mapping[str, Mapping[Any, Rate]],
    colours: Mapping[str, str],
    *,
    legend: bool = False,
    points: bool = False,
    mark: float | None = None,
    height: int = 270,
) -> hv.Overlay:
    """For each name, its rate at each x, in a 95% band."""
    layers = []
    for name, rates in lines.items():
        rows = np.array([(x, rate.value, *rate.interval) for x, rate in rates.items()]).reshape(-1, 4)
        band, line = rate_layers(rows, "x", "rate", colours[name])
        layers += [band, line.relabel(as_label(name)).opts(show_legend=True, backend="bokeh") if legend else line]
        layers += [hv.Scatter(rows[:, :2], "x", "rate").opts(color=colours[name], size=6, **LAYER)] if points else []
    layers += [] if mark is None else [dotted_line(mark)]
    shown = {"show_legend": legend, "legend_position": "bottom_left"}
    return hv.Overlay(layers).opts(ylim=(-0.02, 1.02), height=height, **LAYER | percent_axis() | CHART | shown)


def loss_curve(history: History) -> hv.Overlay:
    rows = np.array([(each["epoch"], each["loss"]) for each in history]).reshape(-1, 2)
    layers = [
        hv.Curve(rows, "epoch", "loss").opts(color=BLUE, line_width=2.5, **LAYER),
        hv.Scatter(rows, "epoch", "loss").opts(color=BLUE, size=6, **LAYER),
    ]
    limits = {"xlim": _epoch_range(history), "ylim": (0, 1.05 * rows[:, 1].max(initial=0.1))}
    return hv.Overlay(layers).opts(xlabel="Epoch", ylabel="Training loss", height=270, **limits, **LAYER | CHART)


def validation_key(history: History) -> list[tuple[str, str]]:
    return [(label, colour) for name, (label, colour) in _VALIDATIONS.items() if history and name in history[0]]


def validation_curves(history: History, count: int, *, legend: bool = False) -> hv.Overlay:
    lines = {
        label: {each["epoch"]: Rate(round(each[name] * count), count) for each in history if name in each}
        for name, (label, _) in _VALIDATIONS.items()
    }
    lines = {label: line for label, line in lines.items() if line}
    return rate_curves(lines, dict(_VALIDATIONS.values()), legend=legend, points=True).opts(
        xlabel="Epoch", ylabel=f"Validation accuracy, n = {count:,}", xlim=_epoch_range(history), backend="bokeh"
    )


def _epoch_range(history: History) -> tuple[float, float]:
    return 0.5, max(len(history), 5) + 0.5


def learning_curves(result: TrainingResult) -> hv.Layout:
    figures = [loss_curve(result.history)]
    figures += (
        [validation_curves(result.history, result.validation_count, legend=True)] if result.validation_count else []
    )
    return side_by_side(figures)


def card_figures(model: Classifier) -> list[hv.Overlay]:
    history = model.card.get("history")
    return [loss_curve(history), validation_curves(history, validation_count(model.card))] if history else []


def card_text(card: dict[str, Any]) -> str:
    lines = describe_card(card) or ["This model has no card: it was not trained here."]
    key = cards.legend(validation_key(card.get("history", [])))
    return key + "".join(map(cards.paragraph, lines)) + cards.command(card.get("command", ""))
