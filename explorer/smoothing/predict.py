"""`predict`: PREDICT of Cohen, Rosenfeld and Kolter (2019)."""

from dataclasses import dataclass
from typing import Any

import torch
from scipy.special import bdtr
from torch import Tensor

from explorer.core.progress import Run, finish
from explorer.core.rates import Rate
from explorer.core.result import PerImageResult
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource
from explorer.smoothing.ballot import Ballot
from explorer.smoothing.settings import SmoothingSettings


@dataclass(kw_only=True, repr=False, eq=False)
class PredictionResult(PerImageResult):
    """The smoothed classifier's answers. A prediction of -1 abstains."""

    kind = "prediction"

    counts: Tensor
    """(N, classes): the votes."""

    def summary(self) -> list[str]:
        sigma, n, alpha = (self.settings[name] for name in ("sigma", "n", "alpha"))
        return [
            f"Predictions of the smoothed {self.model_name}, σ = {sigma:g} (n = {n:,}, α = {alpha:g})",
            f"{self.rate_name.capitalize()}: {Rate.of(self.predictions == self.labels)}",
            f"Abstentions: {int((self.predictions < 0).sum())}",
        ]


def predict(model: ModelSource, images: Any, **options: Any) -> PredictionResult:
    """The class that `model` returns most often under noise; it is another with chance at most `alpha`.

    Args:
        options: The fields of `SmoothingSettings`: `sigma`, `n`, `alpha` and `seed`.
    """
    return finish(run_prediction(model, images, SmoothingSettings.of(**options)), "Predicting")


def run_prediction(model: ModelSource, images: Any, settings: SmoothingSettings) -> Run[PredictionResult]:
    inputs = open_inputs(model, images)
    ballot = Ballot(inputs.runner, settings.sigma, settings.seed, inputs.seeding(settings))

    def work(chunk: Chunk) -> ChunkWork:
        polls = [ballot.poll(image, "prediction").up_to(settings.n) for image in chunk.images]
        for _ in ballot.count(polls):
            yield sum(each.draws for each in polls) / (settings.n * len(polls))
        counts = torch.stack([each.counts for each in polls])
        return {"counts": counts, "predictions": torch.tensor([clear_winner(each, settings.alpha) for each in counts])}

    return (yield from inputs.walk(work, PredictionResult, settings, max(1, inputs.runner.chunk_size // settings.n)))


def clear_winner(counts: Tensor, alpha: float) -> int:
    """The top class, if a two-sided binomial test tells it from the runner-up; otherwise -1."""
    first, second = counts.topk(2).values.tolist()
    return int(counts.argmax()) if first and 2 * bdtr(second, first + second, 0.5) <= alpha else -1
