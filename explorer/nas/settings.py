"""The options of `search`."""

from dataclasses import dataclass

from explorer.core.options import SeededSettings, check_budget, option


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SeededSettings):
    """The defaults are the demo preset."""

    preset: str = option("demo", "A named set of sizes.", of=("demo",))
    rounds: int = option(3, "T: samples for each remaining operation between two prunings.", low=1)
    smoothing: float = option(0.7, "Lambda: the weight of the newest reward in a score.", low=0.01, high=1)
    exploration: float = option(0.1, "Scale of the sqrt(2 ln N / n) term; the paper has 1.", low=0)
    cells: int = option(2, "Cells, each searched separately.", low=1, high=6)
    nodes: int = option(2, "Inner nodes of a cell.", low=1, high=4)
    channels: int = option(12, "Width of the first cell.", low=2)
    warmup: int = option(600, "Training batches on random paths, before the first reward.", low=0)
    updates: int = option(6, "Training batches for each sampled architecture.", low=1)
    batch_size: int = option(48, "Images in a training batch.", low=2)
    validation_count: int = option(256, "Held-out images behind each reward.", low=2)
    eps: float | None = option(None, "The attack's linf budget: 0.1 for grey images, 8/255 for colour.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_budget("linf", self.eps)
