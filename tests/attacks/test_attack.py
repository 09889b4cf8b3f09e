import pytest
import torch
from torch import nn
from torch.nn import functional as F

import explorer as ex
from tests.known import Wrapped, boundary_distance, linear, pixels, small_cnn

BUDGETS = [("linf", 0.01), ("l2", 0.1)]


@pytest.mark.parametrize("method", ["fgsm", "pgd"])
@pytest.mark.parametrize(("norm", "eps"), BUDGETS)
def test_a_linear_model_gets_its_optimal_attack(method, norm, eps):
    model, images = linear(), pixels(40)
    labels, weight = model(images).argmax(1), model[1].weight.detach()
    towards = weight[1 - labels] - weight[labels]
    optimal = images + eps * (towards.sign() if norm == "linf" else F.normalize(towards)).view_as(images)
    result = ex.attack(model, images, method, eps=eps, norm=norm, steps=60 if method == "pgd" else None)
    assert torch.allclose(result.images, optimal, atol=1e-5)
    assert torch.allclose(result.distance, torch.tensor(eps), rtol=1e-4)
    assert torch.equal(result.success, boundary_distance(model, images, norm) < eps)
    assert 0 < result.success.sum() < 40


def test_fgsm_follows_the_cross_entropy_gradient():
    model, images = small_cnn().eval(), pixels().requires_grad_()
    (gradient,) = torch.autograd.grad(F.cross_entropy(model(images), model(images).argmax(1)), images)
    assert torch.allclose(ex.attack(model, images, "fgsm", eps=0.02).images, images + 0.02 * gradient.sign())


def test_saturated_logits_do_not_blind_the_attack():
    plain = ex.attack(linear(), pixels(40), eps=0.01)
    scaled = ex.attack(Wrapped(linear(), after=lambda z: 1000 * z), pixels(40), eps=0.01)
    assert torch.equal(scaled.success, plain.success)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.15), ("l2", 2)])
@pytest.mark.parametrize("target", [2, "c", "random", "least-likely", torch.tensor([0, 1, 2, 3, 0, 1])], ids=str)
def test_targets_are_reached(norm, eps, target):
    result = ex.attack(ex.load_model(linear(4), classes=list("abcd")), pixels(), eps=eps, norm=norm, target=target)
    assert torch.equal(result.predictions, result.targets)
    assert torch.equal(result.success, result.targets != result.labels)
    if isinstance(target, str) and target != "c":
        assert result.success.all()


def test_least_likely_is_the_lowest_logit():
    result = ex.attack(linear(5), pixels(), eps=0.01, target="least-likely")
    assert torch.equal(result.targets, linear(5)(pixels()).argmin(1))


def test_stopping_early_breaks_the_same_images_with_less_work():
    seen = []
    model = Wrapped(linear(3), before=lambda x: seen.append(len(x)) or x)
    full = ex.attack(model, pixels(60), eps=0.01)
    full_work, seen[:] = sum(seen), []
    early = ex.attack(model, pixels(60), eps=0.01, stop_early=True)
    assert torch.equal(early.success, full.success)
    assert sum(seen) < 0.7 * full_work


def test_images_that_were_wrong_are_no_success():
    labels = linear()(pixels()).argmax(1)
    labels[:2] = 1 - labels[:2]
    result = ex.attack(linear(), ex.load_images(pixels(), labels=labels), eps=0.2)
    assert result.already_wrong.tolist() == [True] * 2 + [False] * 4
    assert torch.equal(result.success, ~result.already_wrong)
    assert (result.clean_accuracy, result.robust_accuracy) == (4 / 6, 0)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_a_zero_budget_returns_the_input(norm):
    assert torch.equal(ex.attack(small_cnn(), pixels(), eps=0, norm=norm).images, pixels())


def test_an_images_result_depends_on_the_seed_and_that_image_alone():
    def attacked(images, seed):
        return ex.attack(linear(), images, eps=0.1, steps=1, step_size=0.01, seed=seed).images

    together = attacked(pixels(), 3)
    assert torch.equal(attacked(pixels()[[4, 1]], 3), together[[4, 1]])
    assert not torch.equal(attacked(pixels(), 4), together)


def test_restarts_never_lose():
    once, often = (ex.attack(small_cnn(), pixels(30), eps=0.02, steps=2, restarts=each) for each in (1, 4))
    label_odds = [each.logits.log_softmax(1).gather(1, each.labels[:, None]) for each in (once, often)]
    assert (often.success >= once.success).all()
    assert label_odds[1].mean() < label_odds[0].mean()


def test_a_surrogate_makes_the_images_and_the_model_judges_them():
    images = ex.load_images(pixels(), labels=linear()(pixels()).argmax(1))
    transferred = ex.attack(linear(), images, "fgsm", eps=0.05, surrogate=linear(seed=1))
    assert torch.equal(transferred.images, ex.attack(linear(seed=1), images, "fgsm", eps=0.05).images)
    assert torch.equal(transferred.predictions, linear()(transferred.images).argmax(1))


def test_eot_averages_a_random_models_gradients():
    model = Wrapped(linear(), before=lambda x: x * (1 + 3 * torch.randn_like(x)))
    images = ex.load_images(pixels(), labels=[0] * 6)
    optimal = ex.attack(linear(), images, "fgsm", eps=0.1).images
    once, averaged = (ex.attack(model, images, "fgsm", eps=0.1, eot=each) for each in (1, 200))
    assert (once.images == optimal).float().mean() < 0.8 < 0.99 < (averaged.images == optimal).float().mean()
    assert "random" in once.warnings[0]


@pytest.mark.parametrize("before", [torch.round, torch.Tensor.detach])
def test_a_missing_gradient_is_reported(before):
    assert "zero or NaN" in ex.attack(Wrapped(linear(), before=before), pixels(), "fgsm", eps=0.01).warnings[0]


def test_nan_is_never_a_success():
    images = pixels()

    def nan_once_moved(x):
        return torch.where(torch.isin(x, images).all() | (len(x) == 2), x, x * torch.nan) + (x - x.detach())

    assert not ex.attack(Wrapped(linear(), before=nan_once_moved), images, eps=0.1).success.any()


def test_chance_level_accuracy_is_pointed_out():
    images = ex.load_images(pixels(100), labels=torch.arange(100) % 10)
    assert "chance level" in ex.attack(linear(10), images, "fgsm", eps=0.01).warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 8}, r"did you mean 8/255\?"),
        ({"eps": -1}, "at least 0"),
        ({"eps": float("nan")}, "finite"),
        ({"norm": "l7"}, "linf, l2"),
        ({"method": "magic"}, "pgd"),
        ({"steps": 2.5}, "whole"),
        ({"stepz": 2}, "no option 'stepz'"),
        ({"method": "fgsm", "steps": 5}, "one step"),
        ({"target": 9}, "not one of the model's 2 classes"),
        ({"target": [0, 1]}, "2 entries for 6 images"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attack(linear(), pixels(), **options)


def test_images_that_do_not_fit_are_refused():
    with pytest.raises(ex.InputError, match="fails on 1-channel images"):
        ex.attack(small_cnn(), pixels(shape=(1, 8, 8)))
    with pytest.raises(ex.InputError, match="labels go up to 5"):
        ex.attack(linear(), ex.load_images(pixels(), labels=range(6)))
    with pytest.raises(ex.InputError, match="two or more classes"):
        ex.attack(nn.Identity(), pixels())
