"""Our additions to the attacks that seek the smallest perturbation: restarts, a last bisection and a second start."""

from collections.abc import Callable

import torch
from torch import Tensor

from explorer.attacks.boundary_walk import faded, walk_in
from explorer.attacks.race import Race, with_aims
from explorer.attacks.state import Attack, AttackState, Batch
from explorer.core.progress import Progress, stage
from explorer.threats.threat import per_image

_BISECTIONS = 12
_WALK_AIMS, _CLEARLY_NEARER = 3, 0.95


def start_of(batch: Batch, restart: int) -> Tensor:
    """The clean images. A restart begins at a random point, half as far out as the best so far."""
    if restart == 0:
        return batch.clean
    return batch.threat.resized(batch.distance(batch.best) / 2).sample(batch.clean, batch.streams())


def bisect(state: AttackState) -> Attack:
    """Search the line from each clean image to its best point, for the nearest point that still fools."""
    if state.stop_early:
        return
    batch = Batch(state, (state.fooled & ~state.abandoned).nonzero()[:, 0])
    near = batch.clean
    for _ in batch.steps(_BISECTIONS):
        middle = (near + batch.best) / 2
        near = torch.where(per_image(batch.query(middle).is_best), near, middle)
        yield Progress(1)


def from_both_sides(batch: Batch, restart: int, attack: Callable[[Batch, Tensor], Attack]) -> Attack:
    """Attack from the clean images, and again from where a boundary walk ends, if that is clearly nearer.

    On a model that masks its gradients, the first run alone can end twice as far away as it need.
    """
    state = batch.state
    yield from stage(attack(batch, start_of(batch, restart)), 0, 0.8)
    if restart or not (left := state.unfinished()):
        return
    walks = Race(state, *with_aims(state, left.rows, _WALK_AIMS), unbounded=True)
    yield from stage(walks.run(walk_in(walks.batch(), faded(walks.runs.clean))), 0.8, 0.1)
    best = walks.leaders()
    so_far = torch.where(state.fooled, state.best_score, state.threat.eps / _CLEARLY_NEARER**2)[left.rows]
    best = best[walks.runs.fooled[best] & (walks.runs.best_score[best] < _CLEARLY_NEARER * so_far)]
    if again := Race(state, walks.rows[best], unbounded=True):
        yield from stage(attack(again.batch(), walks.runs.best[best]), 0.9, 0.1)
        again.merge()
