import struct

import numpy as np
import pillow_heif
import pytest
import torch
from PIL import Image, ImageCms
from torchvision import transforms

import explorer as ex
from tests.known import BYTES, BYTES_AS_PIXELS, linear

RAMP = np.arange(4096).reshape(64, 64)


def test_heic_avif_and_jfif_are_read(tmp_path):
    picture = Image.new("RGB", (16, 16), (200, 100, 50))
    pillow_heif.from_pillow(picture).save(tmp_path / "a.HEIC", quality=95)
    picture.save(tmp_path / "b.avif", quality=95)
    picture.save(tmp_path / "c.jfif", quality=95)
    images = ex.load_images(tmp_path)
    assert (len(images), images.warnings) == (3, [])
    assert torch.allclose(255 * images.images.mean((2, 3)), torch.tensor([200.0, 100, 50]), atol=3)


def test_each_page_of_a_tiff_is_an_image_with_the_files_label(tmp_path):
    first, *rest = map(Image.fromarray, BYTES)
    first.save(tmp_path / "scan.tif", save_all=True, append_images=rest)
    (tmp_path / "labels.csv").write_text("file,label\nscan.tif,4\n")
    for images in (ex.load_images(tmp_path), ex.load_images([tmp_path / "scan.tif"], labels=[4])):
        assert torch.equal(images.images, BYTES_AS_PIXELS)
        assert (images.names[1], images.labels.tolist()) == ("scan.tif#2", [4] * 5)
    assert len(ex.load_images(tmp_path / "scan.tif", limit=2)) == 2


def test_the_other_frames_of_an_animation_are_mentioned(tmp_path):
    first, *rest = map(Image.fromarray, BYTES)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest)
    assert "first frame" in ex.load_images(tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("name", "values", "white"),
    [
        ("a.png", (16 * RAMP).astype(np.uint16), 2**16 - 1),
        ("a.pgm", (16 * RAMP).astype(np.uint16), 2**16 - 1),
        ("a.tif", (16 * RAMP).astype(">u2"), 2**16 - 1),
        ("a.tif", (16 * RAMP).astype(np.int32), 2**16 - 1),
        ("a.tif", (2**19 * RAMP).astype(np.int32), 2**31 - 1),
        ("a.tif", (RAMP / 4095).astype(np.float32), 1),
    ],
)
def test_deep_grey_files_keep_their_depth(tmp_path, name, values, white):
    Image.fromarray(values).save(tmp_path / name)
    images = ex.load_images(tmp_path)
    assert torch.allclose(images.images[0, 0], torch.tensor(values / white).float(), atol=1e-7)
    assert images.warnings == []
    assert len(ex.load_images(tmp_path, model="mnist-standard").images.unique()) == 28 * 28


@pytest.mark.parametrize(("bits", "data"), [(12, b"\x80\x0f\xff"), (32, struct.pack("<2I", 2**31, 2**32 - 1))])
def test_a_tiff_that_states_its_depth_reaches_white(tmp_path, bits, data):
    tags = {256: 2, 257: 1, 258: bits, 262: 1, 273: 8 + 2 + 6 * 12 + 4, 279: len(data)}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    (tmp_path / "a.tif").write_bytes(b"II*\0" + struct.pack("<IH", 8, 6) + directory + bytes(4) + data)
    assert ex.load_images(tmp_path).images.flatten().tolist() == pytest.approx([0.5, 1], abs=1e-3)


@pytest.mark.parametrize("values", [(RAMP - 1000).astype(np.int32), RAMP.astype(np.float32)])
def test_a_file_without_a_known_black_and_white_is_named(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "ct.tif")
    with pytest.raises(ex.InputError, match=r"ct\.tif: its values run from"):
        ex.load_images(tmp_path)


def test_what_comes_out_all_but_black_is_pointed_out(tmp_path):
    Image.fromarray(RAMP.astype(np.uint16)).save(tmp_path / "scan.png")
    Image.fromarray((RAMP % 2).astype(np.uint8)).save(tmp_path / "mask.png")
    for source in (tmp_path / "scan.png", tmp_path / "mask.png", RAMP.astype(np.uint16)):
        assert "All but black: 1 of" in ex.load_images(source).warnings[0]
    assert ex.load_images(torch.zeros(2, 3, 8, 8)).warnings == []


def test_whole_numbers_of_0_and_1_are_black_and_white():
    masks = BYTES // 128
    for source in (masks, list(masks), torch.from_numpy(masks).long()):
        images = ex.load_images(source)
        assert torch.equal(images.images, BYTES_AS_PIXELS.round())
        assert "black and white" in images.warnings[0]
    assert ex.load_images([masks[0], BYTES[0]]).images[0].max() == 1 / 255


@pytest.mark.parametrize("shape", [(50, 37), (33, 91), (24, 24), (28, 28), (10, 13)])
@pytest.mark.parametrize("size", [24, (20, 24)])
def test_resize_equals_torchvisions(tmp_path, shape, size):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8))
    picture.save(tmp_path / "a.png")
    steps = transforms.Compose([transforms.Resize(28), transforms.CenterCrop(size), transforms.ToTensor()])
    saved = ex.load_model("cifar10-standard", size=size, resize=28).save(tmp_path / "model")
    images = ex.load_images(tmp_path / "a.png", model=saved)
    assert torch.equal(images.images[0], steps(picture))
    assert torch.equal(ex.load_images(images, model=saved).images, images.images)


@pytest.mark.parametrize("size", [None, 32])
def test_resize_needs_a_crop_that_fits(size):
    with pytest.raises(ex.InputError, match="size=, of at most 28"):
        ex.load_model(linear(), size=size, resize=28)


def test_an_icc_profile_is_ignored(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    Image.fromarray(BYTES[0]).save(tmp_path / "a.png", icc_profile=profile)
    assert torch.equal(ex.load_images(tmp_path).images, BYTES_AS_PIXELS[:1])
