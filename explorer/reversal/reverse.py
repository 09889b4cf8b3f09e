"""`reverse`: attack the attack, by making an image's views agree again (Mao et al., 2021)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.core.ball import Ball
from explorer.core.descent import Position, descend, fixed_steps
from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.options import describe_budget
from explorer.core.pipeline import private_copy
from explorer.core.progress import Run, finish
from explorer.core.runner import Runner, input_gradient
from explorer.data.inputs import Chunk, ChunkWork, Inputs, open_inputs
from explorer.models.contrastive_head import ContrastiveHead
from explorer.models.load import ModelSource
from explorer.reversal.consistency import consistency_loss
from explorer.reversal.result import ReversalResult
from explorer.reversal.settings import ReverseSettings
from explorer.reversal.views import draw_views, make_views


def reverse(model: ModelSource, images: Any, **options: Any) -> ReversalResult:
    """Move each image, within a budget of its own, to lower the contrastive loss; then classify it.

    Args:
        model: A bundled model, or one from `fit_reverser`.
        options: The fields of `ReverseSettings`: `preset`, `steps`, `eps`, `norm`, `views` and `seed`.
    """
    return finish(run_reversal(model, images, ReverseSettings.of(**options)), "Reversing")


def run_reversal(model: ModelSource, images: Any, settings: ReverseSettings) -> Run[ReversalResult]:
    assert settings.eps is not None
    inputs = open_inputs(model, images)
    work = partial(_reverse_chunk, inputs.runner, _head_of(inputs), settings)
    origin = f"Reverse attack, {settings.steps} steps, {describe_budget(settings.norm, settings.eps)}"
    build = partial(ReversalResult, origin=origin, given_origin=inputs.images.origin)
    return (yield from inputs.walk(work, build, settings, max(1, inputs.runner.chunk_size // settings.views)))


def _head_of(inputs: Inputs) -> ContrastiveHead:
    head, fix = inputs.model.head, "Fit one with model = fit_reverser(model, clean_images)."
    if not isinstance(head, ContrastiveHead):
        raise InputError(f"{inputs.model.name} has no contrastive head. {fix}")
    if head.blueprint["model_hash"] != inputs.runner.weights_hash:
        raise InputError(f"The contrastive head was fitted to other weights or another normalisation. {fix}")
    return private_copy(head).eval().requires_grad_(False).to(inputs.runner.device)


def _reverse_chunk(runner: Runner, head: ContrastiveHead, settings: ReverseSettings, chunk: Chunk) -> ChunkWork:
    assert settings.eps is not None and settings.steps is not None
    ball = Ball(settings.norm, settings.eps)
    streams = image_streams(chunk.images, settings.seed, "reversal")
    losses: list[Tensor] = []

    def objective(position: Position) -> Tensor:
        draws = draw_views(streams, settings.views)

        def differentiate(rows: slice) -> tuple[Tensor, Tensor]:
            with torch.enable_grad():
                points = position.points[rows].detach().requires_grad_()
                embeddings = head(runner.features(make_views(points, draws[rows])))
                loss = consistency_loss(embeddings.unflatten(0, (len(points), settings.views)), head.bank)
                return loss.detach(), input_gradient(loss, points)

        loss, gradient = runner.in_batches(differentiate, len(draws), passes=settings.views)
        losses.append(loss)
        return gradient

    position = Position.of_all(ball.sample(chunk.images, streams) if settings.preset == "paper" else chunk.images)
    path = descend(objective, ball, chunk.images, position, steps=settings.steps, rule=fixed_steps(settings.step_size))
    for position in path:  # noqa: B007 (the last position is the result)
        yield len(losses) / settings.steps
    logits = runner.logits(position.points)
    return {
        "images": position.points,
        "logits": logits,
        "predictions": logits.argmax(1),
        "given": chunk.images,
        "given_logits": chunk.logits,
        "distance": ball.length(position.points - chunk.images),
        "losses": torch.stack(losses, dim=1),
    }
