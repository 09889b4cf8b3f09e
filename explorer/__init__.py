"""The robustness explorer. Public names load on first use, so importing this imports neither torch nor Panel."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Dashboard": "explorer.app.dashboard",
    "InputError": "explorer.core.errors",
    "attack": "explorer.attacks.attack",
    "attributions": "explorer.causal.attributions",
    "bpda": "explorer.attacks.wrappers",
    "bracket": "explorer.smoothing.bracket",
    "causal_effects": "explorer.causal.effects",
    "certify": "explorer.smoothing.certify",
    "compare_defences": "explorer.training.compare",
    "compare_detectors": "explorer.causal.compare_detectors",
    "compare_effects": "explorer.causal.compare_effects",
    "compare_reversal": "explorer.reversal.compare",
    "defend_reconstructor": "explorer.smoothing.reconstruction",
    "defended": "explorer.reversal.defended",
    "detect": "explorer.causal.detect",
    "evaluate": "explorer.attacks.evaluate",
    "export": "explorer.attacks.export",
    "fit_bidirectional": "explorer.reversal.bidirectional",
    "fit_reverser": "explorer.reversal.fit",
    "intervene": "explorer.causal.by_hand",
    "load_adversarial": "explorer.attacks.imported",
    "load_images": "explorer.data.load",
    "load_model": "explorer.models.load",
    "load_result": "explorer.results",
    "loss_landscape": "explorer.attacks.landscape",
    "predict": "explorer.smoothing.predict",
    "reverse": "explorer.reversal.reverse",
    "robustify": "explorer.smoothing.robustify",
    "search": "explorer.nas.search",
    "sweep_pairing": "explorer.training.sweep",
    "train": "explorer.training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'explorer' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
