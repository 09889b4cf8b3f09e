"""What `compare_defences` and `sweep_pairing` return."""

from dataclasses import field
from typing import Any

from torch import Tensor

from explorer.attacks.landscape import LandscapeResult
from explorer.attacks.settings import LandscapeSettings
from explorer.attacks.steps_to_break import NEVER
from explorer.core.rates import Rate
from explorer.core.result import Result
from explorer.threats.norms import describe_budget, describe_distance

CLEAN, WEAK, TARGETED, TRANSFER = "Clean", "Weak PGD", "Targeted PGD", "Transfer"
WORST, TOGETHER = "evaluate", "All together"
RESERVED_COLUMNS = (CLEAN, WORST, TOGETHER, "model", "n")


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
    attack_names: list[str] = field(default_factory=list)
    survives_attacks: Tensor | None = None
    """(models, attacks that the user chose, images)"""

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
        """(models, images) for each column. All together counts every attack that was run, shown or not."""
        usual = {WEAK: self.first_step > self.settings["weak_steps"], TARGETED: self.survives_targeted}
        transfer = {} if None in self.surrogates else {TRANSFER: self.survives_transfer}
        chosen = () if self.survives_attacks is None else self.survives_attacks.unbind(1)
        shown = (dict(zip(self.attack_names, chosen, strict=True)) or usual) | transfer
        together = (self.first_step == NEVER) & (self.first_restart == NEVER) & self.survives_evaluation
        for each in (*usual.values(), *chosen, *transfer.values()):
            together &= each
        return {CLEAN: self.first_step > 0, **shown, WORST: self.survives_evaluation, TOGETHER: together}

    def rates(self) -> dict[str, list[Rate]]:
        return {attack: [Rate.of(row) for row in rows] for attack, rows in self.survivors().items()}

    @property
    def landscapes(self) -> LandscapeResult:
        """The loss around the first image, with a row for each model."""
        first = self.first_step.new_zeros(len(self.models))
        return LandscapeResult(
            settings=LandscapeSettings(points=self.landscape_losses.shape[1]).as_dict(),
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
            "with 95% intervals" + ("" if self.attack_names else f". Weak PGD is {self.weak_attack}"),
            *lines,
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        accuracies = {attack: [each.value for each in rates] for attack, rates in self.rates().items()}
        weights = {} if self.pairing_weights is None else {"pairing_weight": self.pairing_weights}
        return {"model": self.models, **weights, "n": [self.image_count] * len(self.models), **accuracies}
