import shutil

import pytest
import torch

import explorer as ex
from tests.known import linear, pixels


@pytest.fixture(scope="module", params=[None, ["=cat", "dog", "owl"]], ids=["numbers", "names"])
def exported(request, tmp_path_factory):
    model = ex.load_model(linear(3), classes=request.param, size=8, resize=10)
    clean = ex.load_images((255 * pixels(12)).round() / 255, labels=linear(3)(pixels(12)).argmax(1))
    folder = tmp_path_factory.mktemp("exports") / "out"
    checked = ex.export(model, ex.attack(model, clean, eps=2 / 255), folder)
    assert 0 < checked.success.sum() < 12
    sources = [
        (folder, None),
        (shutil.make_archive(folder, "zip", folder), None),
        (folder / "table.csv", None),
        (folder / "png", folder / "table.csv"),
        (sorted((folder / "png").iterdir()), folder / "table.csv"),
    ]
    return model, clean, checked, sources


def test_an_export_is_a_labelled_set(exported):
    model, _, checked, sources = exported
    for source, table in sources:
        images = ex.load_images(source, labels=table, model=model)
        assert torch.equal(images.images, checked.failures.images)
        assert torch.equal(images.labels, checked.failures.labels)
        assert len(images.warnings) == 1
        assert f"{12 - len(images)} rows" in images.warnings[0]
