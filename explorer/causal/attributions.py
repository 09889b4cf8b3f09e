"""`attributions`: Captum's integrated gradients, and Grad-CAM, for clean against adversarial images."""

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
from explorer.core.lazy import blocks
from explorer.core.progress import Progress, Run, stage
from explorer.core.result import ImageResult
from explorer.core.runner import Runner
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs

METHOD_NAMES = {"integrated-gradients": "Integrated gradients", "grad-cam": "Grad-CAM"}
# The path from black is integrated in this many pieces, so that progress can be reported between them.
_PIECES, _STEPS_EACH = 8, 8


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
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        if self.clean_maps is None:
            return super()._columns()
        pairs = zip(blocks(self.maps), blocks(self.clean_maps), strict=True)
        similarity = torch.cat([F.cosine_similarity(a.flatten(1), b.flatten(1)) for a, b in pairs])
        return {**super()._columns(), "cosine_to_clean_map": similarity}


def run_attributions(
    model: ModelSource, images: ImageSource, settings: AttributionSettings, *, layer: str | None = None
) -> Run[AttributionResult]:
    """The result of an attack gets maps of its clean images too."""
    if layer is not None and settings.method != "grad-cam":
        raise InputError("layer is for the method grad-cam. Integrated gradients are taken in the pixels.")
    inputs = open_inputs(model, images)
    used = inputs.once(GradCam, inputs.runner, layer).layer if settings.method == "grad-cam" else None
    build = partial(AttributionResult, origin=inputs.images.origin, layer=used)
    clean = images.clean if isinstance(images, AttackResult) else None
    return (yield from inputs.walk(partial(_attribute, settings, layer), build, settings, 1, clean=clean))


def _attribute(
    settings: AttributionSettings, layer: str | None, inputs: Inputs, chunk: Chunk, clean: Tensor | None = None
) -> Run[Columns]:
    found = {"images": chunk.images, "predictions": chunk.logits.argmax(1)}
    pairs = [("maps", chunk.images, found["predictions"])]
    if clean is not None:
        found |= {"clean": clean, "clean_predictions": inputs.runner.verdict(clean).argmax(1)}
        pairs.append(("clean_maps", clean, found["clean_predictions"]))
    for done, (name, image, explained) in enumerate(pairs):
        if settings.method == "grad-cam":
            found[name] = inputs.once(GradCam, inputs.runner, layer)(image, int(explained))
        else:
            run = _integrated_gradients(inputs.runner, image, int(explained))
            found[name] = yield from stage(run, done / len(pairs), 1 / len(pairs))
    return found


def _integrated_gradients(runner: Runner, image: Tensor, explained: int) -> Run[Tensor]:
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
        yield Progress(piece + 1, _PIECES)
    return total.detach().sum(1)
