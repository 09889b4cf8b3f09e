import re
from pathlib import Path

import pytest
import torch

import explorer as ex
from explorer.core.draws import image_streams
from explorer.threats.norms import NORMS, ball
from tests.known import pixels


def image(*values):
    return torch.tensor(values).view(1, 1, 1, -1)


def test_projection_is_the_nearest_point():
    centre, point = image(0.5, 0.5), image(0.8, 0.1)
    assert torch.allclose(ball("linf", 0.1).project(centre, point), image(0.6, 0.4))
    assert torch.allclose(ball("l2", 0.1).project(centre, point), image(0.56, 0.42))
    assert torch.allclose(ball("l2", 0.6).project(centre, point), point)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 1e-4), ("linf", 8 / 255), ("l2", 1e-3), ("l2", 30.0)])
def test_samples_and_projections_are_within_budget(norm, eps):
    threat, centres = ball(norm, eps), torch.rand(50, 3, 32, 32).mul(1.4).sub(0.2).clamp(0, 1)
    assert threat.contains(centres, threat.sample(centres, image_streams(centres, 0, "test"))).all()
    assert threat.contains(centres, threat.project(centres, 5 * torch.randn_like(centres))).all()


def test_a_hair_over_budget_or_out_of_range_is_outside():
    threat = ball("linf", 0.1)
    assert not threat.contains(image(0.5), image(0.6001))
    assert not threat.contains(image(0.99), image(1.01))
    assert not threat.contains(image(0.5), image(torch.nan))


def test_steepest_step_survives_tiny_zero_and_nan_gradients():
    assert torch.allclose(ball("l2", 1).steepest(image(3e-30, -4e-30)), image(0.6, -0.8))
    assert ball("l2", 1).steepest(image(0.0, torch.nan)).eq(0).all()


@pytest.mark.parametrize("norm", NORMS)
def test_the_dual_norm_is_what_a_steepest_step_gains(norm):
    threat, gradient = ball(norm), pixels() - 0.5
    assert torch.allclose(threat.norm(threat.steepest(gradient)), torch.ones(6))
    assert torch.allclose(threat.dual_norm(gradient), gradient.flatten(1).norm({"linf": 1, "l2": 2}[norm], dim=1))


def test_projected_steps_find_the_constrained_minimum_of_a_quadratic():
    x = centre = image(0.5, 0.5)
    for _ in range(9):
        x = ball("l2", 0.1).project(centre, ball("l2").step(x, x - image(0.8, 0.9), 0.02))
    assert torch.allclose(x, image(0.56, 0.58))


def test_only_the_table_of_norms_and_defaults_name_a_norm():
    source = Path(ex.__file__).parent
    branching = re.compile(r"""[=!]= ["'](linf|l2)["']|["'](linf|l2)["'] [=!]=""")
    assert [path.name for path in source.rglob("*.py") if branching.search(path.read_text(encoding="utf-8"))] == []
