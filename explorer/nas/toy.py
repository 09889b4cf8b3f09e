"""A bandit with known arms, for teaching."""

from explorer.nas.problems import FunctionProblem
from explorer.nas.settings import SearchSettings

MEANS = {f"mean {each:.2f}": each for each in (0.52, 0.40, 0.60, 0.45, 0.56, 0.30, 0.50)}


class Toy(FunctionProblem):
    """One edge, whose operations are named by their true mean rewards."""

    def __init__(self, settings: SearchSettings) -> None:
        super().__init__(lambda found: MEANS[found["arm"]], ["arm"], list(MEANS), settings)
        self.reward_name = f"the arm's mean, with noise of {settings.noise:g}"

    def true_reward(self, choice: list[int]) -> float:
        return list(MEANS.values())[choice[0]]
