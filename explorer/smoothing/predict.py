"""`predict`: the smoothed classifier's answers for a set of images."""

from functools import partial

import torch
from torch import Tensor

from explorer.core.progress import Run
from explorer.core.rates import Rate
from explorer.core.result import PerImageResult
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.smoothing import cohen
from explorer.smoothing.sampling import NoiseSampler
from explorer.smoothing.settings import SmoothingSettings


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
            *self._data_line(),
        ]


def run_prediction(model: ModelSource, images: ImageSource, settings: SmoothingSettings) -> Run[PredictionResult]:
    """The class that `model` returns most often under noise; it is another with chance at most `alpha`."""
    inputs = open_inputs(model, images)
    size = max(1, inputs.runner.chunk_size // settings.n)
    return (yield from inputs.walk(partial(_predict_chunk, settings), PredictionResult, settings, size))


def _predict_chunk(settings: SmoothingSettings, inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    sampler = NoiseSampler(inputs.runner, settings.sigma, settings.seed)
    counts = yield from sampler.counts(chunk.images, settings.n, "prediction")
    return {"counts": counts, "predictions": torch.tensor([cohen.predict(each, settings.alpha) for each in counts])}
