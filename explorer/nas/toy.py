"""A bandit with known arms, for teaching."""

ARMS = {f"mean {each:.2f}": each for each in (0.52, 0.40, 0.60, 0.45, 0.56, 0.30, 0.50)}


def arm_mean(found: dict[str, str]) -> float:
    """The reward of a bandit with one edge, whose operations are named by their means."""
    return ARMS[found["arm"]]
