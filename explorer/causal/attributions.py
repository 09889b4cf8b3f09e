"""`attributions`: Captum's integrated gradients, and Grad-CAM, for clean against adversarial images."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.result import AttackResult
from explorer.causal.grad_cam import GradCam
from explorer.causal.settings import AttributionSettings
from explorer.core.device import full_precision
from explorer.core.errors import InputError
from explorer.core.progress import Run, finish, within
from explorer.core.result import ImageResult
from explorer.core.runner import Runner
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource

METHOD_NAMES = {"integrated-gradients": "Integrated gradients", "grad-cam": "Grad-CAM"}
# The path from black is integrated in this many pieces, so that progress can be reported between them.
_PIECES, _STEPS_EACH = 8, 8

MapWork = Generator[float, None, Tensor]


@dataclass(kw_only=True, repr=False, eq=False)
class AttributionResult(ImageResult):
    """Each map explains the logit of the class that its image is given."""

    kind = "attributions"

    maps: Tensor
    """(N, H, W)"""
    clean: Tensor | None = None
    clean_maps: Tensor | None = None
    clean_predictions: Tensor | None = None
    """These three are there when the images came from an attack."""
    layer: str | None = None
    """Where Grad-CAM was taken."""

    @property
    def method_name(self) -> str:
        return METHOD_NAMES[self.settings["method"]]

    def summary(self) -> list[str]:
        where = "" if self.layer is None else f" at layer {self.layer}"
        return [
            f"{self.method_name}{where} in {self.model_name}, n = {len(self)}",
            *([f"After {self.origin}"] if self.origin else []),
        ]

    def _columns(self) -> dict[str, Any]:
        if self.clean_maps is None:
            return super()._columns()
        similarity = F.cosine_similarity(self.maps.flatten(1), self.clean_maps.flatten(1))
        return {**super()._columns(), "cosine_to_clean_map": similarity}


def attributions(
    model: ModelSource, images: Any, method: str = AttributionSettings.method, *, layer: str | None = None
) -> AttributionResult:
    """Which pixels a prediction is attributed to. The result of an attack gets maps of its clean images too.

    Args:
        method: "integrated-gradients", from a black image, or "grad-cam".
        layer: For Grad-CAM, a name from the network's `named_modules()`. By default, the last layer that gives a
            map over the image on which the logits depend.
    """
    return finish(run_attributions(model, images, AttributionSettings(method=method), layer), "Attributing")


def run_attributions(
    model: ModelSource, images: Any, settings: AttributionSettings, layer: str | None = None
) -> Run[AttributionResult]:
    if layer is not None and settings.method != "grad-cam":
        raise InputError("layer is for the method grad-cam. Integrated gradients are taken in the pixels.")
    inputs = open_inputs(model, images)
    runner = inputs.runner
    if settings.method == "grad-cam":
        grad_cam = GradCam(runner, layer)
        explain, layer = partial(_grad_cam, grad_cam), grad_cam.layer
    else:
        explain = partial(_integrated_gradients, runner)

    def work(chunk: Chunk) -> ChunkWork:
        found = {"images": chunk.images, "predictions": chunk.logits.argmax(1)}
        pairs = [("maps", chunk.images, found["predictions"])]
        if isinstance(images, AttackResult):
            found["clean"] = images.clean[chunk.rows].to(runner.device, copy=True)
            found["clean_predictions"] = runner.verdict(found["clean"]).argmax(1)
            pairs.append(("clean_maps", found["clean"], found["clean_predictions"]))
        for done, (name, image, explained) in enumerate(pairs):
            found[name] = yield from within(explain(image, int(explained)), done / len(pairs), 1 / len(pairs))
        return found

    build = partial(AttributionResult, origin=inputs.images.origin, layer=layer)
    return (yield from inputs.walk(work, build, settings, chunk_size=1))


def _integrated_gradients(runner: Runner, image: Tensor, explained: int) -> MapWork:
    from captum.attr import IntegratedGradients

    with torch.enable_grad():
        if not runner(image.clone().requires_grad_()).requires_grad:
            raise InputError("The model's logits have no gradient in the pixels. causal_effects needs none.")
    total = torch.zeros_like(image)
    for piece in range(_PIECES):
        start, end = image * piece / _PIECES, image * (piece + 1) / _PIECES
        with full_precision(runner.device):
            total += IntegratedGradients(runner).attribute(
                end, start, explained, n_steps=_STEPS_EACH, internal_batch_size=runner.batch_size
            )
        yield (piece + 1) / _PIECES
    return total.detach().sum(1)


def _grad_cam(grad_cam: GradCam, image: Tensor, explained: int) -> MapWork:
    yield 0
    return grad_cam(image, explained)
