"""The options of `certify`, `predict`, `robustify` and `defend_reconstructor`."""

import math
from dataclasses import dataclass
from typing import Any

from explorer.core.errors import InputError
from explorer.core.options import SeededSettings, option

_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "depth": 4,
        "width": 16,
        "epochs": 2,
        "batch_size": 32,
        "learning_rate": 0.005,
        "autoencoder_epochs": 5,
        "denoiser_epochs": 1,
    },
    "paper": {
        "depth": 17,
        "width": 64,
        "epochs": 200,
        "batch_size": 256,
        "learning_rate": 0.001,
        "autoencoder_epochs": 600,
        "denoiser_epochs": 0,
    },
}


@dataclass(frozen=True, kw_only=True)
class _NoiseSettings(SeededSettings):
    sigma: float = option(0.25, "Standard deviation of the noise, in pixel units.", low=0.001, high=10)


@dataclass(frozen=True, kw_only=True)
class SmoothingSettings(_NoiseSettings):
    n: int = option(10_000, "Noisy copies that vote.", low=1, high=10**9)
    alpha: float = option(0.001, "The chance, for each image, of a false answer.", low=1e-12, high=0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n < (least := self._least_n()):
            raise InputError(f"With n={self.n} and alpha={self.alpha:g} every image abstains. Use n >= {least}.")

    def _least_n(self) -> int:
        """The test is two-sided: unanimous votes have a chance of 2 / 2 ** n, which must not pass alpha."""
        return math.ceil(1 - math.log2(self.alpha))


@dataclass(frozen=True, kw_only=True)
class CertifySettings(SmoothingSettings):
    n0: int = option(100, "Separate copies that pick the class.", low=1, high=10**6)

    def _least_n(self) -> int:
        """Unanimous votes bound the share at alpha ** (1 / n), which must pass one half."""
        return math.floor(-math.log2(self.alpha)) + 1


@dataclass(frozen=True, kw_only=True)
class EstimatorSettings(_NoiseSettings):
    estimator: str = option("cge", "cge and rge only query; mse never asks.", of=("cge", "rge", "first-order", "mse"))
    directions: int = option(192, "q: the random directions of rge, for each image.", low=1, high=10**5)
    differences: str = option("central", "For cge. forward takes half the queries.", of=("central", "forward"))
    mu: float = option(0.005, "The step of the finite differences.", low=1e-9)


@dataclass(frozen=True, kw_only=True)
class RobustifySettings(EstimatorSettings):
    preset: str = option("quick", "quick suits a CPU. paper is the paper's size, for a GPU.", of=tuple(_PRESETS))
    autoencoder: bool | None = option(None, "Estimate in an autoencoder's latent: on for cge and rge.")
    latent: int = option(192, "About how many numbers that latent has.", low=1, high=10**5)
    depth: int | None = option(None, "Convolutions of the DnCNN: 4; 17 for paper.", low=2, high=1000)
    width: int | None = option(None, "Their channels: 16; 64 for paper.", low=1, high=4096)
    fold: int = option(1, "The DnCNN takes squares of this many pixels a side as one.", low=1, high=64)
    optimiser: str = option("adamw", "muon learns faster, at a learning_rate near 0.02.", of=("adamw", "muon"))
    epochs: int | None = option(None, "Passes over the images: 2; 200 for paper.", low=1, high=10**5)
    autoencoder_epochs: int | None = option(
        None, "Passes that first train the autoencoder: 5; 600 for paper.", low=1, high=10**5
    )
    denoiser_epochs: int | None = option(
        None, "Passes that first train the denoiser by MSE: 1; 0 for paper.", low=0, high=10**5
    )
    batch_size: int | None = option(None, "Images in each update: 32; 256 for paper.", low=2, high=10**5)
    learning_rate: float | None = option(None, "The peak rate: 0.005; 0.001 for paper.", low=0)
    query_budget: int | None = option(None, "The most queries to make. Training is shortened to fit.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill(autoencoder=self.estimator in ("cge", "rge"), **_PRESETS[self.preset])
        if self.estimator == "mse" and self.autoencoder:
            raise InputError("mse trains the denoiser alone, so it has no use for an autoencoder.")

    @property
    def variant(self) -> str:
        """As the paper names it."""
        system = "AE-DS" if self.autoencoder else "DS"
        names = {"mse": "MSE denoiser", "first-order": f"FO-{system}", "cge": f"ZO-{system}, CGE"}
        return names.get(self.estimator, f"ZO-{system}, RGE q = {self.directions}")


@dataclass(frozen=True, kw_only=True)
class ReconstructionSettings(RobustifySettings):
    eps: float = option(0.5, "The L2 budget of the attack on the measurements.", low=1e-6)
    test_count: int = option(100, "The most test images.", low=2)
