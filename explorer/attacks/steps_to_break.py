"""How much work it takes to break each image: more PGD steps, and more restarts."""

from dataclasses import replace

import torch

from explorer.attacks.goal import Goal
from explorer.attacks.pgd import pgd
from explorer.attacks.state import AttackState
from explorer.attacks.wrappers import oracle_for
from explorer.core.progress import Run, stage
from explorer.run.inputs import Chunk, Columns, Inputs
from explorer.threats.norms import ball

NEVER = 2**30
RESTART_STEPS = 20


def steps_to_break(
    inputs: Inputs, chunk: Chunk, *, norm: str, eps: float, steps: int, step_size: float, restarts: int, seed: int
) -> Run[Columns]:
    """The first step, and the first restart, that breaks each image: 0 if it was wrong anyway, or `NEVER`.

    The restarts take long steps, of half the budget, which Mosbach et al. (2018) found to matter most.
    """
    was_right = chunk.logits.argmax(1) == chunk.labels
    first_step, first_restart = torch.where(was_right, NEVER, 0), torch.where(was_right, NEVER, 0)
    oracle, goal = oracle_for(inputs.runner), Goal(chunk.labels)
    stepping = AttackState(oracle, chunk.images, chunk.logits, goal, ball(norm, eps), seed, stop_early=True)
    restarting = replace(stepping)
    stepping.abandoned = restarting.abandoned = ~was_right
    total = steps + restarts * RESTART_STEPS
    # A point is judged as the next step leaves it, so the first verdict is on the random start.
    for taken, progress in enumerate(stage(pgd(stepping.unfinished("start 0"), steps, step_size), 0, steps / total)):
        first_step[stepping.fooled & (first_step == NEVER)] = max(taken, 1)
        yield progress
    first_step[stepping.fooled & (first_step == NEVER)] = steps
    for restart in range(restarts):
        run = pgd(restarting.unfinished(f"long {restart}"), RESTART_STEPS, eps / 2)
        yield from stage(run, (steps + restart * RESTART_STEPS) / total, RESTART_STEPS / total)
        first_restart[restarting.fooled & (first_restart == NEVER)] = restart + 1
    return {"first_step": first_step, "first_restart": first_restart}
