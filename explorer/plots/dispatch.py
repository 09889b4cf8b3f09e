"""Which picture each kind of result gets, from `plot()` and as a notebook cell's last line."""

from collections.abc import Sequence, Sized
from functools import cache
from typing import Any

import holoviews as hv

from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.causal.attributions import AttributionResult
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detect import DetectionResult
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.result import EffectResult
from explorer.core.errors import InputError
from explorer.core.result import PART, PerImageResult, Result
from explorer.nas.result import SearchResult
from explorer.plots import (
    bandit,
    black_box,
    cards,
    causes,
    certificates,
    curves,
    defences,
    failures,
    landscapes,
    pictures,
    reversal,
)
from explorer.plots.figure_files import Captioned, figure_file
from explorer.plots.report import Group, html_report
from explorer.plots.style import side_by_side
from explorer.plots.tiles import Tile, attack_tiles, reversal_tiles
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.smoothing.bracket import BracketResult
from explorer.smoothing.predict import PredictionResult
from explorer.smoothing.reconstruction import ReconstructionResult
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.robustify import RobustifyResult
from explorer.training.comparison import DefenceComparison
from explorer.training.result import TrainingResult

_SHOWN, _IN_GALLERY = 3, 40


@cache
def load_plotting() -> None:
    """Does what `hv.extension` at the top of a notebook would, with the scripts inline so that it works offline."""
    current = hv.Store.current_backend if hv.Store.loaded_backends() else "bokeh"
    hv.extension("bokeh", logo=False, inline=True)
    hv.Store.set_current_backend(current)


def plot(result: Result, rows: int | Sequence[int] | None = None, beside: Sequence[CertificationResult] = ()) -> Any:
    """`rows` chooses among a result's images, or a search's edges. `beside` adds certified curves."""
    load_plotting()
    match result:
        case EvaluationResult() if rows is None:
            return failures.evaluation_figure(result)
        case AttackResult() if rows is None and not _has_pictures(result):
            return failures.confusions(result)
        case AttackResult() | ReversalResult():
            return pictures.tile_grid([_tiles(result, row) for row in _rows(result, rows)], result.origin)
        case EffectResult():
            maps = pictures.effect_maps(result, {row: result.names[row] for row in _rows(result, rows)})
            return maps.opts(title=f"By {result.intervention}", backend="bokeh")
        case AttributionResult():
            return pictures.attribution_maps(result, _rows(result, rows))
        case LandscapeResult():
            maps = [landscapes.loss_map(result, row) for row in _rows(result, rows)]
            return hv.Layout(maps).cols(3).opts(shared_axes=False, backend="bokeh")
        case EffectComparison():
            return side_by_side(causes.effect_figures(result, legend=True))
        case DetectorComparison():
            return side_by_side(causes.roc_figures(result, legend=True))
        case DetectionResult():
            return causes.score_histograms(result)
        case BracketResult() if not beside:
            return certificates.brackets(result)
        case CertificationResult():
            return certificates.certified_curves([result, *beside], legend=bool(beside))
        case PredictionResult():
            return certificates.vote_shares(result)
        case RobustifyResult():
            return black_box.stage_losses(result)
        case ReconstructionResult():
            tiles = [black_box.reconstruction_tiles(result, row) for row in range(len(result.originals))]
            return pictures.tile_grid(tiles, result.variant)
        case SearchResult():
            return bandit.search_figure(result, _rows(result.edges, rows, 6))
        case DefenceComparison():
            return defences.comparison_figure(result)
        case ReversalComparison():
            return side_by_side(reversal.comparison_figures(result, legend=True))
        case TrainingResult():
            return curves.learning_curves(result)
    raise TypeError(f"No plot is defined for {type(result).__name__}.")


def notebook_output(result: Result) -> tuple[dict[str, Any], dict[str, Any]]:
    """A MIME bundle with its metadata: the summary, and then the picture."""
    bundle: dict[str, Any] = {}
    metadata: dict[str, Any] = {}
    html = f"<style>{cards.STYLESHEET}</style>{_summary(result)}"
    if type(result) in (AttackResult, ReversalResult):
        html += _as_cards(result)  # type: ignore[arg-type]
    else:
        bundle, metadata = plot(result)._repr_mimebundle_()
        html += bundle.get("text/html", "")
    return bundle | {"text/html": html, "text/plain": repr(result)}, metadata


def captioned(result: Result, **options: Any) -> Captioned:
    count = f"; {len(result):,} images" if isinstance(result, PerImageResult) and len(result) > 1 else ""
    mark = "Interrupted, so only a part: " if PART in result.warnings else ""
    return Captioned(mark + result.summary()[0] + count, plot(result, **options))


def as_html(result: Result, **options: Any) -> str:
    is_cards = type(result) in (AttackResult, ReversalResult) and not options
    picture = _as_cards(result) if is_cards else plot(result, **options)  # type: ignore[arg-type]
    return html_report("Robustness explorer", Group([_summary(result), picture, cards.command(result.command)]))


def as_picture(result: Result, file_format: str, **options: Any) -> bytes:
    return figure_file(captioned(result, **options), file_format)


def _summary(result: Result) -> str:
    match result:
        case DefenceComparison():
            return defences.attack_table(result) + cards.warnings(result.warnings)
        case ReversalComparison():
            return reversal.honest_table(result) + cards.warnings(result.warnings)
        case EffectComparison():
            return causes.effect_table(result) + cards.warnings(result.warnings)
        case DetectorComparison():
            return causes.detector_table(result) + cards.warnings(result.warnings)
    return cards.summary(result)


def _as_cards(result: AttackResult | ReversalResult) -> str:
    if not _has_pictures(result):
        return ""
    if isinstance(result, AttackResult) and result.indices is not None and len(result) > _SHOWN:
        shown, html = _IN_GALLERY, cards.gallery(result[:_IN_GALLERY])
    else:
        rows = "".join(cards.tile_row(_tiles(result, row)) for row in _rows(result, None))
        shown, html = _SHOWN, f'<div style="max-width:520px">{rows}</div>'
    more = f"The first {shown} of {len(result):,}; plot(rows=[...]) draws others."
    return html + (cards.paragraph(more, "muted") if len(result) > shown else "")


def _has_pictures(result: AttackResult | ReversalResult) -> bool:
    return result.images.numel() > 0


def _tiles(result: AttackResult | ReversalResult, row: int) -> list[Tile]:
    if not _has_pictures(result):
        raise InputError("This result holds numbers only, and no images.")
    return attack_tiles(result, row) if isinstance(result, AttackResult) else reversal_tiles(result, row)


def _rows(result: Sized, rows: int | Sequence[int] | None, shown: int = _SHOWN) -> list[int]:
    if rows is None:
        return list(range(min(len(result), shown)))
    chosen = [rows] if isinstance(rows, int) else [int(each) for each in rows]
    if not chosen or not all(-len(result) <= row < len(result) for row in chosen):
        raise InputError(f"rows must be between 0 and {len(result) - 1}, not {rows}.")
    return chosen
