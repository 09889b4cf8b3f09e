"""`defended`: a model that reverses before it classifies."""

from typing import Any

import torch
from torch import Tensor, nn

from explorer.attacks.wrappers import bpda
from explorer.core.classifier import Classifier
from explorer.core.draws import image_streams
from explorer.models.load import ModelSource, load_model
from explorer.reversal.reverser import Reverser, head_of
from explorer.reversal.settings import ReverseSettings


def defended(model: ModelSource, *, seed: int | None = None, **options: Any) -> Classifier:
    """An ordinary model, for `attack` and `evaluate` too. Its gradient takes the reversal for a constant (BPDA).

    Args:
        seed: Fix the random views, as `reverse` does. Without it they are fresh at each call, so attack with `eot`.
        options: The other fields of `ReverseSettings`.
    """
    inner = load_model(model)
    head_of(inner, inner.weights_hash())
    settings = ReverseSettings.of(**options, **({} if seed is None else {"seed": seed}))
    return bpda(inner, _Reversing(inner, settings, is_random=seed is None)).but(name=f"{inner.name} with reversal")


class _Reversing(nn.Module):
    def __init__(self, model: Classifier, settings: ReverseSettings, *, is_random: bool) -> None:
        super().__init__()
        assert settings.steps is not None
        self.model, self.settings, self.is_random = model.but(), settings, is_random
        self.hidden_passes = settings.steps * settings.views

    def forward(self, pixels: Tensor) -> Tensor:
        seed = int(torch.randint(2**31, ())) if self.is_random else self.settings.seed
        with torch.inference_mode(False):
            reverser = Reverser(self.model, self.model.runner(pixels.shape[1:]), self.settings)
            images = pixels.to(self.model.device, copy=True)
            for points, _ in reverser.descend(images, image_streams(images, seed, "reversal")):
                pixels = points
        return pixels
