"""The anti-bandit (Chen et al., 2020). It knows only rewards, and nothing of networks."""

import numpy as np
from numpy.typing import NDArray

from explorer.nas.settings import BanditSettings

Table = NDArray[np.float64]
"""(edges, operations)"""


class AntiBandit:
    """One bandit for each edge, all fed by the same rewards.

    It samples by the lower bound, so that weak and rarely tried operations get a fair trial, and prunes by the upper
    bound, so that only those that look bad at their best are dropped. Counts carry on after a pruning.
    """

    def __init__(self, edges: int, operations: int, settings: BanditSettings) -> None:
        self.settings = settings
        self.scores = np.zeros((edges, operations))
        self.counts = np.zeros((edges, operations), dtype=int)
        self.alive = np.ones((edges, operations), dtype=bool)
        self.choices: list[list[int]] = []
        self.rewards: list[float] = []
        # Each operation is tried once; then K operations get K * T samples before the next pruning.
        self.prunings = operations + settings.rounds * np.cumsum(np.arange(operations, 1, -1))
        self._random = np.random.default_rng(settings.seed % 2**64)

    @property
    def total_evaluations(self) -> int:
        return int(self.prunings[-1])

    @property
    def exploration(self) -> float:
        return self.settings.exploration

    def bounds(self) -> tuple[Table, Table]:
        """LCB and UCB: the score ∓ sqrt(2 ln N / n). NaN for operations that are pruned or not yet tried."""
        counts = np.where(self.alive & (self.counts > 0), self.counts, np.nan)
        width = self.exploration * np.sqrt(2 * np.log(max(len(self.rewards), 1)) / counts)
        return self.scores - width, self.scores + width

    def preferences(self) -> Table:
        """exp(-LCB): the weaker an operation may be, the likelier it is sampled."""
        lower, _ = self.bounds()
        return np.nan_to_num(np.exp(np.nanmin(lower, axis=1, keepdims=True) - lower))

    def probabilities(self) -> Table:
        weights = untried.astype(float) if (untried := self.counts == 0).any() else self.preferences()
        return weights / weights.sum(1, keepdims=True)

    def sample(self) -> list[int]:
        """An operation for each edge."""
        reached = self.probabilities().cumsum(1)
        return (reached <= self._random.random((len(reached), 1)) * reached[:, -1:]).sum(1).tolist()

    def update(self, choice: list[int], reward: float) -> None:
        """For each chosen operation, score = (1 - λ) * score + λ * reward. Its first reward is its first score.

        The paper's λ is the setting `smoothing`. If that is None, a score is the mean of the operation's rewards.
        """
        chosen, smoothing = (np.arange(len(choice)), choice), self.settings.smoothing
        self.counts[chosen] += 1
        self.choices.append(choice)
        self.rewards.append(reward)
        weight = 1 / self.counts[chosen] if smoothing is None else np.where(self.counts[chosen] == 1, 1, smoothing)
        self.scores[chosen] += weight * (reward - self.scores[chosen])

    def prune_if_due(self) -> list[int]:
        """The operation with the lowest UCB on each edge, which is dropped; empty between prunings."""
        if len(self.rewards) not in self.prunings:
            return []
        dropped = np.nanargmin(self.bounds()[1], axis=1)
        self.alive[np.arange(len(dropped)), dropped] = False
        return dropped.tolist()

    def leaders(self) -> list[int]:
        """The answer as it stands: the best remaining score on each edge."""
        return np.where(self.alive & (self.counts > 0), self.scores, -np.inf).argmax(1).tolist()
