"""Adversarial images on their way out, and on their way in."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import explorer as ex
from explorer.threats.norms import ball
from tests.known import boundary_distance, linear, pixels


def on_grid(images):
    return (images * 255).round() / 255


@pytest.mark.parametrize("clean", [pixels(20), on_grid(pixels(20))], ids=["floats", "8-bit"])
@pytest.mark.parametrize(
    ("method", "norm", "eps"),
    [("pgd", "linf", 5.6 / 255), ("pgd", "l2", 0.3), ("fmn", "linf", None), ("fmn", "l2", None)],
)
def test_exported_pictures_fool_the_model_within_budget(clean, method, norm, eps, tmp_path):
    result = ex.attack(linear(3), clean, method, eps=eps, norm=norm)
    checked = ex.export(linear(3), result, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "table.csv")
    rows = table.index[table.png_success].tolist()
    assert len(table) == 20
    assert len(rows) == len(list((tmp_path / "out" / "png").iterdir())) == checked.success.sum()
    assert len(rows) >= 0.85 * result.success.sum() > 10
    read = np.stack([np.array(Image.open(tmp_path / "out" / name)) for name in table.png[rows]])
    read = torch.from_numpy(read).permute(0, 3, 1, 2) / 255
    assert (linear(3)(read).argmax(1) != result.labels[rows]).all()
    assert ball(norm, eps or torch.inf).contains(clean[rows], read).all()
    assert torch.equal(ex.load_images(tmp_path / "out" / "arrays.npz").images, result.images)


def test_a_budget_below_one_level_leaves_no_picture_and_says_so(tmp_path):
    result = ex.attack(linear(3), on_grid(pixels(40)), eps=0.9 / 255)
    checked = ex.export(linear(3), result, tmp_path)
    assert result.success.any()
    assert not checked.success.any()
    assert "no 8-bit image" in checked.warnings[0]
    assert list((tmp_path / "png").iterdir()) == []


def test_names_stay_text_and_nothing_is_overwritten(tmp_path):
    model = ex.load_model(linear(), classes=["=1+1", "@чай"])
    result = ex.attack(model, pixels(4), eps=0.1)
    result.names[0] = "../../-x.png"
    ex.export(model, result, tmp_path / "out")
    assert set(pd.read_csv(tmp_path / "out" / "table.csv").label) == {"'=1+1", "'@чай"}
    assert len(list(tmp_path.rglob("*.png"))) == len(list((tmp_path / "out" / "png").iterdir())) == 4
    with pytest.raises(ex.InputError, match="already holds"):
        ex.export(model, result, tmp_path / "out")
    with pytest.raises(ex.InputError, match="other weights"):
        ex.export(linear(seed=1), result, tmp_path / "other")
    assert [each.name for each in tmp_path.iterdir()] == ["out"]


def test_imported_images_over_budget_are_failures():
    made = torch.cat(
        [ex.attack(linear(), pixels(), eps=eps).images[rows] for eps, rows in [(0.05, slice(3)), (0.06, slice(3, 6))]]
    )
    result = ex.load_adversarial(linear(), pixels(), made.numpy(), eps=0.05)
    assert (boundary_distance(linear(), pixels(), "linf") < 0.05).all()
    assert result.success.tolist() == result.within_budget.tolist() == [True] * 3 + [False] * 3
    assert result.robust_accuracy == 0.5
    assert "3 of the images are over budget" in result.warnings[0]


def test_imported_files_pair_by_name_and_never_by_sort_order(tmp_path):
    clean = on_grid(pixels(12))
    made = ex.attack(linear(), clean, eps=12 / 255)
    for row, image in enumerate(made.images):
        Image.fromarray((image * 255).round().byte().permute(1, 2, 0).numpy()).save(tmp_path / f"{row}.png")
    assert torch.allclose(ex.load_adversarial(linear(), clean, tmp_path, eps=12 / 255).images, made.images, atol=1e-6)
    (tmp_path / "3.png").rename(tmp_path / "three.png")
    with pytest.raises(ex.InputError, match="pair up by name"):
        ex.load_adversarial(linear(), clean, tmp_path, eps=12 / 255)


@pytest.mark.parametrize(
    ("made", "message"),
    [(pixels(5), "5 adversarial images for 6"), (pixels(shape=(3, 9, 9)), "9x9")],
    ids=["count", "size"],
)
def test_imported_images_that_do_not_match_are_refused(made, message):
    with pytest.raises(ex.InputError, match=message):
        ex.load_adversarial(linear(), pixels(), made, eps=0.1)
