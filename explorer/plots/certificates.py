"""Certified accuracy against radius, one image's bound, and certificates beside attacks."""

import math
from collections.abc import Sequence
from itertools import cycle

import holoviews as hv
import numpy as np
from scipy.special import ndtr

from explorer.core.rates import Rate
from explorer.plots import cards
from explorer.plots.curves import rate_layers
from explorer.plots.histograms import histograms
from explorer.plots.style import BLUE, CHART, GREY, LAYER, MANY_COLOURS, ORANGE, as_label, percent_axis
from explorer.smoothing.bracket import BracketResult
from explorer.smoothing.predict import PredictionResult
from explorer.smoothing.result import CertificationResult

_MOST_STEPS = 200


def _steps(result: CertificationResult) -> np.ndarray:
    """Rows of radius, rate, low and high. A large set is drawn at fewer radii, which can only lower its curve."""
    radii = np.unique([0.0, *result.radii[result.predictions == result.labels].tolist()])
    radii = radii[np.unique(np.linspace(0, len(radii) - 1, _MOST_STEPS).round().astype(int))]
    radii = np.append(radii, np.nextafter(np.fmax(result.ceiling, radii[-1]), np.inf))
    rates = [result.rate_at(each) for each in radii]
    # The rate at each radius holds all the way from the radius before it.
    levels = np.repeat([(rate.value, *rate.interval) for rate in rates], 2, axis=0)
    return np.column_stack([np.repeat([0.0, *radii], 2)[1:-1], levels])


def envelope(results: Sequence[CertificationResult], radii: np.ndarray) -> np.ndarray:
    """At each radius, the best whole curve. Choosing a sigma for each image would not be a certificate."""
    return np.array([max(each.accuracy_at(r) for each in results) for r in radii])


def certified_curves(
    results: Sequence[CertificationResult],
    *,
    names: Sequence[str] = (),
    bands: bool = True,
    legend: bool = False,
    height: int = 340,
) -> hv.Overlay:
    """With `bands`: 95% bands, the ceilings that n sets (dotted), and the envelope of several curves (dashed).

    `names` take the place of the results' descriptions in the legend.
    """
    steps, layers = [_steps(each) for each in results], []
    reach = 1.05 * max([0.01, *(each[-1, 0] for each in steps)])
    for place, (result, points) in enumerate(zip(results, steps, strict=True)):
        colour = MANY_COLOURS[place % len(MANY_COLOURS)]
        band, line = rate_layers(points, "radius", "certified", colour)
        ceiling = [] if math.isnan(result.ceiling) else [(result.ceiling, 0), (result.ceiling, 1)]
        limit = hv.Curve(ceiling, "radius", "certified").opts(color=colour, line_dash="dotted", **LAYER)
        if legend:
            unfinished = "" if result.finished else ", stopped early"
            name = names[place] if names else result.description + unfinished
            line = line.relabel(as_label(name)).opts(show_legend=True, backend="bokeh")
        layers += [band, line, limit] if bands else [line]
    # A run on a handful of images would top the envelope by luck.
    peers = [each for each in results if 2 * each.image_count >= min(200, max(one.image_count for one in results))]
    radii = np.linspace(0, reach, _MOST_STEPS) if bands and len(peers) > 1 else np.empty(0)
    best = hv.Curve((radii, envelope(peers, radii)), "radius", "certified")
    return hv.Overlay([*layers, best.opts(color=GREY, line_dash="dashed", line_width=4, line_alpha=0.7, **LAYER)]).opts(
        xlabel="L2 radius, in pixel units",
        ylabel=f"Certified {results[-1].rate_name if results else 'accuracy'}",
        xlim=(0, reach),
        ylim=(0, 1),
        height=height + 15 * len(results) * legend,
        **LAYER | percent_axis() | CHART | {"show_legend": legend, "legend_position": "bottom_left"},
    )


def certificate_table(results: Sequence[CertificationResult], radii: Sequence[float], names: Sequence[str]) -> str:
    def cell(result: CertificationResult, radius: float) -> Rate | str:
        return "past its ceiling" if radius > result.ceiling else result.rate_at(radius)

    columns: dict[str, list[Rate | str | None]] = {f"Radius {r:g}": [cell(each, r) for each in results] for r in radii}
    columns["Abstains"] = [f"{int((each.predictions < 0).sum()):,} of {each.image_count:,}" for each in results]
    columns["Mean radius"] = [
        "lower bounds" if each.mean_radius is None else f"{each.mean_radius:.3f}" for each in results
    ]
    return cards.rate_table(names, columns, colours=cycle(MANY_COLOURS))


def closing_bound(result: CertificationResult | None) -> hv.Overlay:
    """The first image's vote share, and the lower bound beneath it, at each look."""
    rows, ticks, sigma = np.empty((0, 3)), [], 0.0
    if result is not None and result.rule is not None and result.vote_history is not None and result.looks is not None:
        seen = [
            (draws, votes)
            for draws, votes in zip(result.looks, result.vote_history[0].tolist(), strict=True)
            if votes >= 0
        ]
        rows = np.array([(draws, votes / draws, result.rule.bound(votes, draws)) for draws, votes in seen])
        rows[:, 2], sigma = np.maximum.accumulate(rows[:, 2]), result.rule.sigma
        ticks = [(float(ndtr(each)), f"{ndtr(each):.0%}: radius {each * sigma:.2g}") for each in (0, 0.5, 1, 2)]
    layers = [
        hv.Area(rows[:, [0, 2, 1]], "draws", ["low", "high"]).opts(color=BLUE, fill_alpha=0.14, line_alpha=0, **LAYER),
        hv.Curve(rows[:, :2], "draws", "share").opts(color=GREY, line_width=2, **LAYER),
        hv.Curve(rows[:, ::2], "draws", "share").opts(color=BLUE, line_width=2.5, **LAYER),
        hv.Labels([(55, share, text) for share, text in ticks], ["draws", "share"]).opts(
            text_align="left", text_baseline="top", text_font_size="11px", text_color=GREY, **LAYER
        ),
    ]
    return hv.Overlay(layers).opts(
        title="Share of the votes (grey) and its proven lower bound (blue)",
        xlabel="Noisy copies",
        ylabel="Votes for the class",
        logx=True,
        xticks=[50, 200, 1000, 2000, 10_000, 100_000],
        xformatter="%d",
        xlim=(50, 10_000 if result is None else result.settings["n"]),
        ylim=(0.3, 1.01),
        height=300,
        **LAYER | percent_axis() | CHART,
    )


def brackets(result: BracketResult) -> hv.Overlay:
    """For each image, the stretch in which its true robust radius lies."""
    order = result.radii.argsort(stable=True)
    places, radii, attacks = (
        np.arange(1, len(order) + 1),
        result.radii[order].numpy(),
        result.attack_distances[order].numpy(),
    )
    layers = [
        hv.Segments((places, radii, places, attacks)).opts(color=GREY, line_width=2, **LAYER),
        hv.Scatter((places, radii)).opts(color=BLUE, size=8, **LAYER),
        hv.Scatter((places, attacks)).opts(color=ORANGE, size=9, marker="inverted_triangle", **LAYER),
    ]
    return hv.Overlay(layers).opts(
        title="Certified radius (blue) and smallest attack found (orange)",
        xlabel="Images, by radius",
        ylabel="L2 distance",
        xlim=(0.3, len(order) + 0.7),
        ylim=(0, 1.08 * np.nanmax([0.01, *radii, *attacks])),
        height=300,
        **LAYER | CHART,
    )


def vote_shares(result: PredictionResult) -> hv.Overlay:
    shares = result.counts.amax(1) / result.settings["n"]
    decided = result.predictions >= 0
    values = {"Decided": shares[decided], "Abstains": shares[~decided]}
    return histograms(values, {"Decided": BLUE, "Abstains": GREY}, "The top class's share of the votes", legend=True)


def one_certificate(result: CertificationResult, attacked: BracketResult | None) -> str:
    heading = cards.paragraph(f"Image {result.names[0]}: {result.description}", "heading")
    return heading + "".join(map(cards.paragraph, _findings(result, attacked)))


def _findings(result: CertificationResult, attacked: BracketResult | None) -> list[str]:
    assert result.votes is not None and result.samples is not None
    votes, label = f"{int(result.votes[0]):,} of {int(result.samples[0]):,} votes", result.classes[result.labels[0]]
    if result.predictions[0] < 0:
        return [f"The leading class has {votes}, which proves no majority: the smoothed classifier abstains."]
    answer = result.classes[result.predictions[0]]
    lines = [
        f"{answer} has {votes}{'' if answer == label else f', though the label is {label}'}.",
        f"No attack shorter than {float(result.radii[0]):.3f} in L2 changes that answer.",
    ]
    if attacked is not None:
        other = attacked.class_names(attacked.attack_predictions)[0]
        found = f"One of length {float(attacked.attack_distances[0]):.3f} changes it to {other}, on fresh draws."
        lines.append("No attack was confirmed." if other is None else f"{found} The truth lies between.")
    return lines
