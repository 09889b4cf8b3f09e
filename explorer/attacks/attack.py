"""`attack`: run one attack on a set of images."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from explorer.attacks import fab, gradient, smallest, square
from explorer.attacks.attempt import Attempt
from explorer.attacks.doubts import blindness, doubts
from explorer.attacks.goal import Goal, choose_targets, dlr_ranks, judge, read_target
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import SMALLEST_SEEKING, AttackSettings
from explorer.attacks.wrappers import averaged
from explorer.core.ball import Ball
from explorer.core.errors import InputError
from explorer.core.journal import journalling
from explorer.core.options import describe_budget
from explorer.core.progress import Run, finish
from explorer.core.storage import PathLike
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource, load_model

METHODS = {
    "fgsm": gradient.fgsm,
    "pgd": gradient.pgd,
    "apgd": gradient.apgd,
    "noise": gradient.noise,
    "cw": smallest.cw,
    "fmn": smallest.fmn,
    "fab": fab.fab,
    "square": square.square,
}


def attack(
    model: ModelSource,
    images: Any,
    method: str = AttackSettings.method,
    *,
    eps: float | str | None = AttackSettings.eps,
    norm: str = AttackSettings.norm,
    target: Any = None,
    surrogate: ModelSource | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> AttackResult:
    """Look for adversarial images within `eps` of `images`.

    Args:
        method: "fgsm", "pgd" or "apgd"; "fab", "fmn" or "cw", which seek the smallest perturbation;
            "square", which uses scores only; or "noise", as a control.
        eps: The budget in pixel units, such as 8/255. For "fab", "fmn" and "cw", None is unbounded.
        norm: "linf" or "l2".
        target: A class index or name, one for each image, "random" or "least-likely". None is untargeted.
        surrogate: Another model, on which the images are made before `model` is judged on them.
        checkpoint: A folder that keeps each finished batch of images. The same call goes on from it.
        options: The other fields of `AttackSettings`: `steps`, `step_size`, `loss`, `restarts`, `eot`,
            `stop_early` and `seed`.
    """
    settings = AttackSettings.of(method=method, eps=eps, norm=norm, **options)
    surrogate = None if surrogate is None else load_model(surrogate)
    purpose = (
        np.ravel(target.cpu() if isinstance(target, Tensor) else target).tolist(),
        surrogate and surrogate.identity(),
    )
    with journalling(checkpoint, purpose):
        return finish(run_attack(model, images, settings, target, surrogate), "Attacking")


def run_attack(
    model: ModelSource, images: Any, settings: AttackSettings, target: Any = None, surrogate: ModelSource | None = None
) -> Run[AttackResult]:
    inputs = open_inputs(model, images)
    attacked = inputs.runner
    if surrogate is not None:
        attacked = load_model(surrogate, device=attacked.device).runner(attacked.shape)
        if attacked.class_count != inputs.runner.class_count:
            raise InputError("The surrogate must have the same classes as the model.")
    target = read_target(target, inputs)
    if settings.loss == "dlr" and attacked.class_count < dlr_ranks(targeted=target is not None):
        settings = replace(settings, loss="margin")
    oracle, ball = averaged(attacked, settings.eot), Ball(settings.norm, settings.radius)

    def work(chunk: Chunk) -> ChunkWork:
        goal = Goal(chunk.labels, choose_targets(chunk, target, settings.seed), loss_name=str(settings.loss))
        logits = chunk.logits if surrogate is None else attacked.logits(chunk.images)
        seeks_smallest = settings.method in SMALLEST_SEEKING
        attempt = Attempt(oracle, chunk.images, logits, goal, ball, settings.seed, settings.stop_early, seeks_smallest)
        if settings.stop_early:
            attempt.abandoned |= chunk.logits.argmax(1) != goal.labels
        for restart in range(settings.restarts):
            if settings.radius > 0 and len(attempt.unfinished()):
                for share in METHODS[settings.method](attempt, settings, restart):
                    yield (restart + share) / settings.restarts
        if math.isinf(settings.radius):
            # With no budget, a search that failed may have wandered anywhere.
            attempt.best[~attempt.fooled] = chunk.images[~attempt.fooled]
        return {**judge(inputs.runner, ball, chunk, goal, attempt.best), "blind": attempt.blind}

    def build(blind: Tensor, **fields: Any) -> AttackResult:
        result = AttackResult(origin=_describe(settings, target is not None, surrogate is not None), **fields)
        result.warnings += blindness(blind & result.still_right, "try evaluate, which works around it.")
        result.warnings += doubts(result, inputs.runner)
        return result

    return (yield from inputs.walk(work, build, settings, max(1, attacked.chunk_size // settings.eot)))


def _describe(settings: AttackSettings, targeted: bool, transferred: bool) -> str:
    name = {"fgsm": "FGSM", "noise": "Random noise", "cw": "Carlini-Wagner", "square": f"Square-{settings.steps}"}
    parts = [
        name.get(settings.method, f"{settings.method.upper()}-{settings.steps}"),
        f"{settings.loss} loss" if settings.loss != AttackSettings(method=settings.method).loss else "",
        describe_budget(settings.norm, settings.eps),
        "targeted" if targeted else "untargeted",
        f"{settings.restarts} restarts" if settings.restarts > 1 else "",
        f"EOT {settings.eot}" if settings.eot > 1 else "",
        "stopped at the first flip" if settings.stop_early else "",
        "transferred" if transferred else "",
    ]
    return ", ".join(filter(None, parts))
