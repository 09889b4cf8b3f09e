"""What must hold for any input, on many seeded random ones."""

import math
import random
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import explorer as ex
from explorer.core.draws import image_streams
from explorer.threats.norms import ball
from tests.known import linear

SEEDS = range(25)


def draw_images(seed):
    """Of any shape, and with pixels at 0 and 1 as real images have."""
    chance = random.Random(seed)
    shape = chance.randint(1, 4), chance.choice([1, 3]), chance.randint(5, 30), chance.randint(5, 30)
    return (1.4 * torch.rand(shape, generator=torch.Generator().manual_seed(seed)) - 0.2).clamp(0, 1), chance


def distances(norm, first, second):
    return (first.double() - second.double()).flatten(1).norm(p=math.inf if norm == "linf" else 2, dim=1)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_samples_and_projections_lie_in_the_ball_and_a_second_projection_changes_nothing(norm):
    for seed in range(200):
        centres, chance = draw_images(seed)
        eps = 10 ** chance.uniform(-4, 0 if norm == "linf" else 1.5)
        threat = ball(norm, eps)
        far = centres + 10 ** chance.uniform(-5, 3) * torch.randn(
            centres.shape, generator=torch.Generator().manual_seed(seed)
        )
        projected, sampled = (
            threat.project(centres, far.clone()),
            threat.sample(centres, image_streams(centres, seed, "")),
        )
        for points in (projected, sampled):
            assert 0 <= points.min() <= points.max() <= 1, seed
            assert distances(norm, points, centres).max() <= eps * (1 + 1e-4) + 2e-6, seed
        assert torch.allclose(threat.project(centres, projected.clone()), projected, atol=1e-6), seed
        assert torch.allclose(threat.project(centres, sampled.clone()), sampled, atol=1e-6), seed
        if norm == "linf":
            assert (distances("l2", far, projected) <= distances("l2", far, sampled) + 1e-5).all(), seed


@pytest.mark.parametrize("seed", SEEDS)
def test_any_attack_on_any_shape_keeps_its_budget_and_comes_back_whole_from_a_file(seed, tmp_path):
    images, chance = draw_images(seed)
    norm, eps = chance.choice(["linf", "l2"]), 10 ** chance.uniform(-3, 0)
    names = ["".join(chance.choices("=\"',<&{$ é猫\n\\", k=4)) + str(each) for each in range(chance.randint(2, 5))]
    model = ex.load_model(linear(len(names), images.shape[1:], seed), classes=names, mean=chance.random())
    result = ex.attack(model, images, chance.choice(["pgd", "apgd", "fmn", "square"]), norm=norm, eps=eps, steps=4)
    assert distances(norm, result.images, images).max() <= eps * (1 + 1e-4) + 2e-6
    reopened = ex.load_result(result.save(tmp_path / "result"))
    assert torch.equal(reopened.images, result.images)
    assert reopened.to_frame().equals(result.to_frame())
    again = ex.load_model(linear(len(names), images.shape[1:], seed + 1), weights=model.save(tmp_path / "model"))
    assert (again.weights_hash(), again.classes) == (model.weights_hash(), names)


@pytest.mark.parametrize("seed", SEEDS)
def test_pixels_and_labels_come_back_exactly_from_pictures_a_zip_and_arrays(seed, tmp_path):
    images, chance = draw_images(seed)
    levels, labels = (255 * images).byte().permute(0, 2, 3, 1).numpy(), [chance.randrange(30) for _ in images]
    (folder := tmp_path / "set").mkdir()
    names = [f"{row}.{chance.choice(['png', 'BMP', 'tiff'])}" for row in range(len(images))]
    for name, picture in zip(names, levels, strict=True):
        Image.fromarray(picture.squeeze()).save(folder / name)
    rows = [f"{name},{label}" for name, label in zip(names, labels, strict=True)]
    (folder / "labels.csv").write_text("\n".join(["file,label", *chance.sample(rows, len(rows))]))
    np.savez(tmp_path / "set.npz", images=levels, labels=labels)
    for source in (folder, shutil.make_archive(folder, "zip", folder), tmp_path / "set.npz"):
        loaded = ex.load_images(source)
        assert torch.equal(loaded.images, (255 * images).byte() / 255)
        assert loaded.labels.tolist() == labels
