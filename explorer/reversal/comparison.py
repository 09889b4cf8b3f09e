"""What `compare_reversal` returns."""

from typing import Any

from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.rates import Mean, Rate
from explorer.core.result import Result
from explorer.threats.norms import describe_budget

PLAIN_ATTACKS = ("Clean", "PGD-20", "CW-20", "evaluate")
ADAPTIVE_ATTACKS = ("Defence-aware PGD", "BPDA with EOT")
TREATMENTS = ("No reversal", "Reversed", "Noise instead")
STAGES = ("Clean", "Attacked", "Reversed")


class ReversalComparison(Result):
    """Numbers only. The adaptive attacks and the curve use the first images."""

    kind = "reversal-comparison"

    origin: str
    labelled: bool
    right: Tensor
    """(plain attacks, treatments, images)"""
    right_adaptive: Tensor
    """(adaptive attacks, first images), after the reversal."""
    budgets: list[float]
    right_by_budget: Tensor
    """(budgets, without and with the reversal, first images), under PGD-20."""
    losses: Tensor
    """(stages, images): the consistency loss on fixed views, around PGD-20."""
    cosines: Tensor
    norms_left: Tensor
    """As in `ReversalResult.cancellation`, for PGD-20."""

    def outcomes(self) -> dict[str, list[Tensor | None]]:
        """For each attack and treatment, which images are right.

        Without a reversal there is nothing to adapt to, so `evaluate` stands in that place of the adaptive rows.
        """
        unaided = self.right[-1, 0, : self.right_adaptive.shape[1]]
        plain: dict[str, list[Tensor | None]] = dict(zip(PLAIN_ATTACKS, map(list, self.right), strict=True))
        return plain | {
            name: [unaided, row, None] for name, row in zip(ADAPTIVE_ATTACKS, self.right_adaptive, strict=True)
        }

    def rates(self) -> dict[str, list[Rate | None]]:
        """A column for each treatment, with a row for each attack."""
        rows = self.outcomes().values()
        return {
            name: [None if (hits := row[at]) is None else Rate.of(hits) for row in rows]
            for at, name in enumerate(TREATMENTS)
        }

    def gain(self, attack: str, over: str = TREATMENTS[0]) -> Mean:
        """In points, paired by image."""
        row = self.outcomes()[attack]
        after, before = row[1], row[TREATMENTS.index(over)]
        if after is None or before is None:
            raise InputError(f"{attack} was not run against {over!r}.")
        return Mean.of(100 * (after.float() - before.float()))

    def caveats(self) -> list[str]:
        settings = self.settings
        return [
            "CW-20 is PGD on the margin, as in the paper. evaluate stops at the first flip, which flatters a reversal.",
            f"The last two rows, {settings['adaptive_steps']} steps each and BPDA with EOT {settings['eot']}, are "
            "upper bounds: a longer attack may do better. Their no-reversal figure is evaluate's on the same images.",
            "The paper's defence-aware loss can outweigh the label, and is then weaker than plain PGD.",
        ]

    def summary(self) -> list[str]:
        budget, rates = describe_budget(self.settings["norm"], self.settings["eps"]), self.rates()
        rows = [
            f"{attack}: "
            + ", ".join(f"{name.lower()} {rate.brief}" for name, each in rates.items() if (rate := each[row]))
            + f"; gain {self.gain(attack):+.1f}, n = {self.gain(attack).count:,}"
            for row, attack in enumerate(self.outcomes())
        ]
        title = f"{self.origin}, for {self.model_name} attacked at {budget}, n = {self.right.shape[2]:,}"
        return [title, *rows, *self.caveats(), *self._data_line()]

    def _columns(self) -> dict[str, Any]:
        rates, attacks = self.rates(), list(self.outcomes())
        return {
            "attack": attacks,
            "n": [rate and rate.total for rate in rates[TREATMENTS[0]]],
            **{name: [rate and rate.value for rate in each] for name, each in rates.items()},
            "gain": [self.gain(each).value / 100 for each in attacks],
        }
