import pytest
import torch
from torch import nn

import explorer as ex
from explorer.training.augment import augment
from tests.known import linear, pixels


def two_cues(count=600):
    """The top half gives the label faintly but always; the bottom half boldly, nine times in ten."""
    draws = torch.Generator().manual_seed(count)
    labels = torch.arange(count) % 2
    sign = 2.0 * labels - 1
    honest = torch.where(torch.rand(count, generator=draws) < 0.9, 1, -1)
    rows = torch.stack([0.04 * sign, 0.4 * sign * honest], dim=1).repeat_interleave(2, dim=1)
    return ex.load_images((0.5 + rows)[:, None, :, None].repeat(1, 1, 1, 4), labels=labels)


@pytest.mark.parametrize(
    ("method", "clean", "robust"),
    [("standard", 1, 0), ("fast", 0.9, 0.9), ("pgd", 0.9, 0.9), ("gaussian", 0.9, 0.9)],
)
def test_defences_give_up_the_faint_cue(method, clean, robust):
    start = ex.load_model(linear(shape=(1, 4, 4)), mean=0.5, std=0.1)
    model = ex.train(two_cues(), method, architecture=start, epochs=12, batch_size=32, eps=0.1, sigma=0.3).model
    result = ex.attack(model, two_cues(500), eps=0.1)
    assert (result.clean_accuracy, result.robust_accuracy) == pytest.approx((clean, robust), abs=0.04)


@pytest.mark.parametrize(("architecture", "options"), [("small-resnet", {}), ("small-vit", {"token_drop": 0.5})])
def test_own_architectures_learn_and_reopen(architecture, options, tmp_path):
    labels = torch.arange(96) % 2
    images = ex.load_images(pixels(96) + 0.25 * (2 * labels - 1).view(-1, 1, 1, 1), labels=labels)
    result = ex.train(images, architecture=architecture, epochs=6, batch_size=16, validation=0.25, **options)
    assert result.history[-1]["accuracy"] == 1
    path = result.save(tmp_path / "run")
    for reopened in (ex.load_model(path), ex.load_result(path).model):
        assert torch.equal(reopened(images.images), result.model(images.images))


def test_the_seed_decides_the_weights():
    start = nn.Sequential(nn.Dropout(0.2), linear(shape=(1, 4, 4)))
    hashes = [ex.train(two_cues(64), architecture=start, epochs=1, seed=seed).model_hash for seed in (0, 0, 1)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_set_with_splits_is_trained_on_its_train_split():
    result = ex.train("mnist-sample", architecture=linear(10, (1, 28, 28)), epochs=1)
    assert result.model.card["training_images"] + result.validation_count == 4000


def test_an_unnamed_network_learns_the_names_of_the_images():
    images = ex.load_images(pixels(8), labels=["dog", "cat"] * 4)
    assert ex.train(images, architecture=linear(), epochs=1).model.classes == ["cat", "dog"]


def test_augmentation_shifts_and_mirrors():
    image = torch.zeros(1, 1, 12, 12)
    image[0, 0, 5, 3] = 1
    moved = augment(image.expand(300, -1, -1, -1), torch.Generator().manual_seed(0), flip=True)
    places = {tuple(each) for each in moved.nonzero()[:, 2:].tolist()}
    assert places == {(row, column) for row in (4, 5, 6) for column in (2, 3, 4, 7, 8, 9)}


def test_training_needs_labels():
    with pytest.raises(ex.InputError, match="with labels"):
        ex.train(pixels())
