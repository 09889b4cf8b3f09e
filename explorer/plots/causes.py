"""Effects and detectors over a whole set."""

from dataclasses import replace

import holoviews as hv
import numpy as np

from explorer.causal import metrics
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detect import DetectionResult
from explorer.causal.detector_comparison import ATTACKS, DETECTORS, DetectorComparison
from explorer.causal.votes import Votes
from explorer.core.rates import Mean, Rate
from explorer.plots import cards
from explorer.plots.curves import rate_layers
from explorer.plots.histograms import histograms
from explorer.plots.style import BLUE, CHART, GREY, LAYER, ORANGE, PALETTE, STAGE_COLOURS, percent_axis
from explorer.plots.tiles import classified

DETECTOR_COLOURS = dict(zip(DETECTORS, (BLUE, PALETTE[2], PALETTE[3], ORANGE), strict=True))
TOO_FEW = "Too few images were fooled: raise the budget."
_TEXTURE_BINS = 5


def effect_table(result: EffectComparison) -> str:
    key = cards.legend((each, STAGE_COLOURS[each]) for each in result.stages)
    return cards.paragraph(result.summary()[0], "heading") + cards.table(*result.table()) + key


def texture_curves(result: EffectComparison) -> hv.Overlay:
    """Each image's effects are divided by their mean size, so that inflated logits do not set the scale."""
    bins = (metrics.texture_ranks(result.textures) * _TEXTURE_BINS).long().clamp_max(_TEXTURE_BINS - 1)
    layers = []
    for name, effects in zip(result.stages, result.effects.flatten(2), strict=True):
        scaled = effects / effects.abs().mean(1, keepdim=True)
        means = [Mean.of((scaled * (bins == each)).sum(1) / (bins == each).sum(1)) for each in range(_TEXTURE_BINS)]
        points = [
            (at, each.value, each.value - each.spread, each.value + each.spread) for at, each in enumerate(means, 1)
        ]
        layers += rate_layers(np.array(points), "texture", "effect", STAGE_COLOURS[name])
    ticks = list(enumerate(["flat", "2", "3", "4", "busy"], 1))
    return hv.Overlay(layers).opts(
        xlabel="Patches by texture, in fifths", ylabel="Mean relative effect", xticks=ticks, height=250, **LAYER | CHART
    )


def effect_figures(result: EffectComparison, *, legend: bool = False) -> list[hv.Overlay]:
    shown = "Sparsity (mS)", "Total variation (mTV)"
    spreads = [
        histograms(result.values(each), STAGE_COLOURS, each.partition(" (")[0], legend=legend, height=250)
        for each in shown
    ]
    return [*spreads, texture_curves(result)]


def detector_table(result: DetectorComparison) -> str:
    columns: dict[str, list[Rate | str | None]] = {"False alarms": [result.false_alarms(each) for each in DETECTORS]}
    for attack, short in zip(ATTACKS, ("PGD-20", "First flip", "Adaptive"), strict=True):
        columns[f"{short}: flags"] = [result.detected(attack, each) for each in DETECTORS]
        columns[f"AUROC{' ' * len(columns)}"] = [f"{result.auroc(attack, each):.2f}" for each in DETECTORS]
    return (
        cards.warnings([TOO_FEW] if result.success.sum(1).min() < 2 else [])
        + cards.paragraph(result.summary()[0], "heading")
        + cards.rate_table(DETECTORS, columns)
        + cards.paragraph(
            ". ".join(map(result.outcome, ATTACKS)) + ". The adaptive attack is aimed at the groups alone.", "muted"
        )
        + cards.legend(DETECTOR_COLOURS.items())
    )


def roc_figures(result: DetectorComparison, *, legend: bool = False) -> list[hv.Overlay]:
    def figure(attack: str) -> hv.Overlay:
        layers = [hv.Curve([(0, 0), (1, 1)]).opts(color=GREY, line_dash="dotted", **LAYER)]
        for name, colour in DETECTOR_COLOURS.items():
            line = hv.Curve(result.roc(attack, name).numpy(), label=name)
            layers.append(
                line.opts(
                    color=colour, line_width=3 if name == DETECTORS[0] else 1.5, **LAYER | {"show_legend": legend}
                )
            )
        shown = {"show_legend": legend and attack == ATTACKS[0], "legend_position": "bottom_right"}
        return hv.Overlay(layers).opts(
            title=attack,
            xlabel="False alarms",
            ylabel="Attacks flagged",
            xlim=(-0.01, 1),
            ylim=(0, 1.01),
            height=250,
            **LAYER | percent_axis("xy") | CHART | shown,
        )

    return [figure(each) for each in ATTACKS]


def score_histograms(result: DetectionResult) -> hv.Overlay:
    values = {"Calibration": result.calibration_scores, "Judged": result.scores}
    colours = {"Calibration": GREY, "Judged": ORANGE}
    return histograms(values, colours, "Score (dotted: the threshold)", legend=True, mark=result.threshold)


def group_tiles(votes: Votes) -> str:
    html = ""
    for title, pixels, logits in zip(("Clean", "Adversarial"), votes.pixels, votes.logits, strict=True):
        titles = [title, *(f"Group {each}" for each in range(1, len(pixels)))]
        tiles = (classified(*each, votes.attack, 0) for each in zip(titles, pixels, logits, strict=True))
        html += cards.tile_row([replace(each, bars=[]) for each in tiles], small=True)
    return html + cards.paragraph(
        f"Each group is classified alone, by {votes.intervention}. Their mean features lie {votes.scores[0]:.1f} from "
        f"the whole clean image's, and {votes.scores[1]:.1f} from the adversarial one's."
    )
