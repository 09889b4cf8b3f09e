"""How a step's size changes over a run."""

import math


def annealed(first: float, last: float, fraction: float) -> float:
    """Half a cosine, from `first` to `last` as `fraction` goes from 0 to 1."""
    return last + (first - last) * (1 + math.cos(math.pi * fraction)) / 2
