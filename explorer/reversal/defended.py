"""`defended`: a model that reverses before it classifies."""

import torch
from torch import Tensor, nn

from explorer.core.classifier import Classifier
from explorer.core.draws import image_streams
from explorer.core.progress import Progress, Run, outcome
from explorer.models.load import ModelSource, bpda, load_model
from explorer.reversal.reverser import head_of, reverser_for
from explorer.reversal.settings import ReverseSettings


def run_defended(model: ModelSource, settings: ReverseSettings, *, seed: int | None = None) -> Run[Classifier]:
    """An ordinary model, for `attack` and `evaluate` too. Its gradient takes the reversal for a constant (BPDA)."""
    yield Progress(0)
    inner = load_model(model)
    head_of(inner, inner.weights_hash())
    reversing = _Reversing(inner, settings if seed is None else settings.but(seed=seed), is_random=seed is None)
    return bpda(inner, reversing).but(name=f"{inner.name} with reversal")


class _Reversing(nn.Module):
    def __init__(self, model: Classifier, settings: ReverseSettings, *, is_random: bool) -> None:
        super().__init__()
        self.model, self.settings, self.is_random = model.but(), settings, is_random
        self.hidden_passes = settings.steps * settings.views

    def forward(self, pixels: Tensor) -> Tensor:
        seed = int(torch.randint(2**31, ())) if self.is_random else self.settings.seed
        with torch.inference_mode(False):
            reverser = reverser_for(self.model, self.model.runner(pixels.shape[1:]), self.settings)
            images = pixels.to(self.model.device, copy=True)
            return outcome(reverser.reverse(images, image_streams(images, seed, "reversal"))).path[-1]
