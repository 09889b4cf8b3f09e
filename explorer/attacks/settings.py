"""The options of `attack`, `evaluate` and `loss_landscape`."""

import math
from dataclasses import dataclass

from explorer.core.errors import InputError
from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, Settings, check_budget, option

_STEPS = {"pgd": 20, "fgsm": 1, "apgd": 100, "cw": 100, "fmn": 100, "fab": 100, "square": 5000, "noise": 1}
SMALLEST_SEEKING = ("cw", "fmn", "fab")


@dataclass(frozen=True, kw_only=True)
class BudgetSettings(Settings):
    eps: float | None = option(
        None, "The budget in pixel units: 8/255 in linf, 0.5 in l2, none for cw, fmn and fab.", low=0
    )
    norm: str = option("linf", "The norm of the budget.", of=NORMS)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_budget(self.norm, self.eps)

    @property
    def radius(self) -> float:
        return math.inf if self.eps is None else self.eps


@dataclass(frozen=True, kw_only=True)
class AttackSettings(BudgetSettings, SeededSettings):
    method: str = option("pgd", "The attack.", of=tuple(_STEPS))
    steps: int | None = option(
        None, "Steps: 20 for pgd, 100 for apgd, fmn, fab and each round of cw, 5,000 for square.", low=1, high=10**6
    )
    step_size: float | None = option(None, "Length of a pgd step: eps / 4, or 2.5 eps / steps if longer.", low=0)
    loss: str | None = option(
        None, "What fgsm, pgd and apgd follow: ce. The others use margin.", of=("ce", "dlr", "margin")
    )
    restarts: int = option(1, "Runs from different random starts; each image keeps its best.", low=1, high=10**5)
    eot: int = option(1, "Passes averaged at each step, for a model that is random.", low=1, high=10**4)
    stop_early: bool = option(False, "Leave each image as soon as it is misclassified.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.method not in SMALLEST_SEEKING:
            self._fill(eps=USUAL_BUDGETS[self.norm])
        if self.method == "fgsm" and (self.steps not in (None, 1) or self.restarts != 1):
            raise InputError("fgsm is one step of length eps. For steps or restarts, use pgd.")
        if self.method != "pgd" and self.step_size is not None:
            raise InputError(f"{self.method} chooses the length of its own steps; step_size is for pgd.")
        if self.method in SMALLEST_SEEKING and self.loss not in (None, "margin"):
            raise InputError(f"{self.method} is defined on the margin loss, not on {self.loss}.")
        self._fill(steps=_STEPS[self.method], loss="ce" if self.method in ("fgsm", "pgd", "apgd") else "margin")
        if self.method == "pgd":
            self._fill(step_size=self.radius * max(0.25, 2.5 / self.step_count))
            if self.step_size == 0 and self.radius > 0:
                raise InputError("step_size must be above 0, or the attack never moves.")

    @property
    def step_count(self) -> int:
        assert self.steps is not None
        return self.steps


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(SeededSettings):
    norm: str = option("linf", "The norm of the budget.", of=NORMS)
    preset: str = option("default", "thorough also spends full budgets on every survivor.", of=("default", "thorough"))


@dataclass(frozen=True, kw_only=True)
class LandscapeSettings(SeededSettings):
    points: int = option(25, "Points along each side of the grid.", low=3, high=201)
    reach: float = option(1.5, "How far the grid goes, in multiples of the attack's perturbation.", low=0.01)
