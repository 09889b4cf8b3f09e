"""The options of `train`."""

from dataclasses import dataclass, replace
from typing import Self

from explorer.core.errors import InputError
from explorer.core.options import NORMS, TARGET_RULES, USUAL_BUDGETS, SeededSettings, check_budget, option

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


@dataclass(frozen=True, kw_only=True)
class TrainSettings(SeededSettings):
    method: str = option("standard", "The defence.", of=METHODS)
    epochs: int = option(10, "Passes over the training images.", low=1, high=10**5)
    width: int | None = option(None, "Channels of small-resnet's first layer: 48.", low=1, high=512)
    batch_size: int = option(128, "Images in each update.", low=2, high=10**5)
    optimiser: str | None = option(
        None, "sgd; adamw for a ViT; muon, which needs fewest epochs, for small-cnn.", of=("sgd", "adamw", "muon")
    )
    learning_rate: float | None = option(None, "Peak rate: 0.2 for sgd, 0.002 for adamw, 0.02 for muon.", low=0)
    eps: float | None = option(None, "Budget of the inner attack: 8/255 in linf, 0.5 in l2.", low=0)
    norm: str = option("linf", "Norm of that budget.", of=NORMS)
    steps: int = option(7, "Steps of the inner attack. fast takes one.", low=1, high=10**6)
    step_size: float | None = option(None, "Their length: 2.5 eps / steps, and 1.25 eps for a single step.", low=0)
    target: str | None = option(None, "Aim the inner attack at a class.", of=TARGET_RULES)
    project: bool | None = option(None, "For fast: off gives N-FGSM, which resists collapse better.")
    ramp: float | None = option(None, "Share of the run over which eps grows: 0.3 from linf 0.1 up.", low=0, high=1)
    clean_weight: float | None = option(None, "Weight of cross-entropy on clean images.", low=0)
    adversarial_weight: float | None = option(None, "Weight of cross-entropy on attacked images.", low=0)
    pairing_weight: float | None = option(None, "Weight of the pairing or squeezing term: 0.5; 6 for trades.", low=0)
    pair: str | None = option(None, "What that term acts on: logits by default.", of=("logits", "features"))
    sigma: float | None = option(
        None, "Noise: 0.25 for gaussian; for clp and squeezing 0.5, or 16/255 in colour.", low=0
    )
    consistency: float | None = option(None, "For gaussian: weight of agreement between two noisy copies.", low=0)
    token_drop: float = option(0.0, "For a ViT: each batch loses up to this share of patches.", low=0, high=0.95)
    flip: bool | None = option(None, "Mirror images at random: on for colour images, off for grey ones.")
    validation: float = option(0.02, "Share of the images held out for validation.", low=0, high=0.5)
    precision: str | None = option(None, "Mixed on CUDA, float32 elsewhere.", of=("float32", "bfloat16", "float16"))

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, methods in _USED_BY.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise InputError(f"{name} has no part in {self.method}. It is for {', '.join(methods)}.")
        self._fill(eps=USUAL_BUDGETS[self.norm], **dict(zip(_WEIGHT_NAMES, _WEIGHTS[self.method], strict=True)))
        check_budget(self.norm, self.eps)
        if self.clean_weight == 0 and not self.adversarial_weight:
            raise InputError("With no clean_weight and no adversarial_weight, the labels would play no part.")
        # At digits' budgets, a network attacked in full from its first step settles on a constant answer.
        self._fill(ramp=0.3 if self.is_adversarial and self.norm == "linf" and (self.eps or 0) >= 0.1 else 0.0)

    @property
    def is_adversarial(self) -> bool:
        return self.adversarial_weight is not None

    @property
    def attack_steps(self) -> int:
        return 1 if self.method == "fast" else self.steps

    def for_images(self, channels: int) -> Self:
        """With the defaults that differ between digits and photographs."""
        sigma = 0.25 if self.method not in ("clp", "logit-squeezing") else 0.5 if channels == 1 else 16 / 255
        filled = replace(self)
        filled._fill(sigma=sigma, flip=channels == 3)
        return filled


@dataclass(frozen=True, kw_only=True)
class SweepSettings(TrainSettings):
    method: str = option("alp", "The defence.", of=("alp", "clp", "logit-squeezing", "trades"))
    test_count: int = option(500, "The most test images to compare on.", low=1)


@dataclass(frozen=True, kw_only=True)
class CompareSettings(SeededSettings):
    eps: float | None = option(None, "The budget: 8/255 in linf, 0.5 in l2.", low=1e-6)
    norm: str = option("linf", "The norm of the budget.", of=NORMS)
    weak_steps: int | None = option(None, "Steps of weak PGD: 10, and 40 for grey images.", low=1, high=10**6)
    weak_step_size: float | None = option(None, "Their length: eps / 4, and eps / 30 for grey images.", low=1e-9)
    steps: int = option(200, "How far weak PGD is carried on.", low=1, high=10**6)
    restarts: int = option(10, "Restarts of 20 long steps.", low=0, high=10**5)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)

    def for_images(self, channels: int) -> Self:
        """With the attack under which logit pairing was first reported, for digits or for photographs."""
        assert self.eps is not None
        steps, parts = (40, 30) if channels == 1 else (10, 4)
        filled = replace(self)
        filled._fill(weak_steps=steps, weak_step_size=self.eps / parts)
        return filled
