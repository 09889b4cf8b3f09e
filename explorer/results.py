"""`load_result`: reopen whatever `result.save` wrote."""

from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.causal.attributions import AttributionResult
from explorer.causal.compare_effects import EffectComparison
from explorer.causal.detect import DetectionResult
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.result import EffectResult
from explorer.core.result import Result, read_result
from explorer.core.storage import PathLike
from explorer.nas.result import SearchResult
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.smoothing.result import CertificationResult
from explorer.training.comparison import DefenceComparison
from explorer.training.result import TrainingResult

_KINDS: list[type[Result]] = [
    AttackResult,
    AttributionResult,
    LandscapeResult,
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


def load_result(path: PathLike) -> Result:
    """The saved result. It needs neither the model nor the images."""
    return read_result(path, _KINDS)
