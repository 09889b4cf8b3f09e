"""What `search` returns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from explorer.core.options import describe_budget
from explorer.core.rates import Rate
from explorer.core.result import Result


@dataclass(kw_only=True, repr=False, eq=False)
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

    @property
    def edges(self) -> list[str]:
        return list(self.architecture)

    @property
    def best_visited(self) -> dict[str, str]:
        return max(self.history, key=lambda entry: entry["reward"])["architecture"]

    @property
    def operations_left(self) -> int:
        return len(self.operations) - sum(bool(entry["pruned"]) for entry in self.history)

    def summary(self) -> list[str]:
        count = self.settings["validation_count"]
        reward = Rate(round(self.history[-1]["reward"] * count), count)
        state = "Found" if self.operations_left == 1 else f"Leading, of {self.operations_left} left on each edge"
        return [
            f"Anti-bandit search: {len(self.history)} of {self.total_evaluations} evaluations",
            f"Last reward (validation accuracy under FGSM, {describe_budget('linf', self.settings['eps'])}): {reward}",
            f"{state}: {', '.join(self.architecture.values())}",
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            "evaluation": range(1, len(self.history) + 1),
            "reward": [entry["reward"] for entry in self.history],
            **{edge: [entry["architecture"][edge] for entry in self.history] for edge in self.edges},
        }
