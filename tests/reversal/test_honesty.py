"""The defended model, and the table that sets the reversal beside the attack aimed at it."""

import pytest
import torch

import explorer as ex
from explorer.core.rates import Mean
from tests.known import linear, pixels


@pytest.fixture(scope="module")
def small():
    return ex.fit_reverser(linear(), pixels(16), updates=5)


def test_a_defended_model_is_the_reversal_and_then_the_model(small):
    expected = ex.reverse(small, pixels(), steps=2, seed=3).logits
    with torch.inference_mode():
        assert torch.allclose(ex.defended(small, steps=2, seed=3)(pixels()), expected, atol=1e-5)
    fresh = ex.defended(small, steps=2)
    assert not torch.allclose(fresh(pixels()), fresh(pixels()))
    with pytest.raises(ex.InputError, match="fit_reverser"):
        ex.defended(linear())


def test_its_gradient_is_the_models_at_the_reversed_image(small):
    images = pixels().requires_grad_()
    ex.defended(small, steps=2)(images)[:, 0].sum().backward()
    assert torch.allclose(images.grad.flatten(1), small.network[1].weight[0].expand(6, -1), atol=1e-5)


def test_attack_and_evaluate_accept_it(small):
    model = ex.defended(small, steps=1, eps=0.002)
    for result in (ex.attack(model, pixels(3), eps=0.1, steps=5, eot=2), ex.evaluate(model, pixels(3), eps=0.1)):
        assert result.robust_accuracy == 0
        assert "random" in result.warnings[0]


def test_a_reversal_with_no_budget_gains_nothing(small):
    result = ex.compare_reversal(small, pixels(20), eps=0.005, reversal_eps=0, steps=1, adaptive_steps=3, eot=2)
    assert 0 < result.right[1, 0].sum() < 20
    assert all(result.gain(each).value == 0 for each in result.outcomes() if each != "Defence-aware PGD")
    assert torch.equal(result.right[:, 1], result.right[:, 2])


def test_the_gain_against_a_plain_attack_falls_to_one_that_goes_through_the_reversal():
    result = ex.compare_reversal("cifar10-standard", "cifar10-sample", adaptive_count=3, eot=4)
    unaided, after, noise = result.right[1].sum(1).tolist()
    assert unaided == 0
    assert after >= 4 > noise
    assert not result.right_adaptive[1].any()
    assert result.losses[1].mean() > result.losses[0].mean()


def test_a_mean_and_its_interval():
    mean = Mean.of(torch.tensor([1.0, 3.0, torch.nan]))
    assert (mean.count, f"{mean:+.2f}") == (2, "+2.00 ± 1.96")
