"""The options of `causal_effects` and `attributions`."""

from dataclasses import dataclass

from explorer.core.errors import InputError
from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, Settings, check_budget, option


@dataclass(frozen=True, kw_only=True)
class RegionSettings(Settings):
    patch_size: int | None = option(
        None, "Side of an occluded square: 1/14 of the image, at least 4.", low=1, high=4096
    )
    region: int = option(1, "Take away squares of this many patches a side.", low=1, high=4096)
    measure: str = option("log-odds", "What an effect is a fall in.", of=("log-odds", "probability"))


@dataclass(frozen=True, kw_only=True)
class EffectSettings(RegionSettings):
    exact: bool = option(True, "Remove each patch in turn. Otherwise estimate all effects from one gradient.")


@dataclass(frozen=True, kw_only=True)
class AttributionSettings(Settings):
    method: str = option("integrated-gradients", "How a logit is attributed.", of=("integrated-gradients", "grad-cam"))


@dataclass(frozen=True, kw_only=True)
class DetectSettings(Settings):
    false_alarm: float = option(0.05, "The share of clean images that may be flagged.", low=1e-6, high=0.5)
    groups: int = option(8, "Interleaved groups of patches: 2, 4 or 8.")
    score: str = option(
        "features", "Compare the groups' features, or their probabilities by KL.", of=("features", "kl")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.groups not in (2, 4, 8):
            raise InputError(f"groups must be 2, 4 or 8, not {self.groups}.")


@dataclass(frozen=True, kw_only=True)
class DetectorTrialSettings(DetectSettings, SeededSettings):
    eps: float | None = option(None, "The attacks' budget: 8/255 in linf, 0.5 in l2.", low=1e-6)
    norm: str = option("linf", "The norm of that budget.", of=NORMS)
    calibration_count: int = option(1000, "The most calibration images to use.", low=1)
    adaptive_steps: int = option(20, "Steps of the attack on the detector.", low=1, high=10**6)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)
