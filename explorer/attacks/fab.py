"""FAB, the Fast Adaptive Boundary attack (Croce and Hein, 2020), in the targeted form that AutoAttack uses."""

import torch
from torch import Tensor

from explorer.attacks.hyperplane import to_hyperplane
from explorer.attacks.losses import margin_loss
from explorer.attacks.minimal import bisect, start_of
from explorer.attacks.race import Race, with_aims
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress
from explorer.threats.threat import PIXELS, per_image

# The paper's: the most bias towards the clean image, the overshoot, and the step back.
_ALPHA_MAX, _ETA, _BETA = 0.1, 1.05, 0.9
_PROJECTION_ROUNDS = 8


def fab(batch: Batch, x: Tensor, steps: int) -> Attack:
    """Step onto the linearised boundary, with a bias towards the clean image, and step back whenever that fools.

    For a batch with no budget. The boundary is where the margin, the label's lead over the class aimed at, is 0.
    """
    for step in batch.steps(steps):
        clean, threat = batch.clean, batch.threat
        gradient, seen = batch.gradient(x, margin_loss)
        # A point counts as fooling once its margin is below -slack, a guard against rounding. Aim as far again.
        margin = seen.loss + 2 * batch.slack
        margin_at_clean = margin + (gradient * (clean - x)).sum(PIXELS)
        # The shortest steps onto that hyperplane, from the current point and from the clean image.
        from_here = to_hyperplane(threat, x, gradient, margin, _PROJECTION_ROUNDS)
        from_clean = to_hyperplane(threat, clean, gradient, margin_at_clean, _PROJECTION_ROUNDS)
        near, far = threat.norm(from_here), threat.norm(from_clean)
        alpha = per_image((near / (near + far)).nan_to_num(0.0).clamp_max(_ALPHA_MAX))
        x = torch.lerp(x + _ETA * from_here, clean + _ETA * from_clean, alpha).clamp_(0, 1)
        batch.vouch_for(x)  # With no budget, any pixels are allowed.
        x = torch.where(per_image(batch.query(x, margin_loss).fools), clean.lerp(x, _BETA), x)
        (x,) = batch.drop_finished(batch.project(x))
        yield Progress(step + 1, steps)
    batch.query(x, margin_loss)


def fab_towards_each_class(batch: Batch, steps: int, restart: int) -> Attack:
    """One run towards each of the likeliest wrong classes, and a final bisection."""
    # Each image is repeated once for each class to aim at. A race runs all those copies as one batch, with no budget,
    # and `merge` hands back each image's nearest point, brought within its budget.
    rows, aims = with_aims(batch.state, batch.rows)
    race = Race(batch.state, rows, aims, unbounded=True)
    start = start_of(batch, restart).repeat_interleave(len(race) // len(batch), 0)
    yield from race.run(fab(race.batch(), start, steps))
    yield from bisect(race.runs)
    race.merge()
    batch.state.zero_gradient[batch.rows] = race.runs.zero_gradient.view(len(batch), -1).all(1)
