"""The anti-bandit rule. It knows only rewards, and nothing of networks."""

import numpy as np
from numpy.typing import NDArray

from explorer.nas.settings import SearchSettings


class AntiBandit:
    """One bandit for each edge, all fed by the same rewards. Arrays are (edges, operations).

    It samples by the lower bound, so that weak and rarely tried operations get a fair trial, and
    prunes by the upper bound, so that only those that look bad at their best are dropped.
    Counts carry on after a pruning, and a tie drops the operation listed first.
    """

    def __init__(self, edges: int, operations: int, settings: SearchSettings) -> None:
        self.settings = settings
        self.scores = np.zeros((edges, operations))
        self.counts = np.zeros((edges, operations), dtype=int)
        self.alive = np.ones((edges, operations), dtype=bool)
        self.evaluations = 0
        # Each operation is tried once; then K operations get K * T samples before the next pruning.
        self.prunings = operations + settings.rounds * np.cumsum(np.arange(operations, 1, -1))
        self._random = np.random.default_rng(settings.seed % 2**64)

    @property
    def total_evaluations(self) -> int:
        return int(self.prunings[-1])

    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """LCB and UCB; NaN for operations that are pruned or not yet tried."""
        counts = np.where(self.alive & (self.counts > 0), self.counts, np.nan)
        margin = self.settings.exploration * np.sqrt(2 * np.log(max(self.evaluations, 1)) / counts)
        return self.scores - margin, self.scores + margin

    def probabilities(self) -> NDArray[np.float64]:
        if (untried := self.counts == 0).any():
            weights = untried.astype(float)
        else:
            lower = self.bounds()[0]
            weights = np.nan_to_num(np.exp(np.nanmin(lower, axis=1, keepdims=True) - lower))
        return weights / weights.sum(1, keepdims=True)

    def sample(self) -> list[int]:
        """An operation for each edge."""
        return [int(self._random.choice(len(each), p=each)) for each in self.probabilities()]

    def update(self, choice: list[int], reward: float) -> None:
        chosen = np.arange(len(choice)), choice
        weight = np.where(self.counts[chosen] == 0, 1, self.settings.smoothing)
        self.scores[chosen] += weight * (reward - self.scores[chosen])
        self.counts[chosen] += 1
        self.evaluations += 1

    def prune_if_due(self) -> list[int]:
        """The operation dropped from each edge; empty between prunings."""
        if self.evaluations not in self.prunings:
            return []
        dropped = np.nanargmin(self.bounds()[1], axis=1)
        self.alive[np.arange(len(dropped)), dropped] = False
        return dropped.tolist()

    def leaders(self) -> list[int]:
        """The remaining operation with the best score on each edge; at the end, the only one."""
        return np.where(self.alive, self.scores, -np.inf).argmax(1).tolist()
