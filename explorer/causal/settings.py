"""The options of `causal_effects` and `attributions`."""

from typing import Self

from pydantic import model_validator

from explorer.core.errors import InputError
from explorer.core.options import SeededSettings, Settings, option
from explorer.threats.norms import WithBudget, budget_option, norm_option


class RegionSettings(Settings):
    patch_size: int | None = option(
        None, "Side of an occluded square: 1/14 of the image, at least 4.", low=1, high=4096
    )
    region: int = option(1, "Take away squares of this many patches a side.", low=1, high=4096)
    measure: str = option("log-odds", "What an effect is a fall in.", of=("log-odds", "probability"))


class EffectSettings(RegionSettings):
    exact: bool = option(True, "Remove each patch in turn. Otherwise estimate all effects from one gradient.")


class AttributionSettings(Settings):
    method: str = option("integrated-gradients", "How a logit is attributed.", of=("integrated-gradients", "grad-cam"))


class DetectSettings(Settings):
    false_alarm: float = option(0.05, "The fraction of clean images that may be flagged.", low=1e-6, high=0.5)
    groups: int = option(8, "Interleaved groups of patches: 2, 4 or 8.")
    score: str = option(
        "features", "Compare the groups' features, or their probabilities by KL.", of=("features", "kl")
    )

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.groups not in (2, 4, 8):
            raise InputError(f"groups must be 2, 4 or 8, not {self.groups}.")
        return self


class DetectorTrialSettings(DetectSettings, SeededSettings, WithBudget):
    norm: str = norm_option()
    eps: float = budget_option("The attacks'", low=1e-6)
    calibration_count: int = option(1000, "The most calibration images to use.", low=1)
    adaptive_steps: int = option(20, "Steps of the attack on the detector.", low=1, high=10**6)
