"""A bandit with known arms, for teaching."""

from explorer.nas.problems import FunctionProblem
from explorer.nas.settings import SearchSettings

_MEANS = (0.52, 0.40, 0.60, 0.45, 0.56, 0.30, 0.50)


class Toy(FunctionProblem):
    """One edge, whose operations are named by their true mean rewards."""

    def __init__(self, settings: SearchSettings) -> None:
        super().__init__(
            lambda found: float(found["arm"][-4:]), ["arm"], [f"mean {each:.2f}" for each in _MEANS], settings
        )
        self.reward_name = f"the arm's mean, with noise of {settings.noise:g}"

    def true_reward(self, choice: list[int]) -> float:
        return _MEANS[choice[0]]
