"""Certified accuracy against radius, and learning curves."""

import holoviews as hv
import numpy as np
from numpy.typing import NDArray

from explorer.plots.style import BLUE, CHART, LAYER, ORANGE, percent_axis
from explorer.smoothing.result import CertificationResult
from explorer.training.result import TrainingResult


def certified_curves(results: dict[str, CertificationResult | None]) -> hv.Overlay:
    """A curve for each colour, with its 95% band and the ceiling that n sets. None leaves a colour empty."""
    present = [each for each in results.values() if each is not None]
    layers = [layer for colour, result in results.items() for layer in _certified_layers(result, colour)]
    return hv.Overlay(layers).opts(
        xlabel="L2 radius, in pixel units",
        ylabel=f"Certified {present[-1].rate_name if present else 'accuracy'}",
        xlim=(0, 1.08 * max([0.01, *(each.ceiling for each in present)])),
        ylim=(0, 1),
        height=380,
        show_legend=False,
        framewise=True,
        **percent_axis() | CHART,
    )


def certified_curve(result: CertificationResult) -> hv.Overlay:
    return certified_curves({BLUE: result})


def rate_layers(points: NDArray[np.float64], x: str, y: str, colour: str) -> list[hv.Element]:
    """A line inside its 95% band, from rows of x, rate, low and high."""
    return [
        hv.Area(points[:, [0, 2, 3]], x, ["low", "high"]).opts(color=colour, fill_alpha=0.14, line_alpha=0, **LAYER),
        hv.Curve(points[:, :2], x, y).opts(color=colour, line_width=2.5, **LAYER),
    ]


def _certified_layers(result: CertificationResult | None, colour: str) -> list[hv.Element]:
    steps, ceiling = np.empty((0, 4)), np.empty((0, 2))
    if result is not None:
        radii = np.unique([0.0, *result.radii[result.predictions == result.labels].tolist(), result.ceiling])
        rates = [result.rate_at(each) for each in radii]
        # The rate at each radius holds all the way from the radius before it.
        levels = np.repeat([(rate.value, *rate.interval) for rate in rates], 2, axis=0)
        steps = np.column_stack([np.repeat([0.0, *radii], 2)[1:-1], levels])
        ceiling = np.array([[result.ceiling, 0], [result.ceiling, 1]])
    return [
        *rate_layers(steps, "radius", "certified", colour),
        hv.Curve(ceiling, "radius", "certified").opts(color=colour, line_dash="dotted", **LAYER),
    ]


def learning_curves(result: TrainingResult) -> hv.Layout:
    frame = result.to_frame()

    def line(name: str, colour: str) -> hv.Overlay:
        curve = hv.Curve(frame, "epoch", name, label=name.replace("_", " ")).opts(color=colour, backend="bokeh")
        return curve * hv.Scatter(frame, "epoch", name).opts(color=colour, size=6, backend="bokeh")

    figures = [line("loss", BLUE).opts(ylabel="Training loss", show_legend=False, height=280, **CHART)]
    if names := [name for name in frame if name.endswith("accuracy")]:
        accuracies = hv.Overlay([line(name, colour) for name, colour in zip(names, (BLUE, ORANGE), strict=False)])
        label = f"Validation accuracy (n = {result.validation_count:,})"
        figures.append(
            accuracies.opts(ylabel=label, legend_position="bottom_right", height=280, **percent_axis() | CHART)
        )
    return hv.Layout(figures).opts(shared_axes=False, backend="bokeh")
