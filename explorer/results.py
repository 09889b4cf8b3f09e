"""`load_result`: reopen whatever `result.save` wrote."""

from pathlib import Path
from typing import Any

from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.causal.attributions import AttributionResult
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detect import DetectionResult
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.result import EffectResult
from explorer.core.assets import ASSETS
from explorer.core.result import Result, read_result
from explorer.core.storage import PathLike, is_safetensors
from explorer.nas.result import SearchResult
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.smoothing.bracket import BracketResult
from explorer.smoothing.logs import read_log
from explorer.smoothing.predict import PredictionResult
from explorer.smoothing.reconstruction import ReconstructionResult
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.robustify import RobustifyResult
from explorer.training.comparison import DefenceComparison
from explorer.training.result import TrainingResult

_KINDS: list[type[Result]] = [
    AttackResult,
    AttributionResult,
    BracketResult,
    LandscapeResult,
    PredictionResult,
    ReconstructionResult,
    RobustifyResult,
    CertificationResult,
    DefenceComparison,
    DetectionResult,
    DetectorComparison,
    EffectComparison,
    EffectResult,
    EvaluationResult,
    ReversalComparison,
    ReversalResult,
    SearchResult,
    TrainingResult,
]


def load_result(path: PathLike) -> Any:
    """A result of the kind that was saved. It needs neither model nor images.

    Args:
        path: A saved result, a checkpoint, a certification log, or a bundled "recorded/<name>".
    """
    file, bundled = Path(path).expanduser(), ASSETS / f"{path}.safetensors"
    if not file.exists() and file.parent == Path("recorded") and bundled.is_file():
        return read_result(bundled, _KINDS)
    if file.is_file() and file.suffix != ".safetensors" and not is_safetensors(file):
        return read_log(file)
    return read_result(path, _KINDS)
