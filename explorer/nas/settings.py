"""The options of `search`."""

from typing import Any

from explorer.core.options import SeededSettings, chosen_by, option
from explorer.threats.norms import WithBudget

RULES = ("tuned", "published", "ucb", "random")
_PRESETS = ("demo", "small", "paper")


def _size(by_preset: tuple[int | None, ...], help: str, **bounds: Any) -> Any:
    return option(chosen_by("preset", dict(zip(_PRESETS, by_preset, strict=True))), help, **bounds)


class BanditSettings(SeededSettings):
    rule: str = option("tuned", "The anti-bandit rule, ours or the paper's; or a baseline.", of=RULES)
    rounds: int = option(3, "T: samples for each remaining operation between two prunings.", low=1, high=1000)
    smoothing: float | None = option(
        chosen_by("rule", {"published": 0.7}),
        "Lambda, the newest reward's weight: 0.7 for published.",
        low=0.01,
        high=1,
    )
    exploration: float = option(
        lambda given: 0.1 if given["rule"] == "tuned" else 1.0,
        "Scale of sqrt(2 ln N / n): 1; for tuned, 0.1 of the rewards' spread.",
        low=0,
    )


class SearchSettings(BanditSettings, WithBudget):
    baselines: bool | None = option(None, "Also run plain UCB and random search: on for a table.")
    noise: float = option(0.0, "For a table or a function: Gaussian noise to add to each reward.", low=0)
    preset: str = option("demo", "The sizes below. paper needs a GPU.", of=_PRESETS)
    cells: int = _size((2, 2, 6), "Cells, each searched separately.", low=1, high=20)
    nodes: int = _size((2, 4, 4), "Inner nodes of a cell; 4 gives 10 edges.", low=1, high=4)
    channels: int = _size((12, 8, 16), "Width of the first cell.", low=2, high=512)
    stem_stride: int = _size((2, 2, 1), "Stride of the first convolution.", low=1, high=4)
    head_grid: int = _size((3, 3, 1), "Side of the grid that the classifier pools to.", low=1, high=8)
    warmup: int = _size((400, 2000, 0), "Training batches on random paths, before the first reward.", low=0, high=10**7)
    updates: int | None = _size((6, 12, None), "Training batches a trial; for paper, an epoch.", low=1, high=10**7)
    batch_size: int = _size((48, 48, 512), "Images in a training batch.", low=2, high=10**5)
    validation_count: int = _size((256, 256, 5000), "Held-out images behind each reward.", low=2)
    eps: float | None = option(None, "The attack's linf budget: 0.1 for grey images, 8/255 for colour.", low=0)
