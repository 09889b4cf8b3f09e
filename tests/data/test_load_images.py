import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder

import explorer as ex
from tests.known import BYTES, SHARED_DATA, linear, needs_shared_data, pixels, write_pictures
from tests.known import BYTES_AS_PIXELS as FLOATS


def test_bundled_sets():
    cifar, test, train = (
        ex.load_images("cifar10-sample"),
        ex.load_images("mnist-sample"),
        ex.load_images("mnist-sample", split="train"),
    )
    assert [cifar.classes[each] for each in cifar.labels[:4]] == ["cat", "ship", "ship", "airplane"]
    assert (cifar.images.shape, test.images.shape, len(train)) == ((20, 3, 32, 32), (1000, 1, 28, 28), 4000)
    assert not {each.tobytes() for each in test.images.numpy()} & {each.tobytes() for each in train.images.numpy()}
    assert ex.load_images("photos").images.shape == (4, 3, 224, 224)
    assert ex.load_images("photos", model="cifar10-standard").images.shape == (4, 3, 32, 32)


@pytest.mark.parametrize(
    "source",
    [
        BYTES,
        torch.from_numpy(BYTES),
        BYTES.astype(np.int64),
        FLOATS.double().numpy(),
        FLOATS * (1 + 1e-7),
        list(FLOATS),
        [Image.fromarray(each) for each in BYTES],
        TensorDataset(FLOATS),
        DataLoader(TensorDataset(FLOATS, torch.arange(5)), batch_size=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_every_form_gives_the_same_pixels(source):
    images = ex.load_images(source).images
    assert torch.allclose(images, FLOATS, atol=1e-6)
    assert images.max() <= 1


def test_slicing_keeps_labels_and_names_aligned():
    images = ex.load_images(FLOATS, labels=[4, 3, 2, 1, 0])
    for chosen in (images[1:3], images[[1, 2]], images[(images.labels == 3) | (images.labels == 2)]):
        assert (chosen.labels.tolist(), chosen.names) == ([3, 2], ["1", "2"])
        assert torch.equal(chosen.images, FLOATS[1:3])
    assert len(images[-1]) == len(ex.load_images(BYTES[0])) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FLOATS * 4 - 2, "mean= and std="),
        (FLOATS * 255, "Divide them by 255"),
        (FLOATS * torch.nan, "NaN"),
        (FLOATS[:0], "no images"),
        (torch.zeros(5), "shape"),
        ("cifar-sample", "cifar10-sample"),
        (42, "from an int"),
    ],
    ids=range(7),
)
def test_bad_images_name_their_cause(source, message):
    with pytest.raises(ex.InputError, match=message):
        ex.load_images(source)


def test_pictures_load_as_a_viewer_shows_them(tmp_path):
    def loaded(picture, name="a.png", **options):
        picture.save(tmp_path / name, **options)
        return ex.load_images(tmp_path / name).images[0]

    exif = Image.Exif()
    exif[0x0112] = 6
    assert torch.equal(loaded(Image.fromarray(np.rot90(BYTES[0])), exif=exif), FLOATS[0])
    assert torch.equal(loaded(Image.fromarray(BYTES[0]).convert("CMYK"), "a.TIFF"), FLOATS[0])
    assert torch.equal(loaded(Image.fromarray(BYTES[0, ..., 0].astype(np.uint16) * 257)), FLOATS[0, :1])
    assert loaded(Image.new("RGBA", (8, 8), (0, 0, 0, 0))).eq(1).all()
    assert loaded(Image.new("RGB", (8, 8), "red").convert("P")).mean((1, 2)).tolist() == [1, 0, 0]


def test_class_folders_map_to_the_models_indices_and_damage_is_named(tmp_path):
    write_pictures(tmp_path, "Truck/a.PNG", "cat/кот.png", "__MACOSX/cat/._b.png", "cat/.hidden.png")
    (tmp_path / "cat" / "broken.jpg").write_text("not a picture")
    (tmp_path / "Thumbs.db").write_text("clutter")
    images = ex.load_images(tmp_path, model="cifar10-standard")
    assert dict(zip(images.names, images.labels.tolist(), strict=True)) == {
        "Truck/a.PNG": 9,
        "cat/кот.png": 3,
    }
    assert len(images.warnings) == 1
    assert "cat/broken.jpg" in images.warnings[0]


def test_class_folders_are_never_matched_by_sort_order(tmp_path):
    numbered = write_pictures(tmp_path / "numbered", "10/a.png", "2/a.png")
    assert ex.load_images(numbered).labels.tolist() == [10, 2]
    named = write_pictures(tmp_path / "named", "cat/a.png", "dog/a.png")
    for source in (named, ImageFolder(named), Subset(ImageFolder(named), [0, 1]), ex.load_images(named)):
        assert ex.attack(ex.load_model(linear(), classes=["dog", "cat"]), source, eps=0).labels.tolist() == [
            1,
            0,
        ]
        with pytest.raises(ex.InputError, match="classes="):
            ex.attack(linear(), source)


def test_a_damaged_file_takes_its_label_with_it(tmp_path):
    write_pictures(tmp_path, "a.png", "c.png")
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    assert ex.load_images(sorted(tmp_path.iterdir()), labels=[5, 6, 7]).labels.tolist() == [5, 7]


def test_labels_of_another_data_set_are_set_aside():
    images = ex.load_images("mnist-sample", model="cifar10-standard", limit=3)
    assert (images.labels, images.images.shape) == (None, (3, 3, 32, 32))
    assert "set aside" in images.warnings[0]


def test_npz_files(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=BYTES[:3], y_train=[[1], [0], [1]], x_test=BYTES[3:], y_test=np.eye(2))
    assert ex.load_images(tmp_path / "a.npz").labels.tolist() == [0, 1]
    assert torch.equal(ex.load_images(tmp_path / "a.npz", split="train").images, FLOATS[:3])


@pytest.mark.parametrize("name", ["a.npz", "a.parquet", "a.png"])
@pytest.mark.parametrize("content", [b"", b"<html>"])
def test_files_that_are_not_what_they_say_are_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ex.InputError, match=name):
        ex.load_images(tmp_path / name)


def test_a_result_stands_for_its_images():
    first = ex.attack(linear(), pixels(), eps=0.2)
    second = ex.attack(linear(), first, eps=0.01)
    assert torch.equal(second.clean, first.images)
    assert torch.equal(second.labels, first.labels)
    assert second.rate_name == "agreement"


@needs_shared_data
def test_real_parquet_starts_with_the_bundled_images():
    real, bundled = ex.load_images(SHARED_DATA / "cifar10", limit=20), ex.load_images("cifar10-sample")
    assert torch.equal(real.images, bundled.images)
    assert (real.labels.tolist(), real.classes) == (bundled.labels.tolist(), bundled.classes)


def test_a_table_above_split_folders_misses_only_what_is_missing(tmp_path):
    write_pictures(tmp_path, "train/1.png", "test/1.png")
    (tmp_path / "labels.csv").write_text("file,label\ntrain/1.png,a\ntest/1.png,b\ntest/2.png,b\n")
    missing = [each for each in ex.load_images(tmp_path).warnings if each.startswith("Not found")]
    assert missing == ["Not found, though they are in labels.csv: 1 pictures, such as test/2.png."]


def test_a_line_of_group_titles_is_not_taken_for_the_header(tmp_path):
    write_pictures(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text("Details,,Values\nfile,label,age\na.png,cat,31\nb.png,dog,42\n")
    with pytest.raises(ex.InputError, match="names in its second line"):
        ex.load_images(tmp_path)
