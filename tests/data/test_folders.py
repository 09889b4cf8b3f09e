import shutil

import pytest
from torchvision.datasets import ImageFolder

import explorer as ex
from tests.known import linear, write_pictures

SORTED_DIGITS = sorted(str(each) for each in range(12))


@pytest.mark.parametrize(
    ("classes", "folders", "labels"),
    [
        (SORTED_DIGITS, ["10", "2"], [2, 4]),
        (["1", "2", "3"], ["1", "3"], [0, 2]),
        (["20", "7"], ["007", "020"], [1, 0]),
        (["cat", "dog", "owl"], ["0", "2"], [0, 2]),
    ],
)
def test_digits_are_the_models_names_before_they_are_indices(tmp_path, classes, folders, labels):
    write_pictures(tmp_path, *(f"{each}/a.png" for each in folders))
    model = ex.load_model(linear(len(classes)), classes=classes)
    for source in (tmp_path, ImageFolder(tmp_path), ex.load_images(tmp_path), ex.load_images(tmp_path, model=model)):
        result = ex.attack(model, source, eps=0)
        assert result.labels.tolist() == ex.attack(model, result, eps=0).labels.tolist() == labels


def test_digits_of_which_only_some_are_names_are_refused(tmp_path):
    write_pictures(tmp_path, "0/a.png", "1/a.png")
    with pytest.raises(ex.InputError, match="none named '0'"):
        ex.load_images(tmp_path, model=ex.load_model(linear(), classes=["1", "2"]))


def test_linked_folders_are_followed_and_loops_are_not(tmp_path):
    write_pictures(tmp_path, "set/0/a.png", "elsewhere/b.png")
    (tmp_path / "set" / "1").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "set")
    (tmp_path / "set" / "0" / "gone.png").symlink_to(tmp_path / "nowhere")
    images = ex.load_images(tmp_path / "set")
    assert (images.names, images.labels.tolist()) == (["0/a.png", "1/b.png"], [0, 1])
    assert "0/gone.png" in images.warnings[0]


def test_whatever_is_passed_over_is_counted(tmp_path):
    write_pictures(tmp_path, "a.png", "b.dcm", "c.dcm", "d", ".DS_Store")
    assert ex.load_images(tmp_path).warnings == ["Passed over: 3 of the files, such as b.dcm, d."]


def test_labels_by_position_stay_with_their_files_past_a_damaged_one(tmp_path):
    (write_pictures(tmp_path, "a.png", "c.png") / "b.png").write_text("damaged")
    images = ex.load_images(tmp_path, labels=[5, 6, 7], metadata={"site": ["x", "y", "z"]})
    assert (images.labels.tolist(), images.metadata.site.tolist()) == ([5, 7], ["x", "z"])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["pets/cat/a.png", "pets/dog/b.png"], [3, 5]),
        (["pets/dog/b.png"], [5]),
        (["dog/a.png", "dog/b.png"], [5, 5]),
        (["7/a.png"], [7]),
        (["dog/day 1/a.png", "dog/day 2/b.png"], [5, 5]),
        (["holiday/a.png"], None),
    ],
)
@pytest.mark.parametrize("readme", [True, False])
def test_a_zip_of_one_folder(tmp_path, names, labels, readme):
    write_pictures(tmp_path / "all", *names, *["README.md"] * readme)
    images = ex.load_images(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "all"), model="cifar10-standard")
    assert (len(images), None if images.labels is None else images.labels.tolist()) == (len(names), labels)


def test_a_zip_of_one_class_keeps_its_label_for_a_model_that_comes_later(tmp_path):
    archive = shutil.make_archive(tmp_path / "set", "zip", write_pictures(tmp_path / "all", "dog/a.png"))
    result = ex.attack(ex.load_model(linear(), classes=["cat", "dog"]), ex.load_images(archive), eps=0)
    assert (result.labelled, result.labels.tolist()) == (True, [1])
