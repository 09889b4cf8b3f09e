"""Tiles and effect maps as HoloViews figures."""

from collections.abc import Sequence

import holoviews as hv
import numpy as np
from bokeh.models import HoverTool
from torch import Tensor

from explorer.causal.result import EffectResult
from explorer.plots.style import PICTURE
from explorer.plots.tiles import Tile, as_rgb

# Blue argues against the class and orange for it; patches with no effect stay clear.
_EFFECT_COLOURS = [
    f"{'#0b6fd6' if level < 0 else '#f25c05'}{round(235 * abs(level) ** 0.9):02x}" for level in np.linspace(-1, 1, 101)
]


def _picture(pixels: Tensor) -> hv.RGB:
    return hv.RGB(as_rgb(pixels), bounds=(0, 0, pixels.shape[2], pixels.shape[1]))


def _frame(pixels: Tensor, side: int) -> dict[str, int]:
    scale = side / max(pixels.shape[1:])
    return {"frame_width": round(scale * pixels.shape[2]), "frame_height": round(scale * pixels.shape[1])}


def tile_grid(rows: Sequence[Sequence[Tile]], title: str) -> hv.Layout:
    figures = [
        _picture(tile.pixels).opts(
            title=_literal(f"{tile.title}: {tile.caption}"), **_frame(tile.pixels, 200), **PICTURE
        )
        for row in rows
        for tile in row
        if tile.pixels is not None
    ]
    return hv.Layout(figures).cols(len(rows[0])).opts(title=_literal(title), shared_axes=False, backend="bokeh")


def effect_maps(maps: Sequence[tuple[str, EffectResult, int]], side: int = 220, columns: int = 3) -> hv.Layout:
    """Titled maps, each a result and a row of it, on one colour scale."""
    limit = max(float(result.effects[index].abs().max()) for _, result, index in maps) or 1.0
    figures = [
        _effect_map(title, result, index, limit, side, has_scale=place == min(columns, len(maps)))
        for place, (title, result, index) in enumerate(maps, 1)
    ]
    return hv.Layout(figures).cols(columns).opts(shared_axes=False, toolbar=None, backend="bokeh")


def _effect_map(title: str, result: EffectResult, index: int, limit: float, side: int, has_scale: bool) -> hv.Overlay:
    pixels, effects = result.images[index], result.effects[index].numpy()
    _, height, width = pixels.shape
    covered_height, covered_width = np.multiply(effects.shape, result.patch_size)
    heat = hv.Image(effects, bounds=(0, height - covered_height, covered_width, height), vdims="effect").opts(
        cmap=_EFFECT_COLOURS,
        clim=(-limit, limit),
        colorbar=has_scale,
        clabel="Effect on the log-odds",
        colorbar_opts={"width": 12, "title_text_font_style": "normal"},
        tools=[HoverTool(tooltips=[("effect", "@image{+0.000}")])],
        backend="bokeh",
    )
    # A pale grey picture leaves colour to the effects alone.
    backdrop = _picture(0.42 + 0.58 * _stretched(pixels.mean(0, keepdim=True)))
    named = f"{title}: evidence for {result.classes[result.explained[index]]}"
    return (backdrop * heat).opts(
        title=_literal(named), xlim=(0, width), ylim=(0, height), **_frame(pixels, side), **PICTURE
    )


def _stretched(grey: Tensor) -> Tensor:
    return (grey - grey.min()) / (grey.max() - grey.min()).clamp_min(0.1)


def _literal(text: str) -> str:
    """HoloViews fills in {fields} in titles, and Bokeh typesets what lies between $$ signs."""
    return text.replace("{", "{{").replace("}", "}}").replace("$", "$\u200b")
