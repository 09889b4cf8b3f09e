"""Models whose answers are known in closed form, and small inputs for them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs the real data sets")

BYTES = np.random.default_rng(0).integers(0, 256, (5, 8, 8, 3), dtype=np.uint8)
BYTES_AS_PIXELS = torch.from_numpy(BYTES).permute(0, 3, 1, 2) / 255
OWN_CLASS = """
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.Linear(192, 2))
"""


def write_pictures(root, *names):
    for name, picture in zip(names, BYTES, strict=False):
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(picture).save(root / name, "PNG")
    return root


def pixels(count=6, shape=(3, 8, 8), seed=0):
    """Far enough from 0 and 1 that small attacks are never clipped."""
    return 0.3 + 0.4 * torch.rand(count, *shape, generator=torch.Generator().manual_seed(seed))


def linear(classes=2, shape=(3, 8, 8), seed=0):
    """Its logits are all zero at mid-grey."""
    layer = nn.Linear(torch.Size(shape).numel(), classes)
    with torch.no_grad():
        layer.weight.normal_(generator=torch.Generator().manual_seed(seed))
        layer.bias.copy_(-0.5 * layer.weight.sum(1))
    return nn.Sequential(nn.Flatten(), layer)


def boundary_distance(model, images, norm):
    """From each image to the nearest boundary of its predicted class: the margin over the dual norm."""
    weight, logits = model[1].weight.detach(), model(images).detach()
    top = logits.argmax(1)
    slopes = (weight[top, None] - weight).norm(p=1 if norm == "linf" else 2, dim=2)
    return ((logits.amax(1, keepdim=True) - logits) / slopes).nan_to_num(torch.inf).amin(1)


def small_cnn(classes=4):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Dropout(0.3),
        nn.Flatten(),
        nn.Linear(8 * 4 * 4, classes),
    )
    network[1].running_mean.normal_(0, 0.1)
    network[1].running_var.uniform_(0.1, 0.5)
    return network


def tiny_vit(kind=None, **options):
    from timm.models.vision_transformer import VisionTransformer

    torch.manual_seed(0)
    sizes = {"img_size": 8, "patch_size": 2, "num_classes": 3, "embed_dim": 16, "depth": 2, "num_heads": 2}
    return jolted((kind or VisionTransformer)(**sizes, **options))


def jolted(network):
    """With weights large enough for each patch to matter."""
    torch.manual_seed(1)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return network.eval()


class Wrapped(nn.Module):
    """A network with a function before it and one after it."""

    def __init__(self, inner, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.inner, self.before, self.after = inner, before, after

    def forward(self, images):
        return self.after(self.inner(self.before(images)))


def stop_when(run, is_enough=lambda so_far: True):
    """Cancel a run once its finished part is enough, as the page does."""
    next(each for each in run if each.so_far is not None and is_enough(each.so_far()))
    run.close()
