"""What `search` returns."""

import json
from dataclasses import field, replace
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.result import Result
from explorer.core.storage import PathLike, write_atomically

RULE_NAMES = {
    "tuned": "Anti-bandit, tuned",
    "published": "Anti-bandit, as published",
    "ucb": "Plain UCB",
    "random": "Random search",
}


class SearchResult(Result):
    kind = "search"

    architecture: dict[str, str]
    """The surviving operation on each edge; in an unfinished search, the leading one."""
    operations: list[str]
    history: list[dict[str, Any]]
    """For each evaluation: its `architecture`, its `reward`, and what was `pruned` after it."""
    lower: Tensor
    upper: Tensor
    """(evaluations, edges, operations): LCB and UCB after each evaluation; NaN once pruned."""
    total_evaluations: int
    probabilities: Tensor | None = None
    """Of the same shape: the chance of each operation in the evaluation that follows."""
    reward_name: str = "accuracy under FGSM"
    true_reward: float | None = None
    """For a table, the entry of `architecture`."""
    baselines: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each other rule that was run: its `rewards`, its `architecture` and that one's `true_reward`."""
    sizes: dict[str, int] | None = None
    seconds: float = 0.0
    """Of this search, without its baselines."""
    finished: bool = True
    identity: str = ""
    state: dict[str, Tensor] = field(default_factory=dict)
    """The shared weights, where a file of an unfinished search holds them."""

    @property
    def edges(self) -> list[str]:
        return list(self.architecture)

    @property
    def rule_name(self) -> str:
        return RULE_NAMES[self.settings.get("rule", "published")]

    @property
    def best_visited(self) -> dict[str, str]:
        return max(self.history, key=lambda entry: entry["reward"])["architecture"]

    @property
    def operations_left(self) -> int:
        return len(self.operations) - sum(bool(entry["pruned"]) for entry in self.history)

    @property
    def design(self) -> dict[str, Any]:
        """The architecture with the sizes that it was searched at, for `train(architecture=...)`."""
        return {"operations": self.architecture, **(self.sizes or {})}

    def write_architecture(self, path: PathLike) -> Path:
        """`design` as JSON."""
        return write_atomically(path, json.dumps(self.design, indent=2).encode())

    def after(self, evaluations: int) -> Self:
        """The search as it stood after so many evaluations."""
        if not 1 <= evaluations <= len(self.history):
            raise InputError(f"The search has made from 1 to {len(self.history)} evaluations, not {evaluations}.")
        if evaluations == len(self.history):
            return self
        scores = (self.lower + self.upper)[evaluations - 1].nan_to_num(-float("inf"))
        return replace(
            self,
            architecture=dict(
                zip(self.edges, (self.operations[each] for each in scores.argmax(1).tolist()), strict=True)
            ),
            **{
                name: None if (each := getattr(self, name)) is None else each[:evaluations]
                for name in ("history", "lower", "upper", "probabilities")
            },  # type: ignore[arg-type]
            true_reward=None,
        )

    def summary(self) -> list[str]:
        is_over = len(self.history) == self.total_evaluations
        state = "Found" if is_over else f"Leading, of {self.operations_left} left on each edge"
        entries = {self.rule_name: self.true_reward} | {
            RULE_NAMES[rule]: each["true_reward"] for rule, each in self.baselines.items()
        }
        in_table = "; ".join(f"{name} {value:.4g}" for name, value in entries.items() if value is not None)
        return [
            f"{self.rule_name}: {len(self.history)} of {self.total_evaluations} evaluations",
            f"Last reward ({self.reward_name}): {self.history[-1]['reward']:.3g}",
            f"{state}: {', '.join(self.architecture.values())}",
            *([f"The table's entry for each answer: {in_table}"] if in_table else []),
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            "evaluation": range(1, len(self.history) + 1),
            "reward": [entry["reward"] for entry in self.history],
            **{edge: [entry["architecture"][edge] for entry in self.history] for edge in self.edges},
        }
