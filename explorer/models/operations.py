"""The nine operations of ABanditNAS (Chen et al., 2020). At stride 2, each halves the image, rounding up."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def relu_conv(
    channels_in: int, channels_out: int, size: int, stride: int = 1, *, dilation: int = 1, groups: int = 1
) -> nn.Module:
    padding = dilation * (size // 2)
    convolution = nn.Conv2d(channels_in, channels_out, size, stride, padding, dilation, groups, bias=False)
    return nn.Sequential(nn.ReLU(), convolution, nn.BatchNorm2d(channels_out))


class HalvingIdentity(nn.Module):
    """What stands for the identity at stride 2: two 1x1 convolutions, one pixel apart, side by side."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.even = nn.Conv2d(channels, channels // 2, 1, 2, bias=False)
        self.odd = nn.Conv2d(channels, channels - channels // 2, 1, 2, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor) -> Tensor:
        features = features.relu()
        return self.norm(torch.cat([self.even(features), self.odd(F.pad(features, (-1, 1, -1, 1)))], dim=1))


class Gabor(nn.Module):
    """A 3x3 Gabor filter for each output channel, with learned angle, spread, wavelength, aspect and phase."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        shape = channels, 1, 1, 1
        self.angle, self.spread = nn.Parameter(torch.randn(shape)), nn.Parameter(torch.randn(shape))
        self.wavelength, self.aspect = nn.Parameter(torch.rand(shape)), nn.Parameter(torch.zeros(shape))
        self.phase = nn.Parameter(0.02 * torch.randn(shape))

    def kernels(self) -> Tensor:
        x = torch.arange(-1.0, 2.0, device=self.angle.device)
        y = x[:, None]
        angle = 2 * math.pi * self.angle.sigmoid()
        along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        spread, wavelength = 0.1 + 0.4 * self.spread.sigmoid(), 0.001 + 0.999 * self.wavelength.sigmoid()
        envelope = torch.exp(-(along**2 + ((1 + self.aspect / 2) * across) ** 2) / (2 * spread**2))
        return envelope * torch.cos(2 * math.pi * along / wavelength + self.phase)

    def forward(self, features: Tensor) -> Tensor:
        # All input channels share a kernel, so they can be summed first.
        return F.conv2d(features.sum(1, keepdim=True), self.kernels(), padding=1)


class NonLocalMeans(nn.Module):
    """Each position becomes a mean of all positions, weighted by their dot products with it."""

    def forward(self, features: Tensor) -> Tensor:
        flat = features.flatten(2)
        # The smaller of the two squares, channels or positions, is the one to form.
        mixed = (flat @ flat.mT) @ flat if flat.shape[1] <= flat.shape[2] else flat @ (flat.mT @ flat)
        return (mixed / flat[0].numel()).view(features.shape).contiguous(memory_format=torch.channels_last)


class Correction(nn.Module):
    """x + BN(filter(x)), which starts as the identity."""

    def __init__(self, filter_: nn.Module, channels: int, stride: int) -> None:
        super().__init__()
        self.filter, self.norm = filter_, nn.BatchNorm2d(channels)
        # Halving bilinearly is the mean of each 2x2 block.
        self.shrink = nn.AvgPool2d(stride, ceil_mode=True) if stride > 1 else nn.Identity()
        nn.init.zeros_(self.norm.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.shrink(features + self.norm(self.filter(features)))


def _dilated(size: int, channels: int, stride: int) -> nn.Module:
    return relu_conv(channels, channels, size, stride, dilation=2)


def _separable(size: int, channels: int, stride: int) -> nn.Module:
    return nn.Sequential(
        relu_conv(channels, channels, size, stride, groups=channels), relu_conv(channels, channels, size)
    )


OPERATIONS: dict[str, Callable[[int, int], nn.Module]] = {
    "max_pool_3x3": lambda channels, stride: nn.Sequential(nn.MaxPool2d(3, stride, 1), nn.BatchNorm2d(channels)),
    "avg_pool_3x3": lambda channels, stride: nn.Sequential(nn.AvgPool2d(3, stride, 1), nn.BatchNorm2d(channels)),
    "identity": lambda channels, stride: nn.Identity() if stride == 1 else HalvingIdentity(channels),
    "dil_conv_3x3": partial(_dilated, 3),
    "dil_conv_5x5": partial(_dilated, 5),
    "sep_conv_3x3": partial(_separable, 3),
    "sep_conv_5x5": partial(_separable, 5),
    "gabor_3x3": lambda channels, stride: Correction(Gabor(channels), channels, stride),
    "denoise": lambda channels, stride: Correction(NonLocalMeans(), channels, stride),
}
