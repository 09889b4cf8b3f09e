"""The norms that `norm=` can name, and how their budgets are written. Nothing here imports torch."""

import math
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from explorer.core.errors import InputError
from explorer.core.options import Settings, option

if TYPE_CHECKING:
    from torch import Tensor

    from explorer.threats.threat import Threat


@dataclass(frozen=True)
class Norm:
    label: str
    threat: str
    """Where its class is, within this package."""
    usual_budget: float
    digits_budget: float
    """Digits are studied at larger budgets than photographs."""
    per_pixel: bool = False
    """The budget is what each pixel may move, so it is at most 1, and papers quote it in 255ths."""

    @property
    def widest(self) -> float:
        return 1 if self.per_pixel else math.inf


NORMS = {
    "linf": Norm("L∞", "linf:Linf", usual_budget=8 / 255, digits_budget=0.1, per_pixel=True),
    "l2": Norm("L2", "l2:L2", usual_budget=0.5, digits_budget=1.0),
}


def ball(norm: str, eps: "float | Tensor" = math.inf) -> "Threat":
    return resolve_name(f"explorer.threats.{NORMS[norm].threat}")(eps)


def usual_budget(norm: str, channels: int = 3) -> float:
    return NORMS[norm].digits_budget if channels == 1 else NORMS[norm].usual_budget


def norm_option() -> Any:
    return option("linf", "The norm of the budget.", of=NORMS)


def budget_option(whose: str, low: float = 0) -> Any:
    """An `eps` that defaults to the usual one for the `norm` declared before it."""
    help = f"{whose} budget in pixel units: 8/255 in linf, 0.5 in l2."
    return option(lambda given: usual_budget(given["norm"]), help, low=low)


class WithBudget(Settings):
    """Settings whose budgets are checked against their norm, or against L∞ if they name none."""

    @model_validator(mode="after")
    def _check_budgets(self) -> Self:
        widest = NORMS[getattr(self, "norm", "linf")].widest
        for name, eps in self:
            if name.rpartition("_")[2] == "eps" and eps is not None and eps > widest:
                raise InputError(f"{name}={eps:g} is wider than the pixel range, 0 to 1: did you mean {eps:g}/255?")
        return self


def describe_norm(norm: str) -> str:
    return NORMS[norm].label


def describe_budget(norm: str, eps: float | None) -> str:
    return f"{describe_norm(norm)} " + ("unbounded" if eps is None else f"≤ {describe_distance(norm, eps)}")


def describe_distance(norm: str, distance: float) -> str:
    """In 255ths where papers do that, unless it is a short decimal like 0.3."""
    if NORMS[norm].per_pixel and round(distance, 2) != round(distance, 6):
        return f"{distance * 255:.3g}/255"
    return f"{distance:.3g}"
