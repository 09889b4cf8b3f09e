"""`causal_effects`: what each patch contributes to a prediction."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from explorer.causal.meter import EffectMeter
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.core.progress import Progress, Run, finish
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.data.labels import read_classes
from explorer.models.load import ModelSource, load_model


def causal_effects(model: ModelSource, images: Any, *, explain: Any = "predicted", **options: Any) -> EffectResult:
    """Take each patch away in turn, and measure how far one class's log-odds fall.

    A ViT from timm, torchvision or Hugging Face loses the patch's token. Any other model gets occlusion.

    Args:
        explain: "predicted", "label", or a class index or name, for all images or for each.
        options: The fields of `EffectSettings`: `exact`, `measure`, `region` and `patch_size`.
    """
    return finish(run_effects(model, images, EffectSettings.of(**options), explain), "Removing patches")


def run_effects(
    model: ModelSource, images: Any, settings: EffectSettings, explain: Any = "predicted"
) -> Run[EffectResult]:
    inputs = open_inputs(model, images)
    meter = EffectMeter(inputs.runner, settings)
    rule = explain if isinstance(explain, str) and explain in ("predicted", "label") else None
    chosen = None if rule else read_classes("explain", explain, inputs.model.classes, len(inputs.images))

    def work(chunk: Chunk) -> ChunkWork:
        predictions = chunk.logits.argmax(1)
        explained = predictions if rule == "predicted" else chunk.labels
        if chosen is not None:
            explained = chosen[chunk.rows].to(explained.device)
        if settings.exact:
            parts = []
            groups = meter.regions.split(meter.step_size)
            for group in groups:
                parts.append(meter.exact(chunk.images, chunk.logits, explained, group))
                yield len(parts) / len(groups)
        else:
            parts = [meter.first_order(chunk.images, explained)]
        effects = torch.cat(parts).view(1, *meter.grid)
        return {
            "images": chunk.images,
            "predictions": predictions,
            "explained": explained,
            "effects": effects,
        }

    build = partial(
        EffectResult,
        origin=inputs.images.origin,
        intervention=meter.intervention.name,
        patch_size=meter.region_size,
    )
    return (yield from inputs.walk(work, build, settings, chunk_size=1))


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
