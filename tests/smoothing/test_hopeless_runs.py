"""Runs that can prove nothing are refused, or say why."""

import pytest
import torch

import explorer as ex
from tests.known import Wrapped, linear, pixels


@pytest.mark.parametrize(("alpha", "least"), [(0.001, 11), (0.05, 6), (0.25, 3), (2**-10, 11)])
def test_predict_takes_the_least_n_at_which_it_can_answer(alpha, least):
    certain = Wrapped(linear(), after=lambda logits: logits + torch.tensor([0, 1000]))
    assert ex.predict(certain, pixels(2), n=least, alpha=alpha).predictions.tolist() == [1, 1]
    with pytest.raises(ex.InputError, match=f"Use n >= {least}"):
        ex.predict(certain, pixels(2), n=least - 1, alpha=alpha)


def test_certify_can_answer_with_one_draw_less():
    assert ex.certify(linear(), pixels(2), sigma=0.001, n=10).predictions.min() >= 0


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    ("name", "rows", "options", "collapses"),
    [
        ("mnist-standard", slice(None, None, 31), {"sigma": 1.0}, True),
        ("mnist-standard", slice(None, None, 31), {"sigma": 0.1}, False),
        ("mnist-smooth", slice(None, None, 31), {"sigma": 0.5}, False),
        ("mnist-smooth", slice(None, None, 31), {"sigma": 0.5, "n": 10}, False),
        ("mnist-smooth", slice(None, None, 31), {"sigma": 0.5, "decide_at": [5]}, False),
        ("mnist-smooth", slice(1), {"sigma": 0.5}, False),
    ],
)
def test_certify_says_when_noise_leaves_only_chance(name, rows, options, collapses, has_labels):
    digits = ex.load_images("mnist-sample")[rows]
    result = ex.certify(name, digits if has_labels else digits.images, **{"n": 50, "n0": 20} | options)
    assert any("to chance" in each for each in result.warnings) == collapses


def test_noise_is_not_blamed_for_a_model_that_was_at_chance_without_it():
    images = ex.load_images(pixels(60), labels=torch.arange(60) % 2)
    assert ex.certify(linear(), images, sigma=0.01, n=50).warnings == []
