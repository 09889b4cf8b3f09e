"""FAB, the Fast Adaptive Boundary attack (Croce and Hein, 2020), in the targeted form that AutoAttack uses."""

import torch
from torch import Tensor

from explorer.attacks.hyperplane import to_hyperplane
from explorer.attacks.minimal import bisect, start_of
from explorer.attacks.race import Race, with_aims
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.threats.threat import PIXELS, per_image

# The paper's: the most bias towards the clean image, the overshoot, and the step back.
_ALPHA_MAX, _ETA, _BETA = 0.1, 1.05, 0.9
_PROJECTION_ROUNDS = 8


def fab(batch: Batch, x: Tensor, steps: int) -> Attack:
    """Step onto the linearised boundary, with a bias towards the clean image, and step back whenever that fools."""
    for step in batch.steps(steps):
        clean, threat = batch.clean, batch.threat
        gradient, seen = batch.gradient(x)
        margin = seen.loss + 2 * batch.slack
        margin_at_clean = margin + (gradient * (clean - x)).sum(PIXELS)
        from_here = to_hyperplane(threat, x, gradient, margin, _PROJECTION_ROUNDS)
        from_clean = to_hyperplane(threat, clean, gradient, margin_at_clean, _PROJECTION_ROUNDS)
        near, far = threat.norm(from_here), threat.norm(from_clean)
        alpha = per_image((near / (near + far)).nan_to_num(0.0).clamp_max(_ALPHA_MAX))
        x = torch.lerp(x + _ETA * from_here, clean + _ETA * from_clean, alpha).clamp_(0, 1)
        x = torch.where(per_image(batch.query(x).fools), clean.lerp(x, _BETA), x)
        (x,) = batch.drop_finished(batch.project(x))
        yield Progress(step + 1, steps)
    batch.query(x)


def fab_towards_each_class(batch: Batch, steps: int, restart: int) -> Attack:
    """One run towards each of the likeliest wrong classes, and a final bisection."""
    race = Race(batch.state, *with_aims(batch.state, batch.rows), unbounded=True)
    start = start_of(batch, restart).repeat_interleave(len(race) // len(batch), 0)
    yield from race.run(fab(race.batch(), start, steps))
    yield from bisect(race.runs)
    race.merge()
    batch.state.zero_gradient[batch.rows] = race.runs.zero_gradient.view(len(batch), -1).all(1)
