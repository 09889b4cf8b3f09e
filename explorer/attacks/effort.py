"""How much work it takes to break each image: more PGD steps, and more restarts."""

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt
from explorer.attacks.goal import Goal
from explorer.attacks.wrappers import Oracle
from explorer.core.ball import Ball
from explorer.core.descent import fixed_steps
from explorer.core.progress import within
from explorer.data.inputs import Chunk, ChunkWork

NEVER = 2**30
RESTART_STEPS = 20


def effort_to_break(
    oracle: Oracle, chunk: Chunk, ball: Ball, *, steps: int, step_size: float, restarts: int, seed: int
) -> ChunkWork:
    """The first step, and the first restart, that breaks each image: 0 if it was wrong anyway, or `NEVER`.

    The restarts take long steps, of half the budget, which Mosbach et al. (2018) found to matter most.
    """
    was_right = chunk.logits.argmax(1) == chunk.labels

    def new_attempt() -> tuple[Attempt, Tensor]:
        attempt = Attempt(oracle, chunk.images, chunk.logits, Goal(chunk.labels, loss_name="ce"), ball, seed, True)
        attempt.abandoned |= ~was_right
        return attempt, torch.where(was_right, NEVER, 0)

    def note(attempt: Attempt, first: Tensor, count: int) -> None:
        first[attempt.fooled & (first == NEVER)] = count

    share = steps / (steps + restarts * RESTART_STEPS)
    attempt, first_step = new_attempt()
    if was_right.any():
        # A point is judged as the next step leaves it, so the first verdict is on the random start.
        for taken, done in enumerate(attempt.follow(attempt.random_start("start 0"), steps, fixed_steps(step_size))):
            note(attempt, first_step, max(taken, 1))
            yield share * done
        note(attempt, first_step, steps)

    attempt, first_restart = new_attempt()
    for restart in range(restarts):
        if len(attempt.unfinished()):
            run = attempt.follow(attempt.random_start(f"long {restart}"), RESTART_STEPS, fixed_steps(ball.eps / 2))  # type: ignore[arg-type]
            yield from within(run, share + (1 - share) * restart / restarts, (1 - share) / restarts)
            note(attempt, first_restart, restart + 1)
    return {"first_step": first_step, "first_restart": first_restart}
