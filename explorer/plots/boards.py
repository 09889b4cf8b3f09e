"""Effect maps as HTML, in which each patch can be hovered over and chosen."""

import math
from collections.abc import Sequence
from html import escape
from pathlib import Path

from explorer.causal.result import EffectResult
from explorer.plots import cards
from explorer.plots.cards import image
from explorer.plots.pictures import HEAT_COLOURS, backdrop

CAUSAL_GRAPH = Path(__file__).with_name("causal_graph.svg").read_text(encoding="utf-8")
PREVIEW = "Preview: dotted patches are first-order estimates. The strongest are being measured first."
_METHODS = {
    "token removal": "Token removal: the transformer never sees the patch.",
    "occlusion": (
        "Occlusion: this model has no tokens to remove, so Captum paints each patch with the mean colour, "
        "and the model sees the paint. Choose cifar10-vit for true removal."
    ),
}
STAGES = ("Clean", "Adversarial", "Reversed")
_METRICS = {
    "sparsity": "Sparsity of the support (0 even, 1 one patch)",
    "total_variation": "Total variation between neighbours",
    "scaled_variation": "The same, over the largest effect",
}


def board(result: EffectResult, row: int, limit: float) -> str:
    """One map over its picture. Cells that are still estimates carry a dot."""
    rows, columns = result.effects.shape[1:]
    values = result.effects[row].flatten().nan_to_num().tolist()
    exact = (
        [result.settings["exact"]] * len(values) if result.measured is None else result.measured[row].flatten().tolist()
    )
    middle = len(HEAT_COLOURS) // 2
    cells = []
    for patch, (value, is_exact) in enumerate(zip(values, exact, strict=True)):
        effect = f'data-effect="{value:+.3f}"' if is_exact else f'data-effect="≈{value:+.3f}" data-estimate'
        colour = HEAT_COLOURS[middle + round(middle * value / limit)]
        cells.append(f'<i data-patch="{patch}" {effect} style="background-color:{colour}"></i>')
    height, width = (100 * cell / side for cell, side in zip(result.patch_size, result.images.shape[2:], strict=True))
    grid = f'<div style="grid-template:repeat({rows},{height}%)/repeat({columns},{width}%)">{"".join(cells)}</div>'
    return f'<div class="rx-board">{image(backdrop(result.images[row]), "")}{grid}</div>'


def largest_effect(result: EffectResult) -> float:
    return float(result.effects.nan_to_num().abs().max()) or 1.0


def boards(result: EffectResult, titles: Sequence[str]) -> str:
    """All maps on one scale, each under its title and the class that it explains."""
    limit = largest_effect(result)
    names = result.class_names(result.explained)
    figures = (
        f'<figure class="rx-image"><div class="rx-title">{escape(f"{title}: {names[row]}")}</div>'
        f"{board(result, row, limit)}</figure>"
        for row, title in enumerate(titles)
    )
    return f'<div class="rx-row">{"".join(figures)}</div>{scale(result)}'


def scale(result: EffectResult) -> str:
    limit, gradient = largest_effect(result), f"linear-gradient(to right,{','.join(HEAT_COLOURS[::10])}) #d8d8d8"
    return (
        f'<div class="rx-scale">against, {-limit:+.2g}<i style="background:{gradient}"></i>'
        f"{limit:+.2g}, for the class's {result.measure}</div>"
    )


def stage_report(result: EffectResult, caption: str) -> str:
    titles = STAGES[: len(result)]
    rows = [[text, *map(_number, getattr(result, name).tolist())] for name, text in _METRICS.items()]
    return (
        boards(result, titles)
        + (cards.table(["Exact maps", *titles], rows) if result.settings["exact"] else cards.paragraph(PREVIEW))
        + cards.paragraph(_METHODS[result.intervention])
        + cards.paragraph(f"{caption}.", "muted")
    )


def _number(value: float) -> str:
    return "no support" if math.isnan(value) else f"{value:.3f}"
