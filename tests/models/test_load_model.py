import pytest
import timm
import torch
from PIL import Image

import explorer as ex
from explorer.core.assets import ASSETS
from explorer.models.load import bundled_models
from tests.known import SHARED_DATA, linear, needs_shared_data, pixels, small_cnn


@pytest.mark.parametrize("name", ["cifar10-standard", "cifar10-robust", "cifar10-vit", "cifar10-smooth"])
def test_bundled_models_classify_and_carry_their_head_and_command(name):
    model, images = ex.load_model(name), ex.load_images("cifar10-sample")
    assert (model(images.images).argmax(1) == images.labels).sum() >= 11
    assert model.classes == images.classes
    assert model.head.blueprint["model_hash"] == model.weights_hash()
    assert model.card["command"].startswith("explorer train")
    assert name in bundled_models()


def test_assets_stay_small():
    assert sum(each.stat().st_size for each in ASSETS.rglob("*")) < 40e6


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "least"), [("cifar10-standard", 0.85), ("cifar10-robust", 0.65), ("cifar10-vit", 0.6)]
)
def test_bundled_accuracy(name, least):
    assert ex.attack(name, ex.load_images(SHARED_DATA / "cifar10", limit=1000), eps=0).clean_accuracy >= least


def test_a_users_class_reopens_from_its_weights(tmp_path):
    model = ex.load_model(small_cnn(), mean=0.5, std=0.2, classes=list("abcd"))
    path, blank = model.save(tmp_path / "model"), small_cnn()
    blank[-1].weight.data.zero_()
    reopened = ex.load_model(blank, weights=path)
    assert torch.allclose(reopened(pixels()), model(pixels()), atol=1e-5)
    assert reopened.classes == list("abcd")
    assert blank[-1].weight.eq(0).all()
    with pytest.raises(ex.InputError, match="weights=path"):
        ex.load_model(path)


def test_nested_and_prefixed_state_dicts_load(tmp_path):
    weights = {f"module._orig_mod.{key}": value for key, value in linear(seed=1).state_dict().items()}
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "a.pt")
    assert torch.equal(ex.load_model(linear(), weights=tmp_path / "a.pt")(pixels()), linear(seed=1)(pixels()))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: torch.save(linear(), path), "pickled model"),
        (lambda path: torch.save({"1.weight": torch.zeros(2, 192)}, path), "1.bias"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (lambda path: path.write_bytes(b""), "cut off"),
        (
            lambda path: path.write_bytes((ASSETS / "models/cifar10-vit.safetensors").read_bytes()[:9999]),
            "cut off",
        ),
    ],
    ids=["pickle", "missing key", "pointer", "empty", "cut off"],
)
def test_bad_checkpoints_are_refused(tmp_path, write, message):
    write(tmp_path / "a.pt")
    with pytest.raises(ex.InputError, match=message):
        ex.load_model(linear(), weights=tmp_path / "a.pt")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cifar10", "cifar10-robust"),
        ("timm/resnet18.a1_in1", "resnet18.a1_in1k"),
        ("timm/local-dir:/tmp", "no model named"),
    ],
)
def test_unknown_names_get_suggestions(name, message):
    with pytest.raises(ex.InputError, match=message):
        ex.load_model(name)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"])
def test_timm_models_get_their_own_preprocessing_and_names(name, tmp_path):
    network = timm.create_model(name).eval()
    torch.save(network.state_dict(), tmp_path / "a.pt")
    model = ex.load_model(f"timm/{name}", weights=tmp_path / "a.pt", device="cpu")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    photo = ASSETS / "images" / "photos" / "chelsea.png"
    expected = network(transform(Image.open(photo).convert("RGB"))[None])
    images = ex.load_images([photo], labels=["n02123045"], model=model)
    assert torch.allclose(model(images.images), expected, atol=1e-4)
    assert model.classes[images.labels[0]] == "tabby"
    assert torch.equal(ex.load_model(model.save(tmp_path / "b"), device="cpu")(images.images), model(images.images))
