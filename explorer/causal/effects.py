"""`causal_effects`: what each patch contributes to a prediction."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from explorer.causal.meter import EffectMeter
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.core.progress import Progress, Run
from explorer.data.labels import Classes, read_classes
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource, load_model
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs


def run_effects(
    model: ModelSource, images: ImageSource, settings: EffectSettings, *, explain: Classes = "predicted"
) -> Run[EffectResult]:
    """An effect is how far one class's log-odds fall when the patch is taken away.

    A ViT from timm, torchvision or Hugging Face loses the patch's token. Any other model gets occlusion.
    """
    inputs = open_inputs(model, images)
    meter = inputs.once(EffectMeter, inputs.runner, settings)
    rule = explain if isinstance(explain, str) and explain in ("predicted", "label") else None
    chosen = None if rule else read_classes("explain", explain, inputs.model.classes, len(inputs.images))
    build = partial(
        EffectResult, origin=inputs.images.origin, intervention=meter.intervention.name, patch_size=meter.region_size
    )
    return (yield from inputs.walk(partial(_effect_map, settings, rule), build, settings, 1, explained=chosen))


def _effect_map(
    settings: EffectSettings, rule: str | None, inputs: Inputs, chunk: Chunk, explained: Tensor | None = None
) -> Run[Columns]:
    meter, predictions = inputs.once(EffectMeter, inputs.runner, settings), chunk.logits.argmax(1)
    if explained is None:
        explained = predictions if rule == "predicted" else chunk.labels
    if settings.exact:
        parts, groups = [], meter.regions.split(meter.step_size)
        for group in groups:
            parts.append(meter.exact(chunk.images, chunk.logits, explained, group))
            yield Progress(len(parts), len(groups))
    else:
        parts = [meter.first_order(chunk.images, explained)]
    effects = torch.cat(parts).view(1, *meter.grid)
    return {"images": chunk.images, "predictions": predictions, "explained": explained, "effects": effects}


def run_refinement(model: ModelSource, preview: EffectResult) -> Run[EffectResult]:
    """Turn first-order maps into exact ones, the strongest patches first, and all maps abreast."""
    runner = load_model(model).runner(preview.images.shape[1:])
    meter = EffectMeter(runner, EffectSettings(**preview.settings))
    images, explained = preview.images.to(runner.device), preview.explained.to(runner.device)
    effects = preview.effects.flatten(1).clone()
    logits, measured = runner.logits(images), torch.zeros_like(effects, dtype=torch.bool)

    def as_it_stands() -> EffectResult:
        shape = preview.effects.shape
        return replace(preview, effects=effects.view(shape).clone(), measured=measured.view(shape).clone())

    for regions in effects.abs().argsort(1, descending=True).split(meter.step_size, dim=1):
        for row, each in enumerate(regions):
            one = slice(row, row + 1)
            effects[row, each] = meter.exact(images[one], logits[one], explained[one], each.to(runner.device)).cpu()
            measured[row, each] = True
            yield Progress(int(measured.sum()), measured.numel(), as_it_stands)
    return replace(as_it_stands(), settings=preview.settings | {"exact": True}, measured=None)
