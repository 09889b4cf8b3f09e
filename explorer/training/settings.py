"""The options of `train`."""

from typing import Any, Self

from pydantic import Field, model_validator

from explorer.core.errors import InputError
from explorer.core.options import TARGET_RULES, SeededSettings, chosen_by, option
from explorer.threats.norms import NORMS, WithBudget, budget_option, norm_option

ARCHITECTURES = ("small-resnet", "small-vit", "small-cnn")

# The weights of each method's clean, adversarial and pairing terms. None where it has no such term.
_WEIGHTS = {
    "standard": (None, None, None),
    "gaussian": (None, None, None),
    "fast": (0.0, 1.0, 0.0),
    "pgd": (0.0, 1.0, 0.0),
    "trades": (1.0, 0.0, 6.0),
    "mixed-pgd": (0.5, 0.5, 0.0),
    "alp": (0.5, 0.5, 0.5),
    "clp": (1.0, None, 0.5),
    "logit-squeezing": (1.0, None, 0.5),
}
_WEIGHT_NAMES = ("clean_weight", "adversarial_weight", "pairing_weight")
METHODS = tuple(_WEIGHTS)
# The options that only some methods use.
_USED_BY = {
    **{name: [each for each in METHODS if _WEIGHTS[each][at] is not None] for at, name in enumerate(_WEIGHT_NAMES)},
    "consistency": ["gaussian"],
    "project": ["fast"],
    "target": ["fast", "pgd", "mixed-pgd", "alp"],
    "pair": ["fast", "pgd", "mixed-pgd", "alp", "clp", "logit-squeezing"],
}


def applies(name: str, method: str) -> bool:
    """Whether the option changes what the method does."""
    attacking = _USED_BY["adversarial_weight"]
    stepping = [each for each in attacking if each != "fast"]
    used_by = _USED_BY | {"eps": attacking, "steps": stepping, "sigma": ["gaussian", "clp", "logit-squeezing"]}
    return method in used_by.get(name, METHODS)


def _weight(place: int, help: str) -> Any:
    return option(chosen_by("method", {method: each[place] for method, each in _WEIGHTS.items()}), help, low=0)


def _usual_ramp(given: dict[str, Any]) -> float:
    """At digits' budgets, a network attacked in full from its first step settles on a constant answer."""
    is_wide = NORMS[given["norm"]].per_pixel and given["eps"] >= 0.1
    return 0.3 if is_wide and given["method"] in _USED_BY["adversarial_weight"] else 0.0


def _usual_sigma(given: dict[str, Any]) -> float:
    return 0.25 if given["method"] not in ("clp", "logit-squeezing") else 0.5 if given["channels"] == 1 else 16 / 255


class _ImageSettings(SeededSettings, WithBudget):
    channels: int = Field(default=3, exclude=True)
    """No option: it comes from the images, and some defaults differ between digits and photographs."""


class TrainSettings(_ImageSettings):
    method: str = option("standard", "The defence.", of=METHODS)
    epochs: int = option(10, "Passes over the training images.", low=1, high=10**5)
    width: int | None = option(None, "Channels of small-resnet's first layer: 48.", low=1, high=512)
    batch_size: int = option(128, "Images in each update.", low=2, high=10**5)
    optimiser: str | None = option(
        None, "sgd; adamw for a ViT; muon, which needs fewest epochs, for small-cnn.", of=("sgd", "adamw", "muon")
    )
    learning_rate: float | None = option(None, "Peak rate: 0.2 for sgd, 0.002 for adamw, 0.02 for muon.", low=0)
    norm: str = norm_option()
    eps: float = budget_option("The inner attack's")
    steps: int = option(7, "Steps of the inner attack. fast takes one.", low=1, high=10**6)
    step_size: float | None = option(None, "Their length: 2.5 eps / steps, and 1.25 eps for a single step.", low=0)
    target: str | None = option(None, "Aim the inner attack at a class.", of=TARGET_RULES)
    project: bool | None = option(None, "For fast: off gives N-FGSM, which resists collapse better.")
    ramp: float = option(_usual_ramp, "Fraction of the run over which eps grows: 0.3 from linf 0.1 up.", low=0, high=1)
    clean_weight: float | None = _weight(0, "Weight of cross-entropy on clean images.")
    adversarial_weight: float | None = _weight(1, "Weight of cross-entropy on attacked images.")
    pairing_weight: float | None = _weight(2, "Weight of the pairing or squeezing term: 0.5; 6 for trades.")
    pair: str | None = option(None, "What that term acts on: logits by default.", of=("logits", "features"))
    sigma: float = option(_usual_sigma, "Noise: 0.25; for clp and squeezing 0.5, or 16/255 in colour.", low=0)
    consistency: float | None = option(None, "For gaussian: weight of agreement between two noisy copies.", low=0)
    token_drop: float = option(0.0, "For a ViT: each batch loses up to this fraction of patches.", low=0, high=0.95)
    flip: bool = option(lambda given: given["channels"] == 3, "Mirror images at random: on for colour images.")
    validation: float = option(0.02, "Fraction of the images held out for validation.", low=0, high=0.5)
    precision: str | None = option(None, "Mixed on CUDA, float32 elsewhere.", of=("float32", "bfloat16", "float16"))

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        for name, methods in _USED_BY.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise InputError(f"{name} has no part in {self.method}. It is for {', '.join(methods)}.")
        if self.clean_weight == 0 and not self.adversarial_weight:
            raise InputError("With no clean_weight and no adversarial_weight, the labels would play no part.")
        return self

    @property
    def is_adversarial(self) -> bool:
        return self.adversarial_weight is not None

    @property
    def attack_steps(self) -> int:
        return 1 if self.method == "fast" else self.steps

    @property
    def weights(self) -> tuple[float, float, float]:
        """Of the clean, adversarial and pairing terms."""
        return self.clean_weight or 0.0, self.adversarial_weight or 0.0, self.pairing_weight or 0.0


class SweepSettings(TrainSettings):
    method: str = option("alp", "The defence.", of=("alp", "clp", "logit-squeezing", "trades"))
    test_count: int = option(500, "The most test images to compare on.", low=1)


class CompareSettings(_ImageSettings):
    """Weak PGD is the attack under which logit pairing was first reported."""

    norm: str = norm_option()
    eps: float = budget_option("The attacks'", low=1e-6)
    weak_steps: int = option(
        lambda given: 40 if given["channels"] == 1 else 10,
        "Steps of weak PGD: 10, and 40 for grey images.",
        low=1,
        high=10**6,
    )
    weak_step_size: float = option(
        lambda given: given["eps"] / (30 if given["channels"] == 1 else 4),
        "Their length: eps / 4, and eps / 30 for grey images.",
        low=1e-9,
    )
    steps: int = option(200, "How far weak PGD is carried on.", low=1, high=10**6)
    restarts: int = option(10, "Restarts of 20 long steps.", low=0, high=10**5)
