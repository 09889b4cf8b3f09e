"""Several defences side by side."""

from itertools import cycle
from typing import Any

import holoviews as hv
import numpy as np
import torch

from explorer.attacks.steps_to_break import RESTART_STEPS
from explorer.core.rates import Rate
from explorer.plots import cards
from explorer.plots.curves import rate_curves
from explorer.plots.landscapes import loss_map
from explorer.plots.style import (
    BLUE,
    CHART,
    GREY,
    LAYER,
    ORANGE,
    PALETTE,
    as_label,
    as_title,
    percent_axis,
    side_by_side,
)
from explorer.training.comparison import CLEAN, WEAK, WORST, DefenceComparison

SWEEP_COLOURS = {CLEAN: GREY, WEAK: BLUE, WORST: ORANGE}


def attack_table(result: DefenceComparison) -> str:
    return cards.paragraph(result.summary()[0], "heading") + cards.rate_table(result.models, result.rates())


def model_colours(result: DefenceComparison) -> dict[str, str]:
    return dict(zip(result.models, cycle(PALETTE)))


def _survival(result: DefenceComparison, first: torch.Tensor, counts: list[int], **options: Any) -> hv.Overlay:
    lines = {
        name: {count: Rate.of(row > count) for count in counts} for name, row in zip(result.models, first, strict=True)
    }
    return rate_curves(lines, model_colours(result), **options).opts(ylabel=_rate_label(result), backend="bokeh")


def step_curves(result: DefenceComparison, *, legend: bool = False) -> hv.Overlay:
    weak, most = result.settings["weak_steps"], max(result.settings["steps"], result.settings["weak_steps"])
    counts = sorted({weak, *np.geomspace(1, most, 40).round().astype(int).tolist()})
    return _survival(result, result.first_step, counts, legend=legend, mark=weak).opts(
        title="More steps (dotted: weak PGD stops)",
        xlabel="Steps",
        logx=True,
        xlim=(1, max(most, 2)),
        xticks=sorted({1, 10, weak, most}),
        xformatter="%d",
        backend="bokeh",
    )


def restart_curves(result: DefenceComparison) -> hv.Overlay:
    counts = list(range(result.settings["restarts"] + 1))
    return _survival(result, result.first_restart, counts).opts(
        title=f"More restarts, of {RESTART_STEPS} long steps", xlabel="Restarts (0 is clean)", backend="bokeh"
    )


def attack_rates(result: DefenceComparison) -> hv.Overlay:
    """The table's columns from the top down, with a dot in its 95% interval for each model."""
    rates, colours, layers = result.rates(), model_colours(result), []
    for row, name in enumerate(result.models):
        places = 0.3 - 0.6 * (row + 0.5) / len(result.models) - np.arange(len(rates))
        values, lows, highs = np.array([(each[row].value, *each[row].interval) for each in rates.values()]).T
        layers += [
            hv.Segments((lows, places, highs, places)).opts(color=colours[name], line_width=2, **LAYER),
            hv.Scatter((values, places)).opts(color=colours[name], size=8, **LAYER),
        ]
    return hv.Overlay(layers).opts(
        title="Under each attack",
        xlabel=_rate_label(result),
        ylabel="",
        xlim=(-0.03, 1.03),
        ylim=(0.5 - len(rates), 0.5),
        yticks=[(-place, as_label(attack)) for place, attack in enumerate(rates)],
        height=270,
        **LAYER | percent_axis("x") | CHART,
    )


def sweep_curves(result: DefenceComparison, *, legend: bool = False) -> hv.Overlay:
    """The weights stand evenly along the axis, since they start at 0 and then multiply."""
    assert result.pairing_weights is not None
    rates = result.rates()
    lines = {attack: dict(enumerate(rates[attack])) for attack in SWEEP_COLOURS}
    return rate_curves(lines, SWEEP_COLOURS, legend=legend, points=True).opts(
        title=f"{result.settings['training']['method']} at {result.budget}",
        xlabel="Pairing weight",
        ylabel=_rate_label(result),
        xticks=[(place, f"{weight:g}") for place, weight in enumerate(result.pairing_weights)],
        padding=(0.04, 0),
        backend="bokeh",
    )


def logit_scatter(result: DefenceComparison, row: int, side: int = 220) -> hv.Overlay:
    """On the diagonal, the attack has not moved the logit."""
    pairs = result.logit_pairs[row].nan_to_num(0, 0, 0).numpy()
    margin = 0.05 * float(np.ptp(pairs)) + 1e-3
    limits = float(pairs.min()) - margin, float(pairs.max()) + margin
    layers = [hv.Curve([(each, each) for each in limits]).opts(color=GREY, line_dash="dotted", **LAYER)]
    layers += [
        hv.Scatter(pairs[:, at]).opts(color=colour, marker=marker, size=5, alpha=0.7, **LAYER)
        for at, (colour, marker) in enumerate([(BLUE, "circle"), (ORANGE, "triangle")])
    ]
    return hv.Overlay(layers).opts(
        title=as_title(result.models[row], side),
        xlabel="Clean logit",
        ylabel="Under weak PGD",
        xlim=limits,
        ylim=limits,
        frame_width=side,
        frame_height=side,
        toolbar=None,
        **LAYER | CHART | {"responsive": False},
    )


def closer_look(result: DefenceComparison, row: int, side: int = 220) -> list[hv.Overlay]:
    return [logit_scatter(result, row, side), loss_map(result.landscapes, row, side)]


def comparison_figure(result: DefenceComparison) -> hv.Overlay | hv.Layout:
    if result.pairing_weights is not None:
        return sweep_curves(result, legend=True)
    chosen = [attack_rates(result)] if result.attack_names else []
    return side_by_side([*chosen, *effort_curves(result, legend=True)])


def _rate_label(result: DefenceComparison) -> str:
    return f"{'Accuracy' if result.labelled else 'Agreement'} (n = {result.image_count:,})"


def effort_curves(result: DefenceComparison, *, legend: bool = False) -> list[hv.Overlay]:
    return [step_curves(result, legend=legend), restart_curves(result)]


def about_the_attacks(result: DefenceComparison) -> str:
    text = "Targeted PGD aims the weak attack at a random class, which is easier to survive. "
    if None not in result.surrogates:
        others = f", and the others' on {result.surrogates[-1]}" if len(set(result.surrogates)) > 1 else ""
        text += f"Transfer is PGD-20 made on another model: the first row's on {result.surrogates[0]}{others}. "
    return cards.paragraph(text + "All together also counts the further steps and restarts.", "muted")


def titled_sweeps(sweeps: dict[str, DefenceComparison]) -> list[hv.Overlay]:
    return [sweep_curves(each).opts(title=title, backend="bokeh") for title, each in sweeps.items()]
