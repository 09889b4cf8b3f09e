"""Models on which descent from the clean image fails, with answers known in closed form or from AutoAttack."""

import json
from pathlib import Path

import pytest
import torch
from scipy.optimize import linprog, minimize
from torch import nn

import explorer as ex
from explorer.attacks.hyperplane import to_hyperplane
from explorer.threats.norms import ball
from tests.known import SHARED_DATA, linear, needs_shared_data, pixels

VERDICTS = json.loads(Path(__file__).with_name("autoattack.json").read_text())


class Thresholding(nn.Module):
    """Black images lead by 1. Every pixel erodes that a little, and one erodes it fast once it has passed 0.4.

    So the nearest image that fools it has that pixel near 0.49, where the gradient at black points to L2 12.5.
    """

    def forward(self, images):
        flat = images.flatten(1)
        lead = 1 - 0.01 * flat.sum(1) - 10 * (flat[:, 20] - 0.4).relu()
        return torch.stack([lead, torch.zeros_like(lead)], 1)


BLACK = torch.zeros(1, 1, 8, 8)
NEAREST = 5 / torch.tensor([10.01] + [0.01] * 63).norm().item()


@pytest.mark.parametrize("method", ["fab", "fmn", "cw"])
def test_the_smallest_attack_finds_a_pixel_that_has_no_gradient_nearby(method):
    result = ex.attack(Thresholding(), BLACK, method, norm="l2")
    assert result.success.all()
    assert result.distance.item() == pytest.approx(NEAREST, rel=0.01)


def test_evaluate_overcomes_that_and_says_so_without_a_warning():
    images = BLACK.repeat(3, 1, 1, 1)
    assert not ex.attack(Thresholding(), images, "apgd", eps=0.55, norm="l2").success.any()
    report = ex.evaluate(Thresholding(), images, eps=[0.45, 0.55], norm="l2")
    assert report.robust_accuracy == [1, 0]
    assert (report.found_by, report.warnings) == (["boundary walk"] * 3, [])
    assert "Found and overcome: 3 images" in repr(report)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("height", [4.0, -6.0])
def test_the_step_to_a_hyperplane_is_the_one_that_a_solver_finds(norm, height):
    draws = torch.Generator().manual_seed(0)
    point = (2 * torch.rand(1, 1, 4, 5, generator=draws) - 0.5).clamp(0, 1)
    slope = torch.randn(1, 1, 4, 5, generator=draws) * 2
    step = to_hyperplane(ball(norm, torch.inf), point, slope, torch.tensor([height]), 8)
    bounds, weights = [(-each, 1 - each) for each in point.flatten().tolist()], slope.flatten().double().numpy()
    if norm == "l2":
        on_plane = {"type": "eq", "fun": lambda moves: weights @ moves + height}
        length = minimize(lambda moves: moves @ moves, 0 * weights, bounds=bounds, constraints=on_plane).fun ** 0.5
    else:
        under = torch.cat([torch.cat([torch.eye(20), -torch.eye(20)]), -torch.ones(40, 1)], 1)
        length = linprog([0] * 20 + [1], under.numpy(), [0] * 40, [[*weights, 0]], [-height], [*bounds, (0, 1)]).fun
    assert (slope * step).sum().item() == pytest.approx(-height, rel=1e-4)
    assert ball(norm, 1).norm(step).item() == pytest.approx(length, rel=1e-3)
    assert 0 <= (point + step).min() <= (point + step).max() <= 1


def test_a_hyperplane_out_of_reach_takes_the_step_to_the_corner():
    point, slope = pixels(1), pixels(1, seed=1) - 0.5
    step = to_hyperplane(ball("l2", 1), point, slope, torch.tensor([1e6]), 8)
    assert torch.allclose(point + step, (slope < 0).float(), atol=1e-6)


@pytest.mark.parametrize(
    "case", [pytest.param(each, marks=[needs_shared_data] * (each["images"] != "mnist-sample")) for each in VERDICTS]
)
def test_no_more_images_survive_than_under_autoattack(case):
    """The verdicts are those of `benchmarks.autoattack_verdicts.run_autoattack`, for these weights."""
    model = ex.load_model(case["model"], device="cpu")
    assert model.weights_hash() == case["weights_hash"]
    source = case["images"] if case["images"] == "mnist-sample" else SHARED_DATA / case["images"]
    images = ex.load_images(source)[slice(*case["rows"])]
    report = ex.evaluate(model, images, eps=case["eps"], norm=case["norm"])
    assert report.still_right.sum() <= len(images) - len(case["broken"])
    assert report.still_right[case["broken"]].sum() <= 0.03 * len(images)
    assert report.warnings == []


def test_a_budget_for_each_channel_is_refused():
    with pytest.raises(ex.InputError, match="no budget for each channel"):
        ex.evaluate(linear(), pixels(), eps=torch.tensor([1, 2, 8.0]).view(3, 1, 1) / 255)


@pytest.mark.parametrize(
    ("classes", "target", "used"), [(2, None, "margin"), (3, None, "dlr"), (3, 1, "margin"), (4, 1, "dlr")]
)
def test_a_result_names_the_loss_that_was_used(classes, target, used):
    result = ex.attack(linear(classes), pixels(), "apgd", loss="dlr", steps=3, target=target)
    assert result.settings["loss"] == used
    assert f"{used} loss" in result.origin
