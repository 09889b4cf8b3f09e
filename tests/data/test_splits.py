import shutil

import numpy as np
import pytest
from torchvision.datasets import ImageFolder

import explorer as ex
from explorer.core.assets import ASSETS
from explorer.data.load import load_for_fitting
from tests.known import BYTES, linear, write_pictures


def with_splits(root, train, held_out):
    write_pictures(root / train, "0/a.png", "0/b.png", "1/c.png")
    write_pictures(root / held_out, "0/d.png", "1/e.png")
    return root


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        *(("train", each) for each in ("valid", "dev", "eval", "val", "holdout")),
        ("Train", "Test"),
        ("trainval", "test"),
        ("TRAINING", "Validation"),
        ("training_set", "test_set"),
        ("trainset", "TestSet"),
        ("train2017", "val2017"),
        ("seg_train", "seg_test"),
    ],
)
def test_the_held_out_split_is_read_and_named(tmp_path, train, held_out):
    with_splits(tmp_path / "pets", train, held_out)
    for source in (tmp_path / "pets", tmp_path, shutil.make_archive(tmp_path / ".all", "zip", tmp_path, "pets")):
        images = ex.load_images(source)
        assert (images.names, images.labels.tolist(), images.warnings) == (["0/d.png", "1/e.png"], [0, 1], [])
        assert f"split {held_out}" in repr(images)
        assert len(load_for_fitting(source)) == len(ex.load_images(source, split="train")) == 3


def test_a_split_is_found_by_any_of_its_forms_and_an_absent_one_is_refused(tmp_path):
    write_pictures(with_splits(tmp_path, "train", "Valid"), "test/0/f.png", "unseen/0/g.png")
    assert [ex.load_images(tmp_path, split=each).split for each in (None, "val", "unseen")] == [
        "test",
        "Valid",
        "unseen",
    ]
    assert "unseen/0/g.png" in ex.load_images(tmp_path).warnings[0]
    with pytest.raises(ex.InputError, match=r"no split 'dev'.*Valid"):
        ex.load_images(tmp_path, split="dev")


def test_an_empty_split_does_not_count(tmp_path):
    (with_splits(tmp_path, "train", "val") / "test").mkdir()
    assert ex.load_images(tmp_path).split == "val"


def test_splits_inside_class_folders(tmp_path):
    write_pictures(tmp_path, "0/train/a.png", "0/test/b.png", "1/train/c.png", "1/test/d.png")
    images = ex.load_images(tmp_path)
    assert (images.names, images.split, images.warnings) == (["0/test/b.png", "1/test/d.png"], "test", [])


def test_splits_of_parquet_and_npz(tmp_path):
    shutil.copy(ASSETS / "images/mnist-sample/train.parquet", tmp_path / "train-00000-of-00001.parquet")
    shutil.copy(ASSETS / "images/cifar10-sample/test.parquet", tmp_path / "Valid-00000-of-00001.parquet")
    assert (len(ex.load_images(tmp_path)), ex.load_images(tmp_path).split) == (20, "Valid")
    (tmp_path / "Valid-00000-of-00001.parquet").rename(tmp_path / "unseen.parquet")
    with pytest.raises(ex.InputError, match=r"train, unseen.*split="):
        ex.load_images(tmp_path)
    for keys in (
        ["X_train", "y_train", "X_valid", "y_valid"],
        ["train_images", "train_labels", "val_images", "val_labels"],
        ["trainX", "trainY", "testX", "testY"],
    ):
        np.savez(tmp_path / "a.npz", **dict(zip(keys, [BYTES[:3], [0, 0, 0], BYTES[3:], [4, 2]], strict=True)))
        assert ex.load_images(tmp_path / "a.npz").labels.tolist() == [4, 2]
        assert load_for_fitting(tmp_path / "a.npz").labels.tolist() == [0, 0, 0]


@pytest.mark.parametrize("stray", ["test/x.png", "Val/cat/x.png", "train/cat/x.png"])
def test_a_stray_split_among_class_folders_is_asked_about(tmp_path, stray):
    write_pictures(tmp_path, "cat/a.png", "dog/b.png", stray)
    for load in (ex.load_images, load_for_fitting):
        with pytest.raises(ex.InputError, match=r"beside cat, dog\. Which is meant"):
            load(tmp_path)
    assert len(ex.load_images(tmp_path, split=stray.partition("/")[0])) == 1
    assert len(ex.load_images(tmp_path, split="none")) == 3


def test_a_stray_split_beside_a_class_called_train_is_asked_about(tmp_path):
    with pytest.raises(ex.InputError, match="Which is meant"):
        ex.load_images(write_pictures(tmp_path, "car/a.png", "train/b.png", "test/c.png"))


@pytest.mark.parametrize("classes", [["bus", "car", "train"], ["bullet train", "test tube"], ["invalid", "valid"]])
def test_classes_that_sound_like_splits_stay_classes(tmp_path, classes):
    write_pictures(tmp_path / "all" / "test", *(f"{each}/a.png" for each in classes))
    model = ex.load_model(linear(len(classes)), classes=classes)
    assert load_for_fitting(tmp_path / "all" / "test", model).labels.tolist() == list(range(len(classes)))
    assert ex.load_images(tmp_path / "all").classes == classes


def test_a_table_named_after_a_split_labels_that_split(tmp_path):
    write_pictures(tmp_path, "train/0.png", "test/0.png")
    (tmp_path / "trainLabels.csv").write_text("id,label\n0,7\n")
    assert ex.load_images(tmp_path / "trainLabels.csv").split == "train"


def test_a_limit_is_spread_over_class_folders_and_arrays_keep_their_order(tmp_path):
    for label in range(10):
        write_pictures(tmp_path / str(label), *(f"{each}.png" for each in range(1 if label == 4 else 5)))
    for source in (tmp_path, ImageFolder(tmp_path)):
        images = ex.load_images(source, limit=25)
        assert sorted(images.labels.bincount().tolist()) == [1, 2, 2, 2, 3, 3, 3, 3, 3, 3]
        assert "25 of 46" in repr(images)
    assert ex.load_images(tmp_path, limit=2).labels.tolist() == [0, 5]
    assert ex.load_images(tmp_path, labels=range(46), limit=3).names == ["0/0.png", "0/1.png", "0/2.png"]
    assert ex.load_images(BYTES, labels=[0, 0, 0, 1, 1], limit=2).labels.tolist() == [0, 0]


def test_summaries_name_the_source_split_and_count(tmp_path):
    pets = with_splits(tmp_path / "pets", "train", "valid")
    write_pictures(pets, "train/1/f.png", "train/1/g.png")
    attacked = ex.attack(linear(), pets, eps=0.1)
    for result in (
        ex.load_result(attacked.save(tmp_path / "saved")),
        ex.evaluate(linear(), pets, eps=0.1),
        ex.certify(linear(), attacked, n=100),
        ex.predict(linear(), pets, n=100),
        ex.attributions(linear(), pets),
        ex.compare_defences({"one": linear()}, pets, eps=0.1, attacks={"FGSM": "fgsm"}),
    ):
        assert "Images: 2 from pets, split valid" in result.summary()
    assert "Images: 5 from pets, split train" in ex.train(pets, method="standard", epochs=1, width=4).summary()
    assert "Images: 5 from memory" in ex.attack(linear(), BYTES, eps=0).summary()
