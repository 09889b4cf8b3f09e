"""The options of `train`."""

from dataclasses import dataclass

from explorer.core.options import NORMS, USUAL_BUDGETS, SeededSettings, check_budget, option


@dataclass(frozen=True, kw_only=True)
class TrainSettings(SeededSettings):
    method: str = option("standard", "The defence.", of=("standard", "gaussian", "fast", "pgd"))
    epochs: int = option(10, "Passes over the training images.", low=1)
    batch_size: int = option(128, "Images in each update.", low=2)
    learning_rate: float | None = option(None, "Peak rate: 0.2 for SGD, 0.002 for a ViT's AdamW.", low=0)
    eps: float | None = option(None, "Budget of fast and pgd: 8/255 in linf, 0.5 in l2.", low=0)
    norm: str = option("linf", "Norm of that budget.", of=NORMS)
    steps: int = option(7, "Attack steps of pgd.", low=1)
    sigma: float = option(0.25, "Noise level of gaussian, in pixel units.", low=0)
    token_drop: float = option(0.0, "For a ViT: each batch loses up to this share of patches.", low=0, high=0.95)
    flip: bool | None = option(None, "Mirror images at random: on for colour images, off for grey ones.")
    validation: float = option(0.02, "Share of the images held out for validation.", low=0, high=0.5)
    precision: str = option("float32", "Arithmetic of the training passes.", of=("float32", "bfloat16"))

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(eps=USUAL_BUDGETS[self.norm])
        check_budget(self.norm, self.eps)

    @property
    def is_adversarial(self) -> bool:
        return self.method in ("fast", "pgd")
