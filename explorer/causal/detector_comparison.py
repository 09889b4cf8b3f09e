"""What `compare_detectors` returns."""

import math
from typing import Any

import torch
from torch import Tensor

from explorer.core.rates import Mean, Rate
from explorer.core.result import Result
from explorer.threats.norms import describe_budget

DETECTORS = ("Patch groups", "Low confidence", "High confidence", "Feature squeezing")
ATTACKS = ("PGD-20", "Stopped at the first flip", "Adaptive")


class DetectorComparison(Result):
    """Numbers only. An attacked image counts where the attack succeeded."""

    kind = "detector-comparison"

    intervention: str
    thresholds: Tensor
    """(detectors,), from the calibration images."""
    calibration_count: int
    clean_scores: Tensor
    """(detectors, images)"""
    attacked_scores: Tensor
    """(attacks, detectors, images)"""
    was_right: Tensor
    success: Tensor
    """(attacks, images)"""
    recovered: Tensor
    """(attacks, images): whether the groups' vote is the label."""

    def _scores(self, attack: str, detector: str) -> tuple[Tensor, Tensor]:
        row, column = ATTACKS.index(attack), DETECTORS.index(detector)
        return self.clean_scores[column], self.attacked_scores[row, column, self.success[row]]

    def auroc(self, attack: str = ATTACKS[0], detector: str = DETECTORS[0]) -> Mean:
        """The chance that an attacked image outscores a clean one, with DeLong's interval."""
        clean, attacked = self._scores(attack, detector)
        wins = ((attacked[:, None] - clean).sign() + 1) / 2
        by_attacked, by_clean = Mean.of(wins.mean(1)), Mean.of(wins.mean(0))
        return Mean(by_attacked.value, math.hypot(by_attacked.spread, by_clean.spread), len(attacked))

    def roc(self, attack: str, detector: str) -> Tensor:
        """Rows of false-alarm rate and detection rate."""
        clean, attacked = self._scores(attack, detector)
        cuts = torch.cat([clean, attacked, clean.new_tensor([torch.inf])]).unique().flip(0)[:, None]
        return torch.stack([(each >= cuts).float().mean(1) for each in (clean, attacked)], dim=1)

    def detected(self, attack: str = ATTACKS[0], detector: str = DETECTORS[0]) -> Rate:
        return Rate.of(self._scores(attack, detector)[1] > self.thresholds[DETECTORS.index(detector)])

    def false_alarms(self, detector: str = DETECTORS[0]) -> Rate:
        column = DETECTORS.index(detector)
        return Rate.of(self.clean_scores[column] > self.thresholds[column])

    def outcome(self, attack: str) -> str:
        row = ATTACKS.index(attack)
        succeeded, recovered = (
            Rate.of(self.success[row, self.was_right]),
            Rate.of(self.recovered[row, self.success[row]]),
        )
        return f"{attack}: succeeds on {succeeded.count} of {succeeded.total}; voting recovers {recovered.brief}"

    def summary(self) -> list[str]:
        lines = [
            f"Detectors for {self.model_name} at {describe_budget(self.settings['norm'], self.settings['eps'])}, by "
            f"{self.intervention}: {self.clean_scores.shape[1]:,} images, and thresholds for "
            f"{self.settings['false_alarm']:.0%} false alarms from {self.calibration_count:,} others"
        ]
        for name in DETECTORS:
            found = (
                f"{each} AUROC {self.auroc(each, name):.2f}, flags {self.detected(each, name).brief}"
                for each in ATTACKS
            )
            lines.append(f"{name}: false alarms {self.false_alarms(name).brief}; {'; '.join(found)}")
        return [*lines, *map(self.outcome, ATTACKS), *self._data_line()]

    def _columns(self) -> dict[str, Any]:
        pairs = [(attack, detector) for attack in ATTACKS for detector in DETECTORS]
        return {
            "attack": [attack for attack, _ in pairs],
            "detector": [detector for _, detector in pairs],
            "n": [self.detected(*each).total for each in pairs],
            "auroc": [self.auroc(*each).value for each in pairs],
            "detected": [self.detected(*each).value for each in pairs],
            "false_alarms": [self.false_alarms(detector).value for _, detector in pairs],
        }
