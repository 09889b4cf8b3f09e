import pytest
import torch

from explorer.core.ball import Ball
from explorer.core.descent import Position, descend, fixed_steps
from explorer.core.draws import image_streams
from tests.known import pixels


def image(*values):
    return torch.tensor(values).view(1, 1, 1, -1)


def test_projection_is_the_nearest_point():
    centre, point = image(0.5, 0.5), image(0.8, 0.1)
    assert torch.allclose(Ball("linf", 0.1).project(centre, point), image(0.6, 0.4))
    assert torch.allclose(Ball("l2", 0.1).project(centre, point), image(0.56, 0.42))
    assert torch.allclose(Ball("l2", 0.6).project(centre, point), point)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 1e-4), ("linf", 8 / 255), ("l2", 1e-3), ("l2", 30.0)])
def test_samples_and_projections_are_within_budget(norm, eps):
    ball, centres = Ball(norm, eps), torch.rand(50, 3, 32, 32).mul(1.4).sub(0.2).clamp(0, 1)
    assert ball.contains(centres, ball.sample(centres, image_streams(centres, 0, "test"))).all()
    assert ball.contains(centres, ball.project(centres, 5 * torch.randn_like(centres))).all()


def test_a_hair_over_budget_or_out_of_range_is_outside():
    ball = Ball("linf", 0.1)
    assert not ball.contains(image(0.5), image(0.6001))
    assert not ball.contains(image(0.99), image(1.01))
    assert not ball.contains(image(0.5), image(torch.nan))


def test_steepest_step_survives_tiny_zero_and_nan_gradients():
    assert torch.allclose(Ball("l2", 1).steepest(image(3e-30, -4e-30)), image(0.6, -0.8))
    assert Ball("l2", 1).steepest(image(0.0, torch.nan)).eq(0).all()


def test_descent_finds_the_constrained_minimum_of_a_quadratic():
    centre, minimum = image(0.5, 0.5), image(0.8, 0.9)
    path = descend(
        lambda at: at.points - minimum,
        Ball("l2", 0.1),
        centre,
        Position.of_all(centre),
        steps=9,
        rule=fixed_steps(0.02),
    )
    assert torch.allclose(list(path)[-1].points, image(0.56, 0.58))


def test_finished_images_leave_the_descent():
    centres = pixels(3)

    path = descend(
        lambda at: torch.ones_like(at.points),
        Ball("linf", 0.1),
        centres,
        Position.of_all(centres),
        steps=9,
        rule=fixed_steps(0.01),
        is_finished=lambda rows: rows == rows[0],
    )
    assert [each.rows.tolist() for each in path] == [[1, 2], [2], []]
