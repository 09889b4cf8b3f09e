"""The options of `certify`, `predict`, `robustify` and `defend_reconstructor`."""

import math
from typing import Any, Self

from pydantic import model_validator

from explorer.core.errors import InputError
from explorer.core.options import SeededSettings, Settings, chosen_by, option


def _preset(quick: float, paper: float, help: str, **bounds: Any) -> Any:
    default = chosen_by("preset", {"quick": quick, "paper": paper})
    return option(default, f"{help}: {quick}; {paper} for paper.", **bounds)


class Radius(Settings):
    decide_at: float = option(0.0, "One of the radii to decide.", low=0)


class _NoiseSettings(SeededSettings):
    sigma: float = option(0.25, "Standard deviation of the noise, in pixel units.", low=0.001, high=10)


class SmoothingSettings(_NoiseSettings):
    n: int = option(10_000, "Noisy copies that vote.", low=1, high=10**9)
    alpha: float = option(0.001, "The chance, for each image, of a false answer.", low=1e-12, high=0.5)

    @model_validator(mode="after")
    def _check_n(self) -> Self:
        if self.n < (least := self._least_n()):
            raise InputError(f"With n={self.n} and alpha={self.alpha:g} every image abstains. Use n >= {least}.")
        return self

    def _least_n(self) -> int:
        """The test is two-sided: unanimous votes have a chance of 2 / 2 ** n, which must not pass alpha."""
        return math.ceil(1 - math.log2(self.alpha))


class CertifySettings(SmoothingSettings):
    n0: int = option(100, "Separate copies that pick the class.", low=1, high=10**6)

    def _least_n(self) -> int:
        """Unanimous votes give a p_lower of alpha ** (1 / n), which must pass one half."""
        return math.floor(-math.log2(self.alpha)) + 1


class EstimatorSettings(_NoiseSettings):
    estimator: str = option("cge", "cge and rge only query; mse never asks.", of=("cge", "rge", "first-order", "mse"))
    directions: int = option(192, "q: the random directions of rge, for each image.", low=1, high=10**5)
    differences: str = option("central", "For cge. forward takes half the queries.", of=("central", "forward"))
    mu: float = option(0.005, "The step of the finite differences.", low=1e-9)


class RobustifySettings(EstimatorSettings):
    preset: str = option("quick", "quick suits a CPU. paper is the paper's size, for a GPU.", of=("quick", "paper"))
    autoencoder: bool = option(
        lambda given: given["estimator"] in ("cge", "rge"), "Estimate in an autoencoder's latent: on for cge and rge."
    )
    latent: int = option(192, "About how many numbers that latent has.", low=1, high=10**5)
    depth: int = _preset(4, 17, "Convolutions of the DnCNN", low=2, high=1000)
    width: int = _preset(16, 64, "Their channels", low=1, high=4096)
    fold: int = option(1, "The DnCNN takes squares of this many pixels a side as one.", low=1, high=64)
    optimiser: str = option("adamw", "muon learns faster, at a learning_rate near 0.02.", of=("adamw", "muon"))
    epochs: int = _preset(2, 200, "Passes over the images", low=1, high=10**5)
    autoencoder_epochs: int = _preset(5, 600, "Passes that first train the autoencoder", low=1, high=10**5)
    denoiser_epochs: int = _preset(1, 0, "Passes that first train the denoiser by MSE", low=0, high=10**5)
    batch_size: int = _preset(32, 256, "Images in each update", low=2, high=10**5)
    learning_rate: float = _preset(0.005, 0.001, "The peak rate", low=0)
    query_budget: int | None = option(None, "The most queries to make. Training is shortened to fit.", low=0)

    @model_validator(mode="after")
    def _check_autoencoder(self) -> Self:
        if self.estimator == "mse" and self.autoencoder:
            raise InputError("mse trains the denoiser alone, so it has no use for an autoencoder.")
        return self

    @property
    def variant(self) -> str:
        """As the paper names it."""
        system = "AE-DS" if self.autoencoder else "DS"
        names = {"mse": "MSE denoiser", "first-order": f"FO-{system}", "cge": f"ZO-{system}, CGE"}
        return names.get(self.estimator, f"ZO-{system}, RGE q = {self.directions}")


class ReconstructionSettings(RobustifySettings):
    eps: float = option(0.5, "The L2 budget of the attack on the measurements.", low=1e-6)
    test_count: int = option(100, "The most test images.", low=2)
