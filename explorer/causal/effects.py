"""`causal_effects`: what each patch contributes to a prediction."""

import math
from functools import partial
from typing import Any

import torch

from explorer.causal.interventions import choose_intervention
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.core.progress import Run, finish
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.data.labels import read_classes
from explorer.models.load import ModelSource


def causal_effects(model: ModelSource, images: Any, *, explain: Any = "predicted", **options: Any) -> EffectResult:
    """Take each patch away in turn, and measure how far one class's log-odds fall.

    A timm ViT or DeiT loses the patch's token. Any other model gets occlusion, and the result says so.

    Args:
        explain: "predicted", "label", or a class index or name, for all images or for each.
        options: The fields of `EffectSettings`: `exact` and `patch_size`.
    """
    return finish(run_effects(model, images, EffectSettings.of(**options), explain), "Removing patches")


def run_effects(
    model: ModelSource, images: Any, settings: EffectSettings, explain: Any = "predicted"
) -> Run[EffectResult]:
    inputs = open_inputs(model, images)
    intervention = choose_intervention(inputs.runner, settings.patch_size)
    rule = explain if isinstance(explain, str) and explain in ("predicted", "label") else None
    chosen = None if rule else read_classes("explain", explain, inputs.model.classes, len(inputs.images))
    patches = torch.arange(math.prod(intervention.grid), device=inputs.runner.device)

    def work(chunk: Chunk) -> ChunkWork:
        predictions = chunk.logits.argmax(1)
        explained = predictions if rule == "predicted" else chunk.labels
        if chosen is not None:
            explained = chosen[chunk.rows].to(explained.device)
        if settings.exact:
            parts = []
            groups = patches.split(max(inputs.runner.chunk_size, 4))
            for group in groups:
                parts.append(intervention.effects(chunk.images, chunk.logits, explained, group))
                yield len(parts) / len(groups)
        else:
            parts = [intervention.first_order(chunk.images, explained)]
        effects = torch.cat(parts).view(1, *intervention.grid)
        return {
            "images": chunk.images,
            "predictions": predictions,
            "explained": explained,
            "effects": effects,
        }

    build = partial(
        EffectResult,
        origin=inputs.images.origin,
        intervention=intervention.name,
        patch_size=list(intervention.patch_size),
    )
    return (yield from inputs.walk(work, build, settings, chunk_size=1))
