import pytest
import torch

import explorer as ex
from tests.known import Wrapped, boundary_distance, linear, pixels
from tests.training.test_train import two_cues


def test_a_linear_models_row_is_its_exact_margin_and_transfer_is_weaker():
    images, eps = pixels(60), 0.006
    result = ex.compare_defences({"first": linear(), "second": linear(seed=1)}, images, eps=eps)
    survivors = result.survivors()
    safe = boundary_distance(linear(), images, "linf") > eps
    assert 10 < safe.sum() < 50
    for attack in ("Weak PGD", "Targeted PGD", "evaluate", "All together"):
        assert torch.equal(survivors[attack][0], safe)
    assert survivors["Transfer"][0].sum() > safe.sum()
    assert result.surrogates == ["second", "first"]


def test_the_step_that_breaks_an_image_grows_with_its_margin():
    images = pixels(60)
    result = ex.compare_defences([linear()], images, eps=0.1, weak_steps=5, weak_step_size=0.0005)
    steps, distances = result.first_step[0], boundary_distance(linear(), images, "linf")
    assert steps[distances > distances.median()].float().mean() > steps[distances <= distances.median()].float().mean()
    assert result.to_frame().loc[0, "Weak PGD"] == pytest.approx((steps > 5).float().mean())
    assert result.to_frame().loc[0, "evaluate"] == 0
    assert "Transfer" not in result.to_frame()


def test_masked_gradients_fool_weak_pgd_and_not_the_evaluation():
    masking = Wrapped(linear(), before=lambda images: (255 * images).round() / 255)
    row = ex.compare_defences([masking, linear()], pixels(30), eps=0.03).to_frame().loc[0]
    assert row["Weak PGD"] > 0.5
    assert row["Transfer"] < 0.1
    assert row["evaluate"] < 0.1


def test_a_sweep_squeezes_the_logits_as_its_weight_grows():
    start = ex.load_model(linear(shape=(1, 4, 4)), mean=0.5, std=0.1)
    training, test = two_cues(), two_cues(50)
    test = ex.load_images(test.images + 0.01, labels=test.labels)
    options = {"architecture": start, "epochs": 4, "batch_size": 32, "sigma": 0.05}
    result = ex.sweep_pairing(training, test, "logit-squeezing", weights=[0.5, 0], **options)
    sizes = result.logit_pairs[..., 0].abs().mean((1, 2))
    assert result.pairing_weights == [0, 0.5]
    assert sizes[1] < 0.5 * sizes[0]


def test_models_of_different_tasks_are_refused():
    with pytest.raises(ex.InputError, match="number of classes"):
        ex.compare_defences([linear(2), linear(3)], pixels())
