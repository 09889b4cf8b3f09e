"""`reverse`: attack the attack, by making an image's views agree again (Mao et al., 2021)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.core.ball import Ball
from explorer.core.draws import image_streams
from explorer.core.options import describe_budget
from explorer.core.progress import Run, finish
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource
from explorer.reversal.result import ReversalResult
from explorer.reversal.reverser import Reverser
from explorer.reversal.settings import ReverseSettings


def reverse(model: ModelSource, images: Any, **options: Any) -> ReversalResult:
    """Move each image, within a budget of its own, to lower the contrastive loss; then classify it.

    Args:
        model: A bundled model, or one from `fit_reverser`.
        options: The fields of `ReverseSettings`: `preset`, `steps`, `eps`, `norm`, `prior`, `replay` and more.
    """
    return finish(run_reversal(model, images, ReverseSettings.of(**options)), "Reversing")


def run_reversal(model: ModelSource, images: Any, settings: ReverseSettings) -> Run[ReversalResult]:
    inputs = open_inputs(model, images)
    clean = images.clean if isinstance(images, AttackResult) and images.origin else None
    work = partial(_reverse_chunk, Reverser(inputs.model, inputs.runner, settings), clean)
    build = partial(ReversalResult, origin=describe(settings), given_origin=inputs.images.origin)
    return (yield from inputs.walk(work, build, settings, max(1, inputs.runner.chunk_size // settings.views)))


def describe(settings: ReverseSettings) -> str:
    return f"Reverse attack, {settings.steps} steps, {describe_budget(settings.norm, settings.eps)}"


def _reverse_chunk(reverser: Reverser, clean: Tensor | None, chunk: Chunk) -> ChunkWork:
    settings, runner = reverser.settings, reverser.runner
    assert settings.eps is not None and settings.steps is not None
    path, losses = [chunk.images], []
    for points, loss in reverser.descend(chunk.images, image_streams(chunk.images, settings.seed, "reversal")):
        path = [*path, points] if settings.replay else [points]
        losses.append(loss)
        yield 0.99 * len(losses) / settings.steps
    logits = runner.logits(path[-1])
    found = {
        "images": path[-1],
        "logits": logits,
        "predictions": logits.argmax(1),
        "given": chunk.images,
        "given_logits": chunk.logits,
        "distance": Ball(settings.norm, settings.eps).length(path[-1] - chunk.images),
        "losses": torch.stack(losses, dim=1),
    }
    if clean is not None:
        found["clean"] = clean[chunk.rows]
    if settings.replay:
        seen = []
        for points in path:
            seen.append((runner.logits(points), reverser.loss(points)))
            yield 0.99
        found["path"] = torch.stack(path, dim=1)
        found["path_logits"], found["path_losses"] = (torch.stack(each, dim=1) for each in zip(*seen, strict=True))
        if clean is not None:
            found["clean_losses"] = reverser.loss(found["clean"].to(runner.device))
    return found
