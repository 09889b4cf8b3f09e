import io
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader

import explorer as ex
from tests.known import BYTES, BYTES_AS_PIXELS, pixels, write_pictures

LABELS = [4, 0, 3, 1, 2]


def taking(channels):
    return nn.Sequential(nn.Conv2d(channels, 2, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@pytest.mark.parametrize("bands", [2, 4, 6, 13, 20])
def test_the_model_settles_where_the_bands_are(bands):
    images = pixels(3, (bands, 16, 16))
    last = images.permute(0, 2, 3, 1).numpy()
    for source in (images, last, list(last)):
        assert torch.equal(ex.load_images(source, model=taking(bands)).images, images)
    assert torch.equal(ex.attack(taking(bands), last, eps=0).clean, images)
    for source in (images[0], last[0]):
        assert torch.equal(ex.load_images(source, model=taking(bands)).images, images[:1])


@pytest.mark.parametrize("count", [1, 2, 3, 4, 28])
def test_a_few_grey_images_are_not_blended_into_one(count):
    digits = pixels(count, (1, 28, 28))
    for model in ("mnist-standard", taking(1)):
        assert torch.equal(ex.load_images(digits[:, 0].numpy(), model=model).images, digits)
        assert torch.equal(ex.attack(model, digits[:, 0], "fgsm", eps=0).clean, digits)


@pytest.mark.parametrize(
    ("shape", "model", "layout", "read"),
    [
        ((2, 16, 16, 6), None, "NHWC", (2, 6, 16, 16)),
        ((16, 16, 6), None, "HWC", (1, 6, 16, 16)),
        ((2, 3, 16, 3), None, "NHWC", (2, 3, 3, 16)),
        ((3, 64, 64), "mnist-standard", "NHW", (3, 1, 28, 28)),
        ((4, 32, 32), "cifar10-standard", "CHW", (1, 3, 32, 32)),
    ],
)
def test_an_unclear_channel_axis_is_asked_about(shape, model, layout, read):
    with pytest.raises(ex.InputError, match=f"layout='{layout}'"):
        ex.load_images(np.ones(shape), model=model)
    assert ex.load_images(np.ones(shape), model=model, layout=layout).images.shape == read


def test_a_fourth_channel_that_is_taken_for_opacity_is_mentioned():
    assert "opacity" in ex.load_images(pixels(2, (4, 8, 8)), model=taking(3)).warnings[0]


def sources(tmp_path, image_key, label_key):
    np.savez(tmp_path / "a.npz", **{image_key: BYTES, label_key: LABELS})
    items = [{image_key: image, label_key: label} for image, label in zip(BYTES_AS_PIXELS, LABELS, strict=True)]
    return tmp_path / "a.npz", {image_key: BYTES, label_key: LABELS}, items, DataLoader(items, 2)


@pytest.mark.parametrize(
    "keys",
    [
        ("X", "Y"),
        ("images", "label"),
        ("x", "labels"),
        ("data", "targets"),
        ("pixel_values", "target"),
        ("img", "fine_label"),
    ],
)
def test_the_usual_keys_are_found(tmp_path, keys):
    for source in sources(tmp_path, *keys):
        images = ex.load_images(source)
        assert torch.equal(images.images, BYTES_AS_PIXELS)
        assert images.labels.tolist() == LABELS


@pytest.mark.parametrize("image_key", ["image", "scan"])
def test_other_keys_are_listed_and_can_be_named(tmp_path, image_key):
    for source in sources(tmp_path, image_key, "grade"):
        with pytest.raises(ex.InputError, match=f"{image_key}, grade.*label_key="):
            ex.load_images(source)
        assert ex.load_images(source, image_key=image_key, label_key="grade").labels.tolist() == LABELS
        assert ex.load_images(source, image_key=image_key, label_key="none").labels is None
        assert ex.load_images(source, image_key=image_key, labels=[1] * 5, limit=2).labels.tolist() == [1, 1]


def test_the_other_columns_of_parquet_and_of_items_are_metadata(tmp_path):
    Image.fromarray(BYTES[0]).save(picture := io.BytesIO(), "PNG")
    table = pa.table({"image": [{"bytes": picture.getvalue()}] * 2, "breed": [3, 1], "site": ["x", "y"]})
    pq.write_table(table, tmp_path / "set.parquet")
    for source in (tmp_path / "set.parquet", [row | {"image": BYTES[0]} for row in table.to_pylist()]):
        with pytest.raises(ex.InputError, match="image, breed, site"):
            ex.load_images(source)
        images = ex.load_images(source, label_key="breed")
        assert (images.labels.tolist(), images.metadata.to_dict("list")) == ([3, 1], {"site": ["x", "y"]})


def test_labels_without_the_word_of_their_split_are_found():
    assert ex.load_images({"x_test": BYTES, "labels": LABELS}).labels.tolist() == LABELS


def test_npy_files(tmp_path):
    np.save(tmp_path / "x.npy", BYTES)
    np.save(tmp_path / "y.npy", LABELS)
    images = ex.load_images(tmp_path / "x.npy", labels=str(tmp_path / "y.npy"), limit=3)
    assert torch.equal(images.images, BYTES_AS_PIXELS[:3])
    assert images.labels.tolist() == LABELS[:3]
    np.save(tmp_path / "x.npy", np.array([{}]))
    with pytest.raises(ex.InputError, match="plain arrays"):
        ex.load_images(tmp_path / "x.npy")


def test_files_that_are_not_read_get_their_real_name_and_the_remedy(tmp_path):
    folder = write_pictures(tmp_path / "pictures", "a.png")
    (batches := tmp_path / "batches").mkdir()
    (batches / "test_batch").write_bytes(pickle.dumps({b"batch_label": b"testing", b"data": BYTES}, 2))
    for source, message in [
        (shutil.make_archive(folder, "gztar", folder), r"\.tar\.gz.*Unpack"),
        (shutil.make_archive(folder, "tar", folder), "a tar.*Unpack"),
        (batches / "test_batch", "CIFAR's own pickles.*cifar10"),
        (batches, "CIFAR's own pickles.*cifar10"),
    ]:
        with pytest.raises(ex.InputError, match=message):
            ex.load_images(source)
