"""`reverse`: the reverse attack on a set of images."""

from functools import partial

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.core.draws import image_streams
from explorer.core.progress import Progress, Run
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.reversal.result import ReversalResult
from explorer.reversal.reverser import reverser_for
from explorer.reversal.settings import ReverseSettings
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball, describe_budget


def run_reversal(model: ModelSource, images: ImageSource, settings: ReverseSettings) -> Run[ReversalResult]:
    """The model needs a contrastive head: a bundled model has one, and `fit_reverser` adds one."""
    inputs = open_inputs(model, images)
    clean = images.clean if isinstance(images, AttackResult) and images.origin else None
    build = partial(ReversalResult, origin=describe(settings), given_origin=inputs.images.origin)
    size = max(1, inputs.runner.chunk_size // settings.views)
    return (yield from inputs.walk(partial(_reverse_chunk, settings), build, settings, size, clean=clean))


def describe(settings: ReverseSettings) -> str:
    return f"Reverse attack, {settings.steps} steps, {describe_budget(settings.norm, settings.eps)}"


def _reverse_chunk(
    settings: ReverseSettings, inputs: Inputs, chunk: Chunk, clean: Tensor | None = None
) -> Run[Columns]:
    runner, reverser = inputs.runner, inputs.once(reverser_for, inputs.model, inputs.runner, settings)
    path, losses = yield from reverser.reverse(chunk.images, image_streams(chunk.images, settings.seed, "reversal"))
    logits = runner.logits(path[-1])
    found = {
        "images": path[-1],
        "logits": logits,
        "predictions": logits.argmax(1),
        "given": chunk.images,
        "given_logits": chunk.logits,
        "distance": ball(settings.norm).norm(path[-1] - chunk.images),
        "losses": losses,
    }
    if clean is not None:
        found["clean"] = clean
    if settings.replay:
        seen = []
        for points in path:
            seen.append((runner.logits(points), reverser.reported_loss(points)))
            yield Progress(1)
        found["path"] = torch.stack(path, dim=1)
        found["path_logits"], found["path_losses"] = (torch.stack(each, dim=1) for each in zip(*seen, strict=True))
        if clean is not None:
            found["clean_losses"] = reverser.reported_loss(clean)
    return found
