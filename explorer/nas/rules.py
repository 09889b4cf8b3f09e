"""Our tuned anti-bandit and two baselines, each told by how it departs from the paper's rule."""

import numpy as np

from explorer.nas.anti_bandit import AntiBandit, Table

# Chosen on NAS-RobBench-201's clean and FGSM columns: the ridge penalty, and the quantile at which rewards are floored.
_RIDGE, _FLOOR = 4.0, 0.25


class TunedAntiBandit(AntiBandit):
    @property
    def exploration(self) -> float:
        """In units of the rewards' spread, so that the rule is the same for fractions and percentages."""
        return self.settings.exploration * float(np.std(self.rewards or 0))

    def preferences(self) -> Table:
        """Favouring the weak, as the paper does, only made this rule worse."""
        return self.alive.astype(float)

    def update(self, choice: list[int], reward: float) -> None:
        super().update(choice, reward)
        if self.settings.smoothing is None:
            self.scores = self._fitted_scores()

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


class _Baseline(AntiBandit):
    """It takes as many evaluations, and never prunes."""

    def prune_if_due(self) -> list[int]:
        return []


class UCB(_Baseline):
    def preferences(self) -> Table:
        _, upper = self.bounds()
        return (upper == upper.max(1, keepdims=True)).astype(float)


class RandomSearch(_Baseline):
    def probabilities(self) -> Table:
        return np.full_like(self.scores, 1 / self.scores.shape[1])

    def leaders(self) -> list[int]:
        return self.choices[int(np.argmax(self.rewards))]


BANDITS = {"tuned": TunedAntiBandit, "published": AntiBandit, "ucb": UCB, "random": RandomSearch}
