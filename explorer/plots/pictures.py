"""Tiles and heat maps as HoloViews figures."""

from collections.abc import Sequence
from typing import NamedTuple

import holoviews as hv
import numpy as np
from bokeh.models import HoverTool
from torch import Tensor

from explorer.causal.attributions import AttributionResult
from explorer.causal.result import EffectResult
from explorer.plots.style import PICTURE, as_title
from explorer.plots.tiles import Tile, as_rgb

# Blue argues against the class and orange for it; where there is no effect, the picture shows through.
HEAT_COLOURS = [
    f"{'#0b6fd6' if level < 0 else '#f25c05'}{round(235 * abs(level) ** 0.9):02x}" for level in np.linspace(-1, 1, 101)
]


class HeatMap(NamedTuple):
    title: str
    pixels: Tensor
    values: Tensor
    cell_size: Sequence[int] = (1, 1)


def tile_grid(rows: Sequence[Sequence[Tile]], title: str) -> hv.Layout:
    figures = [
        _picture(tile.pixels).opts(title=as_title(_tile_title(tile), 200), **_frame(tile.pixels, 200), **PICTURE)
        for row in rows
        for tile in row
        if tile.pixels is not None
    ]
    return hv.Layout(figures).cols(len(rows[0])).opts(title=as_title(title), shared_axes=False, backend="bokeh")


def _tile_title(tile: Tile) -> str:
    confidence = f" {tile.bars[0].probability:.1%}" if tile.bars else ""
    return f"{tile.title}: {tile.caption}{confidence}"


def effect_maps(result: EffectResult, titles: dict[int, str], side: int = 220) -> hv.Layout:
    """The maps of some rows, each under its title, on one colour scale."""
    maps = [
        HeatMap(
            f"{title}: evidence for {result.classes[result.explained[row]]}",
            result.images[row],
            result.effects[row],
            result.patch_size,
        )
        for row, title in titles.items()
    ]
    limit = max(float(each.values.abs().max()) for each in maps)
    return _heat_maps(maps, limit, f"Effect on the {result.measure}", side, columns=3)


def attribution_maps(result: AttributionResult, rows: Sequence[int], side: int = 220) -> hv.Layout:
    """For an attack, each clean map beside its adversarial one."""
    maps = []
    for row in rows:
        title = "Adversarial" if result.clean is not None else result.names[row]
        if result.clean is not None and result.clean_maps is not None and result.clean_predictions is not None:
            maps.append(
                HeatMap(
                    f"Clean: {result.classes[result.clean_predictions[row]]}", result.clean[row], result.clean_maps[row]
                )
            )
        maps.append(
            HeatMap(f"{title}: {result.classes[result.predictions[row]]}", result.images[row], result.maps[row])
        )
    # A few extreme pixels would otherwise leave the rest blank.
    limit = float(np.quantile([each.values.abs().numpy() for each in maps], 0.995))
    return _heat_maps(maps, limit, result.method_name, side, columns=3 if result.clean is None else 2)


def _heat_maps(maps: Sequence[HeatMap], limit: float, label: str, side: int, columns: int) -> hv.Layout:
    last_in_row = min(columns, len(maps))
    figures = [_heat_map(each, limit or 1.0, label, side, place == last_in_row) for place, each in enumerate(maps, 1)]
    return hv.Layout(figures).cols(columns).opts(shared_axes=False, toolbar=None, backend="bokeh")


def _heat_map(shown: HeatMap, limit: float, label: str, side: int, has_scale: bool) -> hv.Overlay:
    _, height, width = shown.pixels.shape
    covered_height, covered_width = np.multiply(shown.values.shape, shown.cell_size)
    bounds = 0, height - covered_height, covered_width, height
    heat = hv.Image(shown.values.numpy(), bounds=bounds, vdims="value").opts(
        cmap=HEAT_COLOURS,
        clim=(-limit, limit),
        colorbar=has_scale,
        clabel=label,
        colorbar_opts={"width": 12, "title_text_font_style": "normal"},
        tools=[HoverTool(tooltips=[(label, "@image{+0.000}")])],
        backend="bokeh",
    )
    ranges = {"xlim": (0, width), "ylim": (0, height)}
    return (_picture(backdrop(shown.pixels)) * heat).opts(
        title=as_title(shown.title, side), **ranges, **_frame(shown.pixels, side), **PICTURE
    )


def backdrop(pixels: Tensor) -> Tensor:
    """A pale grey picture, which leaves colour to the map alone."""
    grey = pixels.mean(0, keepdim=True)
    return 0.42 + 0.58 * (grey - grey.min()) / (grey.max() - grey.min()).clamp_min(0.1)


def _picture(pixels: Tensor) -> hv.RGB:
    return hv.RGB(as_rgb(pixels), bounds=(0, 0, pixels.shape[2], pixels.shape[1]))


def _frame(pixels: Tensor, side: int) -> dict[str, int]:
    scale = side / max(pixels.shape[1:])
    return {"frame_width": round(scale * pixels.shape[2]), "frame_height": round(scale * pixels.shape[1])}
