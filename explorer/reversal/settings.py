"""The options of `reverse` and `fit_reverser`."""

from dataclasses import dataclass

from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, check_budget, option

# Steps, and the budget in units of the usual attack's.
_PRESETS = {"quick": (10, 1), "paper": (40, 2)}


@dataclass(frozen=True, kw_only=True)
class ReverseSettings(SeededSettings):
    preset: str = option("quick", "quick: 10 steps. paper: 40 steps from a random start.", of=tuple(_PRESETS))
    steps: int | None = option(None, "Gradient steps, if not the preset's.", low=1)
    eps: float | None = option(None, "The reversal's own budget: in linf 8/255 for quick, 16/255 for paper.", low=0)
    norm: str = option("linf", "The norm of that budget.", of=NORMS)
    views: int = option(4, "Random views of the image at each step.", low=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        steps, budgets = _PRESETS[self.preset]
        self._fill(steps=steps, eps=budgets * USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)

    @property
    def step_size(self) -> float:
        """The paper's 2/255 at its own settings; always enough to cross the ball."""
        assert self.eps is not None and self.steps is not None
        return self.eps * max(1 / 8, 2.5 / self.steps)


@dataclass(frozen=True, kw_only=True)
class FitSettings(SeededSettings):
    image_count: int = option(10_000, "The most images to fit on.", low=8)
    views: int = option(8, "Views of each image whose features are cached.", low=2)
    updates: int = option(3000, "Updates of the head.", low=1)
    bank_size: int = option(2048, "Clean embeddings kept as negatives.", low=1)
