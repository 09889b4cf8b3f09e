"""The options of `certify`."""

import math
from dataclasses import dataclass

from explorer.core.errors import InputError
from explorer.core.options import SeededSettings, option


@dataclass(frozen=True, kw_only=True)
class CertifySettings(SeededSettings):
    sigma: float = option(0.25, "Standard deviation of the noise, in pixel units.", low=0.001, high=10)
    n: int = option(10_000, "Noisy copies that bound the vote share.", low=1)
    n0: int = option(100, "Separate copies that pick the class.", low=1)
    alpha: float = option(0.001, "The chance, for each image, of a false certificate.", low=1e-12, high=0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Unanimous votes bound the share at alpha ** (1 / n), which must pass one half.
        least = math.floor(-math.log2(self.alpha)) + 1
        if self.n < least:
            raise InputError(f"With n={self.n} and alpha={self.alpha:g} every image abstains. Use n >= {least}.")
