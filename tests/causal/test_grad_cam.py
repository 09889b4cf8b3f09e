"""Grad-CAM against the same by hand, with the layer and its layout written out for each family."""

from functools import partial

import pytest
import timm
import torch
from timm.models.deit import VisionTransformerDistilled
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torch.nn import functional as F
from torchvision import models

import explorer as ex
from explorer.cli import main
from tests.causal.test_effects import hugging_face_vit, torchvision_vit
from tests.known import Wrapped, jolted, pixels, small_cnn, tiny_vit


def first(values):
    return values[0]


def last(values):
    return values[0].permute(2, 0, 1)


def tokens(rows, columns, start=0):
    return lambda values: values.flatten(0, 1)[start : start + rows * columns].T.reshape(-1, rows, columns)


def by_hand(network, layer, as_map, images):
    maps, outputs = [], []
    with network.get_submodule(layer).register_forward_hook(lambda *call: outputs.append(call[2])):
        for image in images:
            logits = network(image[None])
            output = outputs[-1][0] if isinstance(outputs[-1], tuple) else outputs[-1]
            (slope,) = torch.autograd.grad(getattr(logits, "logits", logits).max(), output)
            coarse = (as_map(slope).mean((1, 2), keepdim=True) * as_map(output)).sum(0).relu()
            maps.append(F.interpolate(coarse[None, None], images.shape[2:], mode="bilinear")[0, 0])
    return torch.stack(maps).detach()


def timm_swin(size, width=8, window=2):
    sizes = {"embed_dim": width, "depths": (1, 1), "num_heads": (1, 2), "window_size": window}
    return timm.create_model("swin_tiny_patch4_window7_224", img_size=size, num_classes=3, **sizes)


def timm_convnext():
    return timm.create_model("convnext_tiny", depths=(1, 1, 1, 1), dims=(4, 4, 8, 8), num_classes=3)


def wide_vit():
    return VisionTransformer((8, 12), 2, num_classes=3, embed_dim=8, depth=2, num_heads=2, reg_tokens=4)


def hugging_face(family, **sizes):
    import transformers

    config = getattr(transformers, f"{family}Config")(num_labels=3, **sizes)
    return getattr(transformers, f"{family}ForImageClassification")(config)


class ByHandVit(nn.Module):
    """No convolution, the batch second, and the class token at the end."""

    def __init__(self):
        super().__init__()
        self.embed, self.token, self.head = nn.Linear(12, 10), nn.Parameter(torch.randn(1, 1, 10)), nn.Linear(10, 3)
        self.blocks = nn.Sequential(*(nn.TransformerEncoderLayer(10, 2, 20) for _ in range(2)))

    def forward(self, images):
        patches = self.embed(F.unfold(images, 2, stride=2).permute(2, 0, 1))
        return self.head(self.blocks(torch.cat([patches, self.token.expand(1, len(images), -1)]))[-1])


HF_SWIN = partial(hugging_face, "Swin", image_size=32, embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=2)
HF_CONVNEXT = partial(hugging_face, "ConvNext", num_stages=2, hidden_sizes=[4, 8], depths=[1, 1])
TV_SWIN = partial(models.SwinTransformer, [4, 4], 8, [1, 1], [1, 2], [2, 2], num_classes=3)
DEFAULTS = {
    "timm Swin": (partial(timm_swin, (32, 48)), (32, 48), "norm", last),
    "timm Swin, as many channels as rows": (partial(timm_swin, 64, 4), (64, 64), "norm", last),
    "timm ConvNeXt": (timm_convnext, (64, 96), "stages", first),
    "torchvision Swin": (TV_SWIN, (32, 48), "permute", first),
    "transformers Swin": (HF_SWIN, (32, 48), "swin.layernorm", tokens(4, 6)),
    "transformers Swin, as many channels as tokens": (HF_SWIN, (32, 32), "swin.layernorm", tokens(4, 4)),
    "transformers ConvNeXt": (HF_CONVNEXT, (32, 48), "convnext.encoder.stages.1", first),
    "timm ViT": (tiny_vit, (8, 8), "blocks.1.norm1", tokens(4, 4, 1)),
    "registers": (wide_vit, (8, 12), "blocks.1.norm1", tokens(4, 6, 5)),
    "distilled": (partial(tiny_vit, VisionTransformerDistilled), (8, 8), "blocks.1.norm1", tokens(4, 4, 2)),
    "mean pooling": (partial(tiny_vit, global_pool="avg", class_token=False), (8, 8), "blocks", tokens(4, 4)),
    "attention pooling": (partial(tiny_vit, global_pool="map"), (8, 8), "norm", tokens(4, 4, 1)),
    "torchvision ViT": (torchvision_vit, (8, 8), "encoder.layers.encoder_layer_1.ln_1", tokens(4, 4, 1)),
    "transformers ViT": (partial(hugging_face_vit, "eager"), (8, 8), "vit.layers.1.layernorm_before", tokens(4, 4, 1)),
    "written by hand": (ByHandVit, (8, 12), "blocks.0", tokens(4, 6)),
}
NAMED = {
    "inside a ConvNeXt block": (timm_convnext, (64, 96), "stages.2.blocks.0.mlp.fc2", last),
    "as many channels as rows, first": (timm_convnext, (32, 32), "stages.1", first),
    "as many channels as rows, last": (timm_convnext, (32, 32), "stages.1.blocks.0.norm", last),
    "as many channels as rows, a Swin block": (partial(timm_swin, 32), (32, 32), "layers.0.blocks.0", last),
    "an earlier Swin stage": (HF_SWIN, (32, 48), "swin.encoder.layers.0.blocks.0", tokens(8, 12)),
    "a ViT's patches": (wide_vit, (8, 12), "patch_embed", tokens(4, 6)),
    "a convolution before BatchNorm": (small_cnn, (8, 8), "0", first),
}


@pytest.mark.parametrize("case", DEFAULTS | NAMED)
def test_the_map_is_grad_cam_by_hand_at_the_layer_that_it_names(case):
    make, size, layer, as_map = (DEFAULTS | NAMED)[case]
    torch.manual_seed(0)
    network, images = jolted(make()), 2.5 * pixels(4, (3, *size)) - 0.75
    # Biases this large would outweigh the image, and leave some maps empty.
    for norm in (each for each in network.modules() if isinstance(each, nn.LayerNorm)):
        nn.init.zeros_(norm.bias)
    result = ex.attributions(network, images, "grad-cam", layer=layer if case in NAMED else None)
    assert result.layer == layer
    expected = by_hand(network, layer, as_map, images)
    assert expected.max() > 0
    assert torch.allclose(result.maps, expected, atol=1e-3 * float(expected.max()))


def test_a_step_without_a_gradient_before_the_layer_is_no_obstacle():
    network, images = small_cnn().eval(), (255 * pixels(2)).round() / 255
    rounding = Wrapped(network, before=lambda each: (255 * each).round().byte() / 255)
    assert torch.allclose(ex.attributions(rounding, images, "grad-cam").maps, by_hand(network, "2", first, images))


@pytest.mark.parametrize(
    ("layer", "message"),
    [("blocks.1.nrom1", "Did you mean blocks.1.norm1"), ("head", "no map"), ("norm", "class token.*'blocks.1.norm1'")],
)
def test_a_layer_without_a_meaningful_map_is_refused(layer, message):
    with pytest.raises(ex.InputError, match=message):
        ex.attributions(tiny_vit(), pixels(1), "grad-cam", layer=layer)


def test_the_command_takes_a_layer_and_its_file_names_it(tmp_path, capsys):
    words = ["attributions", "cifar10-vit", "cifar10-sample", "--limit", "1", "--layer", "blocks.2"]
    assert main(words) == 2
    assert main([*words, "--method", "grad-cam", "--output", str(tmp_path / "a")]) == 0
    assert "Grad-CAM at layer blocks.2 in cifar10-vit" in capsys.readouterr().out
    assert ex.load_result(tmp_path / "a").layer == "blocks.2"
