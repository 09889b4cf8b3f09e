"""The options of `attack`, `evaluate`, `load_adversarial` and `loss_landscape`."""

import math
from collections.abc import Callable
from typing import Any, Self

from pydantic import field_serializer, model_validator

from explorer.attacks.methods import METHODS, Method
from explorer.core.errors import InputError
from explorer.core.options import SeededSettings, Settings, option
from explorer.threats.norms import WithBudget, norm_option, usual_budget

AttackFunction = Callable[[Any, Any, Any, float], Any]
"""The user's own attack: from a model, a batch of images, their labels and eps to adversarial images."""

_OWN = Method("", "", steps=1)
_NOT_FOR_OWN = ("steps", "step_size", "loss", "restarts", "eot", "stop_early")


def _method(given: dict[str, Any]) -> Method:
    return _OWN if callable(given["method"]) else METHODS[given["method"]]


def _usual_eps(given: dict[str, Any]) -> float | None:
    return None if _method(given).is_minimal else usual_budget(given["norm"])


def _usual_step_size(given: dict[str, Any]) -> float | None:
    return given["eps"] * max(0.25, 2.5 / given["steps"]) if _method(given).takes_step_size else None


class BudgetSettings(WithBudget):
    norm: str = norm_option()
    eps: float | None = option(None, "The budget in pixel units, such as 8/255.", low=0)

    @property
    def radius(self) -> float:
        return math.inf if self.eps is None else self.eps


class _ResultSettings(Settings):
    numbers_only: bool = option(False, "Keep no images in the result, which then needs next to no memory or disk.")


class _MethodSettings(SeededSettings):
    method: str | AttackFunction = option(
        "pgd", "The attack. From Python, also your own fn(model, x, y, eps), which returns images.", of=METHODS
    )


class AttackSettings(_ResultSettings, BudgetSettings, _MethodSettings):
    eps: float | None = option(
        _usual_eps, "The budget in pixel units: 8/255 in linf, 0.5 in l2, unbounded for cw, fmn and fab.", low=0
    )
    steps: int = option(
        lambda given: _method(given).steps,
        "Steps: 20 for pgd, 100 for apgd, fmn, fab and each round of cw, 5,000 for square.",
        low=1,
        high=10**6,
    )
    step_size: float | None = option(_usual_step_size, "A pgd step: eps / 4, or 2.5 eps / steps if longer.", low=0)
    loss: str = option(
        lambda given: _method(given).loss, "ce for fgsm, pgd and apgd; else margin.", of=("ce", "dlr", "margin")
    )
    restarts: int = option(1, "Runs from different random starts; each image keeps its best.", low=1, high=10**5)
    eot: int = option(1, "Passes averaged at each step, for a model that is random.", low=1, high=10**4)
    stop_early: bool = option(False, "Leave each image as soon as it is misclassified.")
    name: str | None = option(None, "What tables and pictures call the attack, if not by its own name.")

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if callable(self.method):
            if stray := [name for name in _NOT_FOR_OWN if getattr(self, name) != _default(name)]:
                raise InputError(f"{stray[0]} is for the built-in attacks. Your function chooses its own.")
            return self
        method = METHODS[self.method]
        if self.method == "fgsm" and (self.steps != 1 or self.restarts != 1):
            raise InputError("fgsm is one step of length eps. For steps or restarts, use pgd.")
        if self.step_size is not None and not method.takes_step_size:
            raise InputError(f"{self.method} chooses the length of its own steps; step_size is for pgd.")
        if method.is_minimal and self.loss != "margin":
            raise InputError(f"{self.method} is defined on the margin loss, not on {self.loss}.")
        if self.step_size == 0 and self.radius > 0:
            raise InputError("step_size must be above 0, or the attack never moves.")
        return self

    @field_serializer("method")
    def _stored_method(self, method: str | AttackFunction) -> str:
        return "own" if callable(method) else method

    @property
    def title(self) -> str:
        if not callable(self.method):
            return self.name or METHODS[self.method].title.format(label=METHODS[self.method].label, steps=self.steps)
        own_name = getattr(getattr(self.method, "func", self.method), "__name__", type(self.method).__name__)
        return self.name or ("Your attack" if own_name == "<lambda>" else own_name)


def _default(name: str) -> Any:
    return getattr(_OWN, name, AttackSettings.options()[name].default)


class ImportSettings(_ResultSettings, BudgetSettings):
    name: str = option("Imported images", "What tables and pictures call the attack.")
    project: bool = option(False, "Bring images that are over budget into it, and judge those.")


class EvaluateSettings(_ResultSettings, SeededSettings):
    norm: str = norm_option()
    preset: str = option("default", "thorough also spends full budgets on every survivor.", of=("default", "thorough"))


class LandscapeSettings(SeededSettings):
    points: int = option(25, "Points along each side of the grid.", low=3, high=201)
    reach: float = option(1.5, "How far the grid goes, in multiples of the attack's perturbation.", low=0.01)
