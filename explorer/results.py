"""`load_result`: reopen whatever `result.save` wrote."""

from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.causal.attributions import AttributionResult
from explorer.causal.result import EffectResult
from explorer.core.errors import InputError
from explorer.core.result import Result
from explorer.core.storage import PathLike, read_stored
from explorer.nas.result import SearchResult
from explorer.reversal.result import ReversalResult
from explorer.smoothing.result import CertificationResult
from explorer.training.result import TrainingResult

_KINDS: dict[str, type[Result]] = {
    each.kind: each
    for each in (
        AttackResult,
        AttributionResult,
        LandscapeResult,
        CertificationResult,
        EffectResult,
        EvaluationResult,
        ReversalResult,
        SearchResult,
        TrainingResult,
    )
}


def load_result(path: PathLike) -> Result:
    """The saved result. It needs neither the model nor the images."""
    description, tensors = read_stored(path)
    kind = description.get("kind")
    if kind not in _KINDS:
        hint = " It holds a model: open it with load_model." if kind == "model" else ""
        raise InputError(f"{path} is not a saved result.{hint}")
    try:
        return _KINDS[kind].from_stored(description["fields"] | tensors)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}.") from error
