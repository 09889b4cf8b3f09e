"""The options of `search`."""

from dataclasses import dataclass

from explorer.core.options import SeededSettings, check_budget, option

RULES = ("tuned", "published", "ucb", "random")
_SIZES = (
    "cells",
    "nodes",
    "channels",
    "stem_stride",
    "head_grid",
    "warmup",
    "updates",
    "batch_size",
    "validation_count",
)
_PRESETS = {
    "demo": (2, 2, 12, 2, 3, 400, 6, 48, 256),
    "small": (2, 4, 8, 2, 3, 2000, 12, 48, 256),
    # With no number of updates, each architecture trains for an epoch.
    "paper": (6, 4, 16, 1, 1, 0, None, 512, 5000),
}


@dataclass(frozen=True, kw_only=True)
class BanditSettings(SeededSettings):
    rule: str = option("tuned", "The anti-bandit rule, ours or the paper's; or a baseline.", of=RULES)
    rounds: int = option(3, "T: samples for each remaining operation between two prunings.", low=1, high=1000)
    smoothing: float | None = option(
        None, "Lambda: the newest reward's weight in a score; published has 0.7.", low=0.01, high=1
    )
    exploration: float | None = option(
        None, "Scale of sqrt(2 ln N / n): 1; for tuned, 0.1 of the rewards' spread.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(
            exploration=0.1 if self.rule == "tuned" else 1.0, smoothing=0.7 if self.rule == "published" else None
        )


@dataclass(frozen=True, kw_only=True)
class SearchSettings(BanditSettings):
    baselines: bool | None = option(None, "Also run plain UCB and random search: on for a table.")
    noise: float = option(0.0, "For a table or a function: Gaussian noise to add to each reward.", low=0)
    preset: str = option("demo", "The sizes below: demo, small, or paper for a GPU.", of=tuple(_PRESETS))
    cells: int | None = option(None, "Cells, each searched separately.", low=1, high=20)
    nodes: int | None = option(None, "Inner nodes of a cell; 4 gives 10 edges.", low=1, high=4)
    channels: int | None = option(None, "Width of the first cell.", low=2, high=512)
    stem_stride: int | None = option(None, "Stride of the first convolution.", low=1, high=4)
    head_grid: int | None = option(None, "Side of the grid that the classifier pools to.", low=1, high=8)
    warmup: int | None = option(None, "Training batches on random paths, before the first reward.", low=0, high=10**7)
    updates: int | None = option(None, "Training batches for each sampled architecture.", low=1, high=10**7)
    batch_size: int | None = option(None, "Images in a training batch.", low=2, high=10**5)
    validation_count: int | None = option(None, "Held-out images behind each reward.", low=2)
    eps: float | None = option(None, "The attack's linf budget: 0.1 for grey images, 8/255 for colour.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(**dict(zip(_SIZES, _PRESETS[self.preset], strict=True)))
        check_budget("linf", self.eps)
