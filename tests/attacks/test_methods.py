"""APGD, Square, FAB, FMN, Carlini-Wagner and noise, against a linear model's exact margins."""

from itertools import islice

import pytest
import torch

import explorer as ex
from explorer.attacks.apgd import apgd, checkpoints
from explorer.attacks.boundary_walk import walk_in
from explorer.attacks.fab import fab
from explorer.attacks.fmn import fmn
from explorer.attacks.goal import Goal
from explorer.attacks.losses import dlr
from explorer.attacks.pgd import annealed_pgd, pgd
from explorer.attacks.square import square
from explorer.attacks.state import AttackState, Batch
from explorer.threats.norms import ball
from tests.known import Wrapped, boundary_distance, linear, pixels, small_cnn

NORMS = pytest.mark.parametrize(("norm", "eps"), [("linf", 0.01), ("l2", 0.1)])
SHORT = {"pgd": 10, "fgsm": 1, "apgd": 20, "cw": 30, "fmn": 40, "fab": 20, "square": 600, "noise": 2}


@NORMS
@pytest.mark.parametrize("loss", ["ce", "dlr", "margin"])
def test_apgd_breaks_exactly_the_images_within_reach(norm, eps, loss):
    result = ex.attack(linear(), pixels(40), "apgd", eps=eps, norm=norm, loss=loss, steps=30)
    assert torch.equal(result.success, boundary_distance(linear(), pixels(40), norm) < eps)


def test_apgd_checkpoints_are_the_papers():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]


def test_apgd_settles_on_an_interior_optimum_that_fixed_steps_overshoot():
    peak = pixels(1) + 0.013

    def bowl(images):
        depth = (images - peak).square().sum((1, 2, 3))
        return torch.stack([1 + depth, 0 * depth], dim=1)

    model = Wrapped(torch.nn.Identity(), after=bowl)
    settled, fixed = (ex.attack(model, pixels(1), each, eps=0.1, steps=100).images - peak for each in ("apgd", "pgd"))
    assert settled.abs().mean() < 0.003 < fixed.abs().mean()


def test_dlr_by_hand_and_at_any_scale():
    logits, label = torch.tensor([[5.0, 3.0, 1.0, 0.0]]), torch.tensor([0])
    assert dlr(1000 * logits, Goal(label)).item() == pytest.approx(2 / 4)
    assert dlr(logits, Goal(label, aims=torch.tensor([2]))).item() == pytest.approx(4 / 4.5)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("method", ["fmn", "cw", "fab"])
@pytest.mark.parametrize("scale", [1, 1000])
def test_the_smallest_perturbation_is_the_margin(norm, method, scale):
    result = ex.attack(Wrapped(linear(), after=lambda z: scale * z), pixels(10), method, norm=norm)
    assert result.success.all()
    assert torch.allclose(result.distance, boundary_distance(linear(), pixels(10), norm), rtol=0.01)
    assert (linear()(result.images).argmax(1) != result.labels).all()


@NORMS
@pytest.mark.parametrize("method", ["fmn", "cw", "fab"])
def test_a_budget_bounds_the_smallest_perturbation(norm, eps, method):
    result = ex.attack(linear(), pixels(20), method, eps=eps, norm=norm)
    assert torch.equal(result.success, boundary_distance(linear(), pixels(20), norm) < eps)
    assert result.within_budget.all()


@pytest.mark.parametrize(("norm", "eps", "reach"), [("linf", 0.01, 0.95), ("l2", 0.1, 0.5)])
def test_square_needs_no_gradient(norm, eps, reach):
    result = ex.attack(
        Wrapped(linear(), before=torch.Tensor.detach),
        pixels(40),
        "square",
        eps=eps,
        norm=norm,
        steps=3000,
        stop_early=True,
    )
    margin = boundary_distance(linear(), pixels(40), norm)
    assert result.success[margin < reach * eps].all()
    assert not result.success[margin > eps].any()


@NORMS
def test_noise_spends_the_budget_and_achieves_little(norm, eps):
    result = ex.attack(linear(), pixels(40), "noise", eps=eps, norm=norm)
    assert torch.allclose(result.distance, torch.tensor(eps), rtol=1e-4)
    assert result.success.sum() < (boundary_distance(linear(), pixels(40), norm) < eps).sum() / 3


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.1), ("l2", 1.5)])
@pytest.mark.parametrize("method", ["apgd", "cw", "fmn", "fab", "square"])
def test_every_attack_reaches_a_target(norm, eps, method):
    result = ex.attack(linear(5), pixels(), method, eps=eps, norm=norm, steps=SHORT[method], target="random")
    assert result.success.all()
    assert torch.equal(result.predictions, result.targets)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.05), ("l2", 0.4)])
@pytest.mark.parametrize("method", SHORT)
@pytest.mark.parametrize("stop_early", [False, True])
def test_outputs_stay_in_the_ball_and_in_range(norm, eps, method, stop_early):
    images = ex.load_images((pixels() * 4 - 1.5).clamp(0, 1), labels=[0, 1, 2, 3, 0, 1])
    options = {"norm": norm, "steps": min(SHORT[method], 15), "stop_early": stop_early}
    result = ex.attack(small_cnn(), images, method, eps=eps, restarts=1 if method == "fgsm" else 2, **options)
    assert (result.images - images.images).flatten(1).norm(
        torch.inf if norm == "linf" else 2, dim=1
    ).max() <= eps + 1e-5
    assert 0 <= result.images.min() <= result.images.max() <= 1
    assert torch.equal(ex.attack(small_cnn(), images, method, eps=0, **options).images, images.images)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_square_on_an_image_ignores_its_batch_even_when_it_is_not_square(norm):
    model, images = linear(shape=(1, 6, 11)).double(), pixels(shape=(1, 6, 11))
    together, alone = (
        ex.attack(model, each, "square", eps=0.02, norm=norm, steps=150, stop_early=True)
        for each in (images, images[3:5])
    )
    assert torch.allclose(together.images[3:5], alone.images)


@pytest.mark.parametrize("method", ["pgd", "apgd", "fmn"])
def test_bpda_attacks_through_a_purifier(method):
    def purifier(images):
        return (images.numpy() * 255).round() / 255

    result = ex.attack(ex.bpda(ex.load_model(linear(), mean=0.1, std=0.9), purifier), pixels(), method, eps=0.08)
    assert result.success.all()
    purified = torch.from_numpy(purifier(result.images))
    assert torch.allclose(result.logits, linear()((purified - 0.1) / 0.9), atol=1e-4)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_step_loops_never_ask_the_device_for_a_value(norm):
    """Tensors on the meta device have no values, so anything that would make the host wait for a GPU raises."""

    class Oracle:
        def logits(self, points):
            return points.flatten(1)[:, :5]

        def gradient(self, points, loss):
            return self.logits(points), points.clone()

    images = pixels().to("meta")
    goal = Goal(torch.zeros(6, dtype=torch.long, device="meta"))
    state = AttackState(Oracle(), images, Oracle().logits(images), goal, ball(norm, 0.1), 0, stop_early=False)
    # The rows are on the host, as the streams of random numbers are.
    batch = Batch(state, torch.arange(6))
    batch.streams = lambda *_: [torch.Generator()] * 6
    for attack in (
        pgd(batch, 10, 0.01, dlr),
        annealed_pgd(batch, images, 10, (1, 0.1), momentum=0.7),
        apgd(batch, 10, dlr),
        fmn(batch, images, 10),
        fab(batch, images, 10),
        walk_in(batch, images),
        square(batch, 10),
    ):
        assert len(list(islice(attack, 10))) == 10


def test_finished_images_leave_the_batch_with_their_values():
    state = AttackState(None, pixels(3), torch.eye(3), Goal(torch.arange(3)), ball("l2", torch.arange(3.0)), 0, True)
    batch, state.fooled[1] = state.unfinished(), True
    (values,) = batch.drop_finished(torch.tensor([10, 11, 12]))
    assert [each.tolist() for each in (values, batch.rows, batch.goal.labels, batch.threat.eps)] == [
        [10, 12],
        *[[0, 2]] * 3,
    ]
    assert torch.equal(batch.clean, pixels(3)[[0, 2]])
