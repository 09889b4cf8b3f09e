"""One noisy image on its way through a black box's defence."""

from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.draws import image_streams
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.models.denoisers import Defence
from explorer.smoothing.agreement import Trace, trace_estimators
from explorer.smoothing.robustify import classification_task


@dataclass(frozen=True, eq=False)
class Walkthrough:
    stages: dict[str, tuple[Tensor, str]]
    """The image at each stage, and the class that the black box gives it."""
    traces: dict[str, Trace]
    """How well each estimator finds the gradient there."""


def walk_through(defended: Classifier, model: Classifier, image: ImageSet) -> Run[Walkthrough]:
    defence, clean = next(each for each in defended.modules() if isinstance(each, Defence)), image.images
    noisy = clean + defended.card["sigma"] * torch.randn(clean.shape, generator=image_streams(clean, 0, "shown")[0])
    clean, noisy = clean.to(model.device), noisy.to(model.device)
    task = classification_task(model, clean.shape[1:], None, has_gradients=True)
    images = {"Clean": clean, "Noisy": noisy, "Denoised": defence.denoiser(noisy), "Decoded": defence(noisy)}
    stages = {name: (x[0].clamp(0, 1).cpu(), model.classes[task.box(x).argmax()]) for name, x in images.items()}
    return Walkthrough(stages, (yield from trace_estimators(task, defence, clean, noisy)))
