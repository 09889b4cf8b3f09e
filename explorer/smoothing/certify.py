"""`certify`: CERTIFY of Cohen, Rosenfeld and Kolter (2019)."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.options import read_number
from explorer.core.progress import Run, finish
from explorer.core.runner import Runner
from explorer.core.scores import predicted
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource
from explorer.smoothing.bounds import anytime_bound, clopper_pearson, radius
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.settings import CertifySettings


def certify(
    model: ModelSource,
    images: Any,
    *,
    sigma: float = CertifySettings.sigma,
    decide_at: Sequence[float] | None = None,
    **options: Any,
) -> CertificationResult:
    """Certify the class that `model` returns most often under Gaussian noise, within an L2 radius.

    Args:
        sigma: The noise level, in pixel units. The model should have been trained with it.
        decide_at: Radii of interest. Sampling stops once each is certified or out of reach.
        options: The other fields of `CertifySettings`: `n`, `n0`, `alpha` and `seed`.
    """
    settings = CertifySettings.of(sigma=sigma, **options)
    return finish(run_certification(model, images, settings, decide_at), "Certifying")


def run_certification(
    model: ModelSource, images: Any, settings: CertifySettings, decide_at: Sequence[float] | None = None
) -> Run[CertificationResult]:
    if decide_at is not None:
        decide_at = sorted(read_number("decide_at", each) for each in np.ravel(decide_at).tolist())
        if not decide_at or decide_at[0] < 0:
            raise InputError("decide_at must list one or more radii, none below 0.")
    inputs = open_inputs(model, images)
    work = partial(_certify_image, inputs.runner, settings, decide_at)
    build = partial(CertificationResult, image_count=len(inputs.images), decide_at=decide_at)
    return (yield from inputs.walk(work, build, settings, chunk_size=1))


def _certify_image(
    runner: Runner, settings: CertifySettings, decide_at: Sequence[float] | None, chunk: Chunk
) -> ChunkWork:
    total = settings.n0 + settings.n
    guesses: list[Tensor] = []
    for predictions in _noisy_predictions(runner, chunk.images, settings, "selection", settings.n0):
        guesses.append(predictions)
        yield sum(map(len, guesses)) / total
    candidate = int(torch.cat(guesses).cpu().mode().values)

    votes, draws, share = 0, 0, 0.0
    for predictions in _noisy_predictions(runner, chunk.images, settings, "estimation", settings.n):
        votes, draws = votes + int((predictions == candidate).sum()), draws + len(predictions)
        if decide_at is not None:
            share = max(share, anytime_bound(votes, draws, settings.alpha))
            if _all_decided(decide_at, share, 1 - anytime_bound(draws - votes, draws, settings.alpha), settings.sigma):
                break
        yield (settings.n0 + draws) / total
    if decide_at is None:
        share = clopper_pearson(votes, draws, settings.alpha)

    abstains = share <= 0.5 or candidate < 0
    return {
        "predictions": torch.tensor([-1 if abstains else candidate]),
        "radii": torch.tensor([0.0 if abstains else radius(share, settings.sigma)], dtype=torch.float32),
        "votes": torch.tensor([votes]),
        "samples": torch.tensor([draws]),
    }


def _all_decided(radii: Sequence[float], lower: float, upper: float, sigma: float) -> bool:
    if upper <= 0.5:
        return True
    reachable = radius(upper, sigma) if upper < 1 else np.inf
    return lower > 0.5 and all(r <= radius(lower, sigma) or r > reachable for r in radii)


def _noisy_predictions(
    runner: Runner, image: Tensor, settings: CertifySettings, purpose: str, count: int
) -> Iterator[Tensor]:
    """The model's answers on `count` noisy copies, a chunk at a time; -1 where it returns NaN."""
    (draws,) = image_streams(image, settings.seed, purpose, runner.device)
    # Noise comes in blocks that depend on the image's size alone, so that batch sizes cannot change it.
    block = max(1, min(2**18 // image.numel(), 50))
    chunk_size = max(1, runner.chunk_size // block) * block
    for start in range(0, count, chunk_size):
        wanted = min(chunk_size, count - start)
        noise = image.new_empty(-(-wanted // block), block, *image.shape[1:])
        for each in noise:
            each.normal_(0, settings.sigma, generator=draws)
        logits = runner.logits(noise.flatten(0, 1)[:wanted].add_(image))
        yield predicted(logits)
