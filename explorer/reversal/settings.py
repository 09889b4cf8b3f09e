"""The options of `reverse`, `fit_reverser`, `compare_reversal` and `fit_bidirectional`."""

from dataclasses import dataclass

from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, check_budget, option

# Steps, the budget in units of the attack's, and whether the loss is anchored.
_PRESETS = {"quick": (10, 1, True), "paper": (40, 2, False)}


@dataclass(frozen=True, kw_only=True)
class _PresetSettings(SeededSettings):
    preset: str = option("quick", "quick: 10 anchored steps. paper: 40 steps from a random start.", of=tuple(_PRESETS))
    norm: str = option("linf", "The norm of the budget.", of=NORMS)
    steps: int | None = option(None, "Steps of the reversal, if not the preset's.", low=1, high=10**6)
    views: int = option(4, "Views of the image at each step.", low=2, high=1024)
    anchored: bool | None = option(None, "Pull the image towards mild views, and not harsh views to each other.")
    prior: float = option(0.0, "Weight of |r|², a Gaussian prior that holds the image near the input.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        steps, _, anchored = _PRESETS[self.preset]
        self._fill(steps=steps, anchored=anchored)


@dataclass(frozen=True, kw_only=True)
class ReverseSettings(_PresetSettings):
    eps: float | None = option(None, "The reversal's own budget: in linf 8/255 for quick, 16/255 for paper.", low=0)
    replay: bool = option(False, "Keep the image, the logits and the loss after every step.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=_PRESETS[self.preset][1] * USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)

    @property
    def step_size(self) -> float:
        """The paper's 2/255 at its own settings; always enough to cross the ball."""
        assert self.eps is not None and self.steps is not None
        return self.eps * max(1 / 8, 2.5 / self.steps)


@dataclass(frozen=True, kw_only=True)
class HonestySettings(_PresetSettings):
    eps: float | None = option(None, "The attack's budget: 8/255 in linf, 0.5 in l2.", low=1e-6)
    reversal_eps: float | None = option(None, "The reversal's budget: eps for quick, 2 eps for paper.", low=0)
    adaptive_count: int = option(200, "Images for the adaptive attacks and the curve, which cost most.", low=1)
    adaptive_steps: int = option(20, "Steps of the adaptive attacks.", low=1, high=10**6)
    eot: int = option(8, "Reversals averaged at each step of the attack through the reversal.", low=1, high=10**4)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)
        assert self.eps is not None
        wanted = _PRESETS[self.preset][1] * self.eps
        self._fill(reversal_eps=min(wanted, 1) if self.norm == "linf" else wanted)
        check_budget(self.norm, self.reversal_eps)

    @property
    def reversal(self) -> ReverseSettings:
        return ReverseSettings(
            eps=self.reversal_eps, **{name: getattr(self, name) for name in _PresetSettings.options()}
        )


@dataclass(frozen=True, kw_only=True)
class FitSettings(SeededSettings):
    image_count: int = option(5000, "The most images to fit on.", low=8)
    views: int = option(6, "Views of each image whose features are cached.", low=2, high=1024)
    updates: int = option(600, "Updates of the head.", low=1, high=10**7)
    bank_size: int = option(1024, "Clean embeddings kept as negatives.", low=1, high=10**6)
    digits: bool | None = option(None, "No mirroring or recolouring: on for grey images and classes 0 to 9.")


@dataclass(frozen=True, kw_only=True)
class BidirectionalSettings(SeededSettings):
    factor: str = option("mlp", "mlp gives a mean and a variance; npn carries both through.", of=("mlp", "npn"))
    depth: int = option(2, "Hidden layers of each factor. With 0, its mean is linear.", low=0, high=1000)
    width: int = option(64, "Units in each of them.", low=1, high=4096)
    updates: int = option(1000, "Updates, on up to 512 rows each.", low=1, high=10**7)
    composite_weight: float = option(0.5, "Weight of the loss on inferred values, if any are.", low=0)
