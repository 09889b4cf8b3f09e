"""The options of `reverse`, `fit_reverser`, `compare_reversal` and `fit_bidirectional`."""

from typing import Any

from explorer.core.options import SeededSettings, chosen_by, option
from explorer.threats.norms import NORMS, WithBudget, budget_option, norm_option, usual_budget


def _reversal_budget(given: dict[str, Any], attack_budget: float) -> float:
    return min(attack_budget * (2 if given["preset"] == "paper" else 1), NORMS[given["norm"]].widest)


class _PresetSettings(SeededSettings, WithBudget):
    preset: str = option("quick", "quick: 10 anchored steps. paper: 40 from a random start.", of=("quick", "paper"))
    norm: str = norm_option()
    steps: int = option(chosen_by("preset", {"quick": 10, "paper": 40}), "Steps of the reversal.", low=1, high=10**6)
    views: int = option(4, "Views of the image at each step.", low=2, high=1024)
    anchored: bool = option(
        lambda given: given["preset"] == "quick", "Pull the image towards mild views, not harsh views to each other."
    )
    prior: float = option(0.0, "Weight of |r|², a Gaussian prior that holds the image near the input.", low=0)


class ReverseSettings(_PresetSettings):
    eps: float = option(
        lambda given: _reversal_budget(given, usual_budget(given["norm"])),
        "The reversal's own budget: in linf 8/255 for quick, 16/255 for paper.",
        low=0,
    )
    replay: bool = option(False, "Keep the image, the logits and the loss after every step.")

    @property
    def step_size(self) -> float:
        """The paper's 2/255 at its own settings; always enough to cross the ball."""
        return self.eps * max(1 / 8, 2.5 / self.steps)


class ReversalComparisonSettings(_PresetSettings):
    eps: float = budget_option("The attacks'", low=1e-6)
    reversal_eps: float = option(
        lambda given: _reversal_budget(given, given["eps"]), "The reversal's: eps for quick, 2 eps for paper.", low=0
    )
    adaptive_count: int = option(200, "Images for the adaptive attacks and the curve, which cost most.", low=1)
    adaptive_steps: int = option(20, "Steps of the adaptive attacks.", low=1, high=10**6)
    eot: int = option(8, "Reversals averaged at each step of the attack through the reversal.", low=1, high=10**4)

    @property
    def reversal(self) -> ReverseSettings:
        return ReverseSettings(
            eps=self.reversal_eps, **{name: getattr(self, name) for name in _PresetSettings.options()}
        )


class FitSettings(SeededSettings):
    image_count: int = option(5000, "The most images to fit on.", low=8)
    views: int = option(6, "Views of each image whose features are cached.", low=2, high=1024)
    updates: int = option(600, "Updates of the head.", low=1, high=10**7)
    bank_size: int = option(1024, "Clean embeddings kept as negatives.", low=1, high=10**6)
    digits: bool | None = option(None, "No mirroring or recolouring: on for grey images and classes 0 to 9.")


class BidirectionalSettings(SeededSettings):
    factor: str = option("mlp", "mlp gives a mean and a variance; npn carries both through.", of=("mlp", "npn"))
    depth: int = option(2, "Hidden layers of each factor. With 0, its mean is linear.", low=0, high=1000)
    width: int = option(64, "Units in each of them.", low=1, high=4096)
    updates: int = option(1000, "Updates, on up to 512 rows each.", low=1, high=10**7)
    composite_weight: float = option(0.5, "Weight of the loss on inferred values, if any are.", low=0)
