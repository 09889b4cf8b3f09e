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


def test_an_export_is_judged_again_as_it_was_written(exported):
    model, clean, checked, sources = exported
    for source, table in [*sources, (sources[0][0] / "png", None)]:
        given = source if table is None else ex.load_images(source, labels=table)
        again = ex.load_adversarial(model, clean, given, eps=2 / 255)
        assert torch.equal(again.success, checked.success)
        assert torch.equal(again.failures.images, checked.failures.images)


def test_the_export_of_a_selection_pairs_by_its_table(exported, tmp_path):
    model, clean, checked, _ = exported
    ex.export(model, checked.failures.sorted_by("margin"), tmp_path)
    assert torch.equal(ex.load_adversarial(model, clean, tmp_path, eps=2 / 255).success, checked.success)
