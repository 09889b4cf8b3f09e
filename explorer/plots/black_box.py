"""Black-box defences: their training, their gradient estimates, and the reconstruction task."""

import holoviews as hv

from explorer.plots import cards
from explorer.plots.style import BLUE, CHART, LAYER, MANY_COLOURS, side_by_side
from explorer.plots.tiles import Tile
from explorer.smoothing.agreement import Trace
from explorer.smoothing.reconstruction import SYSTEMS, ReconstructionResult
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.robustify import RobustifyResult
from explorer.smoothing.walkthrough import Walkthrough


def stage_losses(result: RobustifyResult) -> hv.Layout:
    figures = []
    for stage in dict.fromkeys(each["stage"] for each in result.history):
        losses = list(enumerate((each["loss"] for each in result.history if each["stage"] == stage), 1))
        layers = hv.Curve(losses).opts(color=BLUE, **LAYER) * hv.Scatter(losses).opts(color=BLUE, size=6, **LAYER)
        figures.append(layers.opts(xlabel="Epoch", ylabel=f"{stage.capitalize()} loss", height=250, **LAYER | CHART))
    return side_by_side(figures)


def agreement_curves(traces: dict[str, Trace]) -> hv.Overlay:
    layers = [
        hv.Curve([(0, 0), *trace], label=name).opts(color=colour, line_width=2.5, backend="bokeh")
        for (name, trace), colour in zip(traces.items(), MANY_COLOURS, strict=False)
    ]
    return hv.Overlay(layers).opts(
        xlabel="Queries spent on this image",
        ylabel="Cosine with the true gradient",
        ylim=(0, 1.02),
        height=250,
        legend_position="right",
        **CHART,
    )


def reconstruction_tiles(result: ReconstructionResult, row: int) -> list[Tile]:
    """The original, the reconstruction with no attack, and each system's under attack."""
    attacked = (
        Tile(name, each[1, row].clamp(0, 1), "attacked") for name, each in zip(SYSTEMS, result.examples, strict=True)
    )
    return [
        Tile("Original", result.originals[row], "clean"),
        Tile(SYSTEMS[0], result.examples[0, 0, row], "no attack"),
        *attacked,
    ]


def reconstruction_report(result: ReconstructionResult) -> str:
    title, *_, caveat = result.summary()
    return cards.paragraph(title, "heading") + cards.table(*result.table()) + cards.paragraph(caveat, "muted")


def variant_table(results: list[CertificationResult]) -> str:
    names = [each.model_name.partition(" behind ")[2] or "Plain smoothing" for each in results]
    heading = f"{results[0].description}, on {results[0].image_count} test images"
    columns = {f"Radius {r:g}": [each.rate_at(r) for each in results] for r in (0, results[0].settings["sigma"])}
    return cards.paragraph(heading, "heading") + cards.rate_table(names, columns, colours=MANY_COLOURS)


def stage_tiles(found: Walkthrough) -> str:
    return cards.tile_row([Tile(name, *each) for name, each in found.stages.items()], small=True)
