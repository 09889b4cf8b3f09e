"""Which picture each kind of result gets, from `plot()` and as a notebook cell's last line."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import holoviews as hv

from explorer.attacks.result import AttackResult
from explorer.causal.result import EffectResult
from explorer.core.errors import InputError
from explorer.core.result import PerImageResult, Result
from explorer.nas.result import SearchResult
from explorer.plots import bandit, cards, curves, pictures
from explorer.plots.tiles import Tile, attack_tiles, reversal_tiles
from explorer.reversal.result import ReversalResult
from explorer.smoothing.result import CertificationResult
from explorer.training.result import TrainingResult

_SHOWN = 3


@cache
def load_plotting() -> None:
    """Does what `hv.extension` at the top of a notebook would, with the scripts inline so that it works offline."""
    current = hv.Store.current_backend if hv.Store.loaded_backends() else "bokeh"
    hv.extension("bokeh", logo=False, inline=True)
    hv.Store.set_current_backend(current)


def plot(result: Result, rows: int | Sequence[int] | None = None) -> Any:
    """`rows` chooses among a result's images; the default is the first three."""
    load_plotting()
    match result:
        case AttackResult() | ReversalResult():
            return pictures.tile_grid([_tiles(result, row) for row in _rows(result, rows)], result.origin)
        case EffectResult():
            titles = {row: f"{result.intervention.capitalize()}, {result.names[row]}" for row in _rows(result, rows)}
            return pictures.effect_maps([(title, result, row) for row, title in titles.items()])
        case CertificationResult():
            return curves.certified_curve(result)
        case SearchResult():
            return bandit.search_figure(result)
        case TrainingResult():
            return curves.learning_curves(result)
    raise TypeError(f"No plot is defined for {type(result).__name__}.")


def notebook_output(result: Result) -> tuple[dict[str, Any], dict[str, Any]]:
    """A MIME bundle with its metadata: the summary, and then the picture."""
    summary = f"<style>{cards.STYLESHEET}</style>{cards.summary(result)}"
    bundle: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    if isinstance(result, AttackResult | ReversalResult):
        rows = "".join(cards.tile_row(_tiles(result, row)) for row in _rows(result, None))
        picture = f'<div style="max-width:520px">{rows}</div>'
        if len(result) > _SHOWN:
            picture += cards.paragraph(
                f"The first {_SHOWN} of {len(result):,}; plot(rows=[...]) draws others.", "muted"
            )
    else:
        bundle, metadata = plot(result)._repr_mimebundle_()
        picture = bundle.get("text/html", "")
    return bundle | {"text/html": summary + picture, "text/plain": repr(result)}, metadata


def _tiles(result: AttackResult | ReversalResult, row: int) -> list[Tile]:
    return attack_tiles(result, row) if isinstance(result, AttackResult) else reversal_tiles(result, row)


def _rows(result: PerImageResult, rows: int | Sequence[int] | None) -> list[int]:
    if rows is None:
        return list(range(min(len(result), _SHOWN)))
    chosen = [rows] if isinstance(rows, int) else [int(each) for each in rows]
    if not chosen or not all(-len(result) <= row < len(result) for row in chosen):
        raise InputError(f"rows must be between 0 and {len(result) - 1}, not {rows}.")
    return chosen
