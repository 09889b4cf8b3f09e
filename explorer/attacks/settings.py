"""The options of `attack`."""

from dataclasses import dataclass

from explorer.core.errors import InputError
from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, check_budget, option


@dataclass(frozen=True, kw_only=True)
class AttackSettings(SeededSettings):
    method: str = option("pgd", "The attack.", of=("pgd", "fgsm"))
    eps: float | None = option(None, "The budget, in pixel units: 8/255 in linf, 0.5 in l2.", low=0)
    norm: str = option("linf", "The norm of the budget.", of=NORMS)
    steps: int | None = option(None, "Gradient steps of pgd: 20.", low=1)
    step_size: float | None = option(None, "Length of a step: eps / 4, or 2.5 eps / steps if longer.", low=0)
    restarts: int = option(1, "Runs from different random starts; each image keeps its best.", low=1)
    eot: int = option(1, "Gradients averaged at each step, for a model that is random.", low=1)
    stop_early: bool = option(False, "Leave each image as soon as it is misclassified.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)
        if self.method == "fgsm":
            if self.steps not in (None, 1) or self.restarts != 1 or self.step_size not in (None, self.eps):
                raise InputError("fgsm is one step of length eps. For steps, step_size or restarts, use pgd.")
            self._fill(steps=1, step_size=self.eps)
        self._fill(steps=20)
        assert self.eps is not None and self.steps is not None
        self._fill(step_size=self.eps * max(0.25, 2.5 / self.steps))
        if self.step_size == 0 and self.eps > 0:
            raise InputError("step_size must be above 0, or the attack never moves.")
