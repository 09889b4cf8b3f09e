"""What `compare_defences` and `sweep_pairing` return."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from explorer.attacks.effort import NEVER
from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.settings import LandscapeSettings
from explorer.core.options import describe_budget, describe_distance
from explorer.core.rates import Rate
from explorer.core.result import Result

CLEAN, WEAK, TARGETED, TRANSFER, WORST, TOGETHER = (
    "Clean",
    "Weak PGD",
    "Targeted PGD",
    "Transfer",
    "evaluate",
    "All together",
)


@dataclass(kw_only=True, repr=False, eq=False)
class DefenceComparison(Result):
    """Numbers only. Every tensor and list has a row for each model."""

    kind = "defences"

    models: list[str]
    model_hashes: list[str]
    surrogates: list[str | None]
    """The model on which each one's transferred attack was made."""
    labelled: bool
    first_step: Tensor
    """(models, images): the weak PGD step that first breaks the image; 0 if it was wrong anyway."""
    first_restart: Tensor
    survives_targeted: Tensor
    survives_transfer: Tensor
    survives_evaluation: Tensor
    logit_pairs: Tensor
    """(models, some images, label or rival, clean or attacked)."""
    landscape_label: str
    landscape_losses: Tensor
    landscape_margins: Tensor
    pairing_weights: list[float] | None = None
    """Set by `sweep_pairing`."""

    @property
    def image_count(self) -> int:
        return self.first_step.shape[1]

    @property
    def budget(self) -> str:
        return describe_budget(self.settings["norm"], self.settings["eps"])

    @property
    def weak_attack(self) -> str:
        size = describe_distance(self.settings["norm"], self.settings["weak_step_size"])
        return f"{self.settings['weak_steps']} steps of {size}"

    def survivors(self) -> dict[str, Tensor]:
        """(models, images) for each attack."""
        found = {
            CLEAN: self.first_step > 0,
            WEAK: self.first_step > self.settings["weak_steps"],
            TARGETED: self.survives_targeted,
            **({TRANSFER: self.survives_transfer} if None not in self.surrogates else {}),
            WORST: self.survives_evaluation,
        }
        together = (self.first_step == NEVER) & (self.first_restart == NEVER)
        for each in found.values():
            together &= each
        return found | {TOGETHER: together}

    def rates(self) -> dict[str, list[Rate]]:
        return {attack: [Rate.of(row) for row in rows] for attack, rows in self.survivors().items()}

    @property
    def landscapes(self) -> LandscapeResult:
        """The loss around the first image, with a row for each model."""
        first = self.first_step.new_zeros(len(self.models))
        return LandscapeResult(
            settings=vars(LandscapeSettings(points=self.landscape_losses.shape[1])),
            names=self.models,
            classes=[self.landscape_label],
            labels=first,
            labelled=self.labelled,
            predictions=first,
            losses=self.landscape_losses,
            margins=self.landscape_margins,
            origin=f"PGD, {self.weak_attack}",
        )

    def summary(self) -> list[str]:
        rates = self.rates()
        lines = [
            f"{name}: " + ", ".join(f"{attack} {each[row].brief}" for attack, each in rates.items())
            for row, name in enumerate(self.models)
        ]
        return [
            f"{'Accuracy' if self.labelled else 'Agreement'} at {self.budget}, n = {self.image_count:,}, "
            f"with 95% intervals. Weak PGD is {self.weak_attack}",
            *lines,
        ]

    def _columns(self) -> dict[str, Any]:
        accuracies = {attack: [each.value for each in rates] for attack, rates in self.rates().items()}
        weights = {} if self.pairing_weights is None else {"pairing_weight": self.pairing_weights}
        return {"model": self.models, **weights, "n": [self.image_count] * len(self.models), **accuracies}
