"""Models by name, with their own weights or the user's."""

import sys

import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file

import explorer as ex
from explorer.core.assets import ASSETS
from tests.known import OWN_CLASS, jolted, linear, pixels

PHOTO = ASSETS / "images" / "photos" / "chelsea.png"


def test_torchvisions_published_weights_get_their_preprocessing_and_names(tmp_path, monkeypatch):
    weights = torchvision.models.SqueezeNet1_1_Weights.DEFAULT
    network = torchvision.models.squeezenet1_1().eval()
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: network.state_dict())
    model = ex.load_model("torchvision/squeezenet1_1", device="cpu")
    images = ex.load_images([PHOTO], labels=["tabby"], model=model)
    assert torch.allclose(model(images.images), network(weights.transforms()(Image.open(PHOTO))[None]), atol=1e-4)
    assert images.labels.tolist() == [281]
    assert torch.equal(ex.load_model(model.save(tmp_path / "a"), device="cpu")(images.images), model(images.images))


@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_fine_tuned_state_dict_opens_by_its_architectures_name(library, tmp_path):
    make = timm.create_model if library == "timm" else torchvision.models.get_model
    network = make("resnet18", num_classes=3).eval()
    save_file({f"module.{name}": each for name, each in network.state_dict().items()}, tmp_path / "a.safetensors")
    (tmp_path / "names.txt").write_bytes("\ufeffcat\r\ndog \r\n\r\nöwl\r\n".encode())
    options = {"mean": "0.5, 0.5, 0.5", "std": 0.25, "size": 8, "classes": tmp_path / "names.txt", "device": "cpu"}
    model = ex.load_model(f"{library}/resnet18", weights=tmp_path / "a.safetensors", **options)
    assert torch.allclose(model(pixels()), network((pixels() - 0.5) / 0.25), atol=1e-4)
    assert model.classes == ["cat", "dog", "öwl"]
    assert ex.load_images(PHOTO, model=model).images.shape == (1, 3, 8, 8)
    assert torch.equal(ex.load_model(model.save(tmp_path / "b"), device="cpu")(pixels()), model(pixels()))


def save_tiny(folder, kind):
    labels = {"id2label": {0: "cat, house cat", 1: "dog"}}
    if kind == "vit":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        config = transformers.ViTConfig(image_size=32, patch_size=8, **sizes, **labels)
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], **labels)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, image_std=[0.2, 0.3, 0.4])
    network = jolted(transformers.AutoModelForImageClassification.from_config(config))
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_hugging_face_classifier_sees_what_its_processor_would_show_it(kind, tmp_path, monkeypatch):
    network, processor = save_tiny(tmp_path, kind)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: {"owner/name": tmp_path}[name])
    expected = processor(Image.open(PHOTO), return_tensors="pt")["pixel_values"]
    for source in (tmp_path, "hf/owner/name"):
        model = ex.load_model(source, device="cpu")
        images = ex.load_images(PHOTO, model=model)
        mean, std = (torch.tensor(each).view(3, 1, 1) for each in (model.spec.mean, model.spec.std))
        assert (images.images - (expected * std + mean)).abs().max() < 2.5 / 255
        assert torch.allclose(model(images.images), network((images.images - mean) / std).logits, atol=1e-4)
        assert model.classes == ["cat", "dog"]
    reopened = ex.load_model("hf/owner/name", weights=model.save(tmp_path / "saved"), device="cpu")
    assert reopened.weights_hash() == model.weights_hash()
    assert ex.causal_effects(model, images).intervention == ("token removal" if kind == "vit" else "occlusion")


def test_a_hugging_face_backbone_is_not_given_a_random_classifier(tmp_path):
    network, _ = save_tiny(tmp_path, "vit")
    network.vit.save_pretrained(tmp_path)
    with pytest.raises(ex.InputError, match="no weights for classifier"):
        ex.load_model(tmp_path)


def test_a_hugging_face_folders_own_code_is_never_run(tmp_path):
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text('{"model_type": "new", "auto_map": {"AutoConfig": "theirs.Config"}}')
    with pytest.raises(ex.InputError, match="custom code"):
        ex.load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_users_class_opens_by_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "nets.py").write_text(OWN_CLASS)
    torch.save(linear(seed=3).state_dict(), tmp_path / "a.pt")
    model = ex.load_model(f"{tmp_path}/nets.py:Net", weights=tmp_path / "a.pt")
    assert torch.equal(model(pixels()), linear(seed=3)(pixels()))
    for name, message in [("nets.py:Nett", "defines no Nett"), ("net.py:Net", "no file")]:
        with pytest.raises(ex.InputError, match=message):
            ex.load_model(f"{tmp_path}/{name}")
    with pytest.raises(ex.InputError, match="no arguments"):
        ex.load_model("torch.nn:Linear")


def test_a_model_in_half_precision_is_attacked():
    expected = ex.attack(linear(), pixels(), eps=0.05)
    for dtype in (torch.float16, torch.bfloat16):
        assert torch.equal(ex.attack(linear().to(dtype), pixels(), eps=0.05).success, expected.success)
