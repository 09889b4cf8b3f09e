"""The one function that says whether an attack got there: an attack does not grade itself."""

from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.core.runner import Runner
from explorer.core.scores import predicted
from explorer.run.inputs import Chunk, Columns
from explorer.threats.threat import Threat


def judge(runner: Runner, threat: Threat, chunk: Chunk, goal: Goal, images: Tensor) -> Columns:
    """The per-image fields of an `AttackResult`, measured from the returned images alone."""
    distance = threat.norm(images - chunk.images)
    logits = chunk.logits.clone()
    if (moved := distance != 0).any():
        logits[moved] = runner.verdict(images[moved])
    already_wrong, within_budget = chunk.logits.argmax(1) != goal.labels, threat.contains(chunk.images, images)
    return {
        "clean": chunk.images,
        "clean_logits": chunk.logits,
        "images": images,
        "logits": logits,
        "predictions": predicted(logits),
        "distance": distance,
        "within_budget": within_budget,
        "already_wrong": already_wrong,
        "success": ~already_wrong & within_budget & goal.is_met(logits),
        **({} if goal.targets is None else {"targets": goal.targets}),
    }
