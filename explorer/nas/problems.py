"""What a bandit can be set to search: here a function or a table, and in `trials` a network."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.fingerprint import fingerprint
from explorer.core.progress import Progress, Run
from explorer.data.tables import read_table
from explorer.nas.settings import SearchSettings

Architecture = dict[str, str]


class Problem:
    """The defaults are for one that learns nothing between evaluations."""

    edges: list[str]
    operations: list[str]
    reward_name: str
    identity: str
    """What is searched, so that only the same search resumes from a checkpoint."""
    source: str = ""
    """The identity of the function or the table that gives the rewards, as it was before it gave any."""
    sizes: dict[str, int] | None = None
    details: dict[str, Any] = {}  # noqa: RUF012
    data_fields: dict[str, Any] = {}  # noqa: RUF012
    """What the result says of the images, if there are any."""
    warnings: Sequence[str] = ()
    warm_up_fraction = 0.0

    def named(self, choice: Sequence[int]) -> Architecture:
        return {edge: self.operations[index] for edge, index in zip(self.edges, choice, strict=False)}

    def start(self, state: dict[str, Tensor]) -> Run[None]:
        """Begin a search afresh, or from what `state` returned."""
        yield from ()

    def state(self) -> dict[str, Tensor]:
        return {}

    def reward(self, choice: list[int], evaluation: int) -> Run[float]:
        raise NotImplementedError

    def true_reward(self, choice: list[int]) -> float | None:
        """Without noise, where looking it up costs nothing."""
        return None


class FunctionProblem(Problem):
    def __init__(
        self, function: Callable[[Architecture], Any], edges: Any, operations: Any, settings: SearchSettings
    ) -> None:
        if any(isinstance(each, str) or not hasattr(each, "__iter__") for each in (edges, operations)):
            raise InputError("To search a function, give edges= and operations= as lists of names.")
        self.function, self.settings = function, settings
        self.edges, self.operations = ([str(name) for name in each] for each in (edges, operations))
        if len(set(self.edges)) != max(1, len(self.edges)) or len(set(self.operations)) != max(2, len(self.operations)):
            raise InputError("A search needs one or more edges and two or more operations, each named once.")
        self.reward_name = getattr(function, "__name__", "your function")
        self.identity = repr([self.reward_name, self.edges, self.operations])
        self.source = fingerprint(self._decisive()).identity

    def _decisive(self) -> object:
        return self.function

    def reward(self, choice: list[int], evaluation: int) -> Run[float]:
        yield Progress(0)
        found = self.function(self.named(choice))
        if isinstance(found, str) or not hasattr(found, "__float__") or not math.isfinite(float(found)):
            raise InputError(f"The reward must be a finite number, not {found!r}, as it was for {self.named(choice)}.")
        return (
            float(found)
            + self.settings.noise * np.random.default_rng([self.settings.seed % 2**64, evaluation, 1]).normal()
        )


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_")


class Rewards:
    """A table with a row for each architecture. Its edges are the columns named edge_…, or else those of text."""

    def __init__(self, path: Path, column: str) -> None:
        import pandas as pd

        table = read_table(path, f"{path} is not a table of architectures")
        numbers = table.apply(pd.to_numeric, errors="coerce")
        self.edges = [each for each in table if "edge" in each.lower()] or [
            each for each in table if numbers[each].isna().all()
        ]
        column = next((each for each in (column, *table) if each in table and _plain(each) == _plain(column)), column)
        if column not in table or not self.edges:
            raise InputError(
                f"{path} needs columns of operations and a column {column!r}; reward= names another. "
                f"It has: {', '.join(table)}."
            )
        if not (is_sound := np.isfinite(numbers[column]) & table[self.edges].notna().all(axis=1)).all():
            row = table[~is_sound].iloc[0][[*self.edges, column]].tolist()
            raise InputError(f"Each row of {path} needs its operations, and a {column} with a decimal point: {row}.")
        self.operations, self.column = sorted(set(table[self.edges].to_numpy().ravel())), column
        self.values = dict(zip(map(tuple, table[self.edges].to_numpy()), numbers[column], strict=True))
        if not len(table) == len(self.values) == len(self.operations) ** len(self.edges):
            raise InputError(
                f"{path} must list each of its {len(self.operations)}^{len(self.edges)} architectures once. "
                f"It has {len(table):,} rows, of which {len(self.values):,} differ, with the operations "
                f"{self.operations[:20]}."
            )


class TableProblem(FunctionProblem):
    def __init__(self, rewards: Rewards, settings: SearchSettings) -> None:
        self.rewards = rewards
        super().__init__(
            lambda found: rewards.values[tuple(found.values())], rewards.edges, rewards.operations, settings
        )
        self.reward_name = rewards.column
        self.identity += f"{rewards.column} {math.fsum(rewards.values.values())}"

    def _decisive(self) -> object:
        """As one string, which is quick however long the table is."""
        return repr(sorted(self.rewards.values.items()))

    def true_reward(self, choice: list[int]) -> float:
        return float(self.function(self.named(choice)))
