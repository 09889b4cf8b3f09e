"""FAB, the Fast Adaptive Boundary attack (Croce and Hein, 2020), in the targeted form that AutoAttack uses."""

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.hyperplane import to_hyperplane
from explorer.attacks.race import Race, with_aims
from explorer.attacks.settings import AttackSettings
from explorer.attacks.smallest import start_of, tighten
from explorer.core.ball import per_image
from explorer.core.descent import Position, Step

# The paper's alpha_max, eta and beta.
_MOST_BIAS, _OVERSHOOT, _BACKWARD = 0.1, 1.05, 0.9
_PROJECTION_ROUNDS = 8


def fab(attempt: Attempt, settings: AttackSettings, restart: int) -> Work:
    """One run towards each of the likeliest wrong classes."""
    start = start_of(attempt, restart)
    race = Race(attempt, *with_aims(attempt, start.rows), unbounded=True)
    points = start.points.repeat_interleave(len(race.rows) // len(start.rows), 0)
    yield from race.run(fab_steps(race.runs, Position.of_all(points), settings.step_count))
    yield from tighten(race.runs)
    race.hand_in()
    attempt.blind[start.rows] = race.runs.blind.view(len(start.rows), -1).all(1)


def fab_steps(attempt: Attempt, start: Position, steps: int) -> Work:
    """Step onto the linearised boundary, with a bias towards the clean image, and step back whenever that fools."""

    def rule(step: Step) -> Tensor:
        rows, points, clean, ball = step.rows, step.points, step.centres, step.ball
        height = attempt.goal[rows].loss(attempt.latest_logits[rows]) + 2 * attempt.slack[rows]
        clean_height = height + (step.gradient * (clean - points)).sum((1, 2, 3))
        from_here = to_hyperplane(ball, points, step.gradient, height, _PROJECTION_ROUNDS)
        from_clean = to_hyperplane(ball, clean, step.gradient, clean_height, _PROJECTION_ROUNDS)
        near, far = ball.length(from_here), ball.length(from_clean)
        bias = per_image((near / (near + far)).nan_to_num(0.0).clamp_max(_MOST_BIAS))
        points = torch.lerp(points + _OVERSHOOT * from_here, clean + _OVERSHOOT * from_clean, bias).clamp_(0, 1)
        attempt.query(Position(rows, points))
        fools = per_image(attempt.fools(rows, attempt.latest_logits[rows]))
        return torch.where(fools, clean.lerp(points, _BACKWARD), points)

    return attempt.follow(start, steps, rule)
