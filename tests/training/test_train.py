from functools import partial

import pytest
import torch
from torch import nn

import explorer as ex
from explorer.calls import start
from explorer.core.progress import Progress
from explorer.training.augment import augment
from explorer.training.learner import Learner
from tests.known import linear, pixels, small_cnn, stop_when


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
    [
        ("standard", 1, 0),
        ("fast", 0.9, 0.9),
        ("pgd", 0.9, 0.9),
        ("gaussian", 0.9, 0.9),
        *((each, 0.9, 0.9) for each in ("trades", "mixed-pgd", "alp")),
    ],
)
def test_defences_give_up_the_faint_cue(method, clean, robust):
    start = ex.load_model(linear(shape=(1, 4, 4)), mean=0.5, std=0.1)
    model = ex.train(two_cues(), method, architecture=start, epochs=12, batch_size=32, eps=0.1, sigma=0.3).model
    result = ex.attack(model, two_cues(500), eps=0.1)
    assert (result.clean_accuracy, result.robust_accuracy) == pytest.approx((clean, robust), abs=0.04)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("small-resnet", {"width": 8, "optimiser": "muon"}), ("small-vit", {"token_drop": 0.5})],
)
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


@pytest.mark.parametrize(("optimiser", "own_class"), [("sgd", True), ("adamw", True), ("muon", False)])
def test_a_killed_run_resumes_to_the_same_weights(optimiser, own_class, tmp_path):
    images, path = ex.load_images(pixels(32), labels=torch.arange(32) % 4), tmp_path / "run"
    options = {"epochs": 3, "batch_size": 8, "steps": 2, "optimiser": optimiser} | ({} if own_class else {"width": 4})
    architecture = small_cnn() if own_class else "small-resnet"
    run = start("train", images, method="alp", architecture=architecture, device="cpu", checkpoint=path, **options)
    stop_when(run, lambda so_far: len(so_far.history) == 2)
    killed = ex.load_result(path)
    train = partial(ex.train, images, "alp", architecture=architecture, device="cpu", **options)
    resumed = train(checkpoint=path)
    assert (len(killed.history), killed.finished, resumed.finished) == (2, False, True)
    assert resumed.history[:2] == killed.history
    assert resumed.model_hash == train().model_hash == train(checkpoint=path).model.weights_hash()
    assert train(checkpoint=path, epochs=1).model_hash == train(epochs=1).model_hash
    fewer = partial(ex.train, images[1:], "alp", architecture=architecture, device="cpu", **options)
    assert fewer(checkpoint=path).model_hash == fewer().model_hash
    assert train(checkpoint=path).history == resumed.history


def test_a_checkpoint_never_overwrites_another_kind_of_file(tmp_path):
    path = ex.load_model(linear()).save(tmp_path / "model")
    with pytest.raises(ex.InputError, match="is not a checkpoint"):
        ex.train(two_cues(8), architecture=linear(shape=(1, 4, 4)), checkpoint=path)
    assert ex.load_model(linear(seed=1), weights=path).weights_hash() == ex.load_model(linear()).weights_hash()


def test_a_collapse_keeps_the_epoch_before(monkeypatch):
    accuracies = iter([0.4, 0.45, 0.05, 0.5])

    def validate(self, held_out):
        yield Progress(1)
        return {"pgd_accuracy": next(accuracies)}

    monkeypatch.setattr(Learner, "validate", validate)
    result = ex.train(two_cues(), "fast", architecture=linear(shape=(1, 4, 4)), epochs=4, validation=0.2)
    assert (result.kept_epoch, len(result.history), len(result.model.card["history"])) == (2, 3, 2)
    assert "collapsed in epoch 3" in result.warnings[0]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_keeps_float32_weights(precision):
    start = ex.load_model(linear(shape=(1, 4, 4)), mean=0.5, std=0.1)
    result = ex.train(two_cues(), architecture=start, epochs=12, batch_size=32, precision=precision)
    assert ex.attack(result.model, two_cues(500), eps=0).clean_accuracy > 0.97
    assert {each.dtype for each in result.model.parameters()} == {torch.float32}


def test_excluded_images_are_kept_out():
    images = ex.load_images(pixels(20, (3, 12, 12)), labels=torch.arange(20) % 2)
    result = ex.train(images, architecture="small-cnn", epochs=1, exclude=images.images[5:12])
    assert result.model.card["training_images"] + result.validation_count == 13
