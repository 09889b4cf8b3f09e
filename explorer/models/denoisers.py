"""What stands in front of a black box: a DnCNN, and perhaps an autoencoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.classifier import Classifier, InputSpec

Layers = Sequence[Sequence[int]]
"""For each convolution of an encoder: its output channels, kernel, stride and padding."""

PAPER_ENCODERS: dict[tuple[int, ...], Layers] = {
    (3, 32, 32): [(24, 4, 4, 0), (48, 3, 3, 2), (96, 4, 2, 1), (192, 2, 2, 0)],
    (1, 28, 28): [(3, 4, 2, 1), (12, 5, 3, 0)],
}


class DnCNN(nn.Sequential):
    """Zhang et al. (2017). It predicts the noise, and starts as the identity.

    With `fold`, it works on squares of that many pixels a side, as FFDNet does, and so sees further for less.
    """

    def __init__(self, channels: int, depth: int, width: int, fold: int) -> None:
        channels *= fold**2
        layers: list[nn.Module] = [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
        for _ in range(depth - 2):
            layers += [nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        last = nn.Conv2d(width, channels, 3, padding=1, bias=False)
        nn.init.zeros_(last.weight)
        super().__init__(*layers, last)
        self.fold = fold

    def forward(self, noisy: Tensor) -> Tensor:
        return noisy - F.pixel_shuffle(super().forward(F.pixel_unshuffle(noisy, self.fold)), self.fold)


def halving_encoder(size: Sequence[int], latent: int) -> Layers:
    """Halves the image until it is 4x4 or less, with the channels that then give about `latent` numbers."""
    layers: list[tuple[int, int, int, int]] = []
    while not layers or max(size) > 4:
        size = [(side + 1) // 2 for side in size]
        layers.append((min(16 << len(layers), 64), 3, 2, 1))
    return [*layers[:-1], (max(1, latent // (size[0] * size[1])), 3, 2, 1)]


class Defence(nn.Module):
    """Denoise, encode, decode. Without an autoencoder the last two do nothing."""

    def __init__(self, blueprint: dict[str, Any]) -> None:
        super().__init__()
        self.blueprint = blueprint
        channels, *size = blueprint["shape"]
        self.denoiser = DnCNN(channels, blueprint["depth"], blueprint["width"], blueprint.get("fold", 1))
        down: list[nn.Module] = []
        up: list[nn.Module] = []
        for width, kernel, stride, padding in blueprint["encoder"]:
            rows, columns = ((side + 2 * padding - kernel) % stride for side in size)
            size = [(side + 2 * padding - kernel) // stride + 1 for side in size]
            down += [nn.Conv2d(channels, width, kernel, stride, padding), nn.ReLU(inplace=True)]
            mirrored = nn.ConvTranspose2d(width, channels, kernel, stride, padding, output_padding=(rows, columns))
            up, channels = [mirrored, nn.ReLU(inplace=True) if up else nn.Sigmoid(), *up], width
        self.encoder, self.decoder = nn.Sequential(*down[:-1]), nn.Sequential(*up)

    def forward(self, noisy: Tensor) -> Tensor:
        return self.decoder(self.encoder(self.denoiser(noisy)))


def behind(defence: Defence, model: Classifier, name: str, card: dict[str, Any]) -> Classifier:
    """The classifier that runs `defence` and then `model`."""
    channels, *size = defence.blueprint["shape"]
    return model.but(
        network=nn.Sequential(defence.eval().to(model.device), model.pipeline()),
        name=name,
        spec=replace(model.spec, channels=channels, size=size, mean=InputSpec.mean, std=InputSpec.std),
        blueprint=None,
        card=card,
        head=None,
        readout=None,
    )
