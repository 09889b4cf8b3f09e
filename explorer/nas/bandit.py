"""The anti-bandit rule and its baselines. They know only rewards, and nothing of networks."""

import numpy as np
from numpy.typing import NDArray

from explorer.nas.settings import BanditSettings

Table = NDArray[np.float64]
# Chosen on NAS-RobBench-201's clean and FGSM columns: the ridge penalty, and the share of rewards that is floored.
_RIDGE, _FLOOR = 4.0, 0.25


class Bandit:
    """One bandit for each edge, all fed by the same rewards. Arrays are (edges, operations).

    The anti-bandit rules sample by the lower bound, so that weak and rarely tried operations get a fair trial, and
    prune by the upper bound, so that only those that look bad at their best are dropped. Counts carry on after a
    pruning, and a tie drops the operation listed first. The baselines take as many evaluations, and never prune.
    """

    def __init__(self, edges: int, operations: int, settings: BanditSettings) -> None:
        self.settings, self.rule = settings, settings.rule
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

    def bounds(self) -> tuple[Table, Table]:
        """LCB and UCB; NaN for operations that are pruned or not yet tried."""
        assert self.settings.exploration is not None
        counts = np.where(self.alive & (self.counts > 0), self.counts, np.nan)
        # In units of the rewards' spread, the rule is the same for fractions and percentages.
        scale = self.settings.exploration * (float(np.std(self.rewards or 0)) if self.rule == "tuned" else 1)
        margin = scale * np.sqrt(2 * np.log(max(len(self.rewards), 1)) / counts)
        return self.scores - margin, self.scores + margin

    def probabilities(self) -> Table:
        lower, upper = self.bounds()
        if self.rule != "random" and (untried := self.counts == 0).any():
            weights = untried.astype(float)
        elif self.rule == "published":
            weights = np.nan_to_num(np.exp(np.nanmin(lower, axis=1, keepdims=True) - lower))
        elif self.rule == "ucb":
            weights = (upper == upper.max(1, keepdims=True)).astype(float)
        else:
            # Favouring the weak, as the paper does, only made the tuned rule worse.
            weights = self.alive.astype(float)
        return weights / weights.sum(1, keepdims=True)

    def sample(self) -> list[int]:
        """An operation for each edge."""
        reached = self.probabilities().cumsum(1)
        return (reached <= self._random.random((len(reached), 1)) * reached[:, -1:]).sum(1).tolist()

    def update(self, choice: list[int], reward: float) -> None:
        chosen, smoothing = (np.arange(len(choice)), choice), self.settings.smoothing
        self.counts[chosen] += 1
        self.choices.append(choice)
        self.rewards.append(reward)
        if self.rule == "tuned" and smoothing is None:
            self.scores = self._fitted_scores()
        else:
            weight = 1 / self.counts[chosen] if smoothing is None else np.where(self.counts[chosen] == 1, 1, smoothing)
            self.scores[chosen] += weight * (reward - self.scores[chosen])

    def _fitted_scores(self) -> Table:
        """Ridge regression of the rewards on all edges at once, so that no operation is blamed for another's fault.

        A trend in time takes up what shared weights learn, and a floor keeps a few broken networks from deciding.
        """
        rewards = np.maximum(self.rewards, np.quantile(self.rewards, _FLOOR))
        used = np.eye(self.scores.shape[1])[self.choices].reshape(len(rewards), -1)
        # The constant and the trend are scaled up, which all but frees them from the penalty.
        features = np.column_stack([used, np.full(len(rewards), 10), 3 * np.log(np.arange(1, len(rewards) + 1))])
        centred = rewards - rewards.mean()
        if len(features) < features.shape[1]:
            fit = features.T @ np.linalg.solve(features @ features.T + _RIDGE * np.eye(len(features)), centred)
        else:
            fit = np.linalg.solve(features.T @ features + _RIDGE * np.eye(features.shape[1]), features.T @ centred)
        return rewards.mean() + fit[:-2].reshape(self.scores.shape)

    def prune_if_due(self) -> list[int]:
        """The operation dropped from each edge; empty between prunings."""
        if self.rule in ("ucb", "random") or len(self.rewards) not in self.prunings:
            return []
        dropped = np.nanargmin(self.bounds()[1], axis=1)
        self.alive[np.arange(len(dropped)), dropped] = False
        return dropped.tolist()

    def leaders(self) -> list[int]:
        """The rule's answer as it stands: the best remaining score on each edge, or random search's best visit."""
        if self.rule == "random":
            return self.choices[int(np.argmax(self.rewards))]
        return np.where(self.alive & (self.counts > 0), self.scores, -np.inf).argmax(1).tolist()
