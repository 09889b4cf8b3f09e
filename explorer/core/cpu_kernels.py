"""Faster forward methods for frozen float32 layers on the CPU.

PyTorch rearranges a convolution's weights for oneDNN on every call, which outweighs the arithmetic in
small batches, and it multiplies matrices in MKL, which runs at half speed on AMD processors. These
pack the weights once and call oneDNN as `torch.compile` does, without its need for a compiler.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_ONEDNN = torch.ops.mkldnn
# Below this many multiply-adds, oneDNN's set-up costs more than it saves.
_SMALL_PRODUCT = 2**21


def use_cpu_kernels(network: nn.Module) -> None:
    """Replace `forward` on the layers that gain. They keep their attributes, which other layers may read."""
    for layer in network.modules():
        forward: Callable[[Tensor], Tensor] | None = None
        if type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            forward = _convolution(layer)
        elif type(layer) is nn.Linear:
            forward = partial(_linear, layer, _PackedLinear(layer.weight, layer.bias), _PackedLinear(layer.weight.T))
        elif type(layer) is nn.MaxPool2d and _halves(layer):
            forward = partial(_max_pool, layer)
        if forward is not None and "forward" not in vars(layer):
            layer.forward = forward  # type: ignore[method-assign, assignment]


class _FrozenAffine(torch.autograd.Function):
    """An affine map given with its transpose. Nothing is saved, as only the input needs a gradient."""

    @staticmethod
    def forward(context: Any, features: Tensor, apply: Callable[[Tensor], Tensor], transpose: Any) -> Tensor:
        context.transpose = transpose
        return apply(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[override]
        return context.transpose(gradient), None, None


def _affine(features: Tensor, apply: Callable[[Tensor], Tensor], transpose: Callable[[Tensor], Tensor]) -> Tensor:
    needs_graph = features.requires_grad and torch.is_grad_enabled()
    return _FrozenAffine.apply(features, apply, transpose) if needs_graph else apply(features)


class _PackedConvolution:
    """Packs on first use, when the input's size is known."""

    def __init__(self, weight: Callable[[], Tensor], bias: Tensor | None, *geometry: Any) -> None:
        self.weight, self.bias, self.geometry = weight, bias, geometry
        self.packed: Tensor | None = None

    def __call__(self, features: Tensor) -> Tensor:
        if self.packed is None:
            self.packed = _ONEDNN._reorder_convolution_weight(self.weight(), *self.geometry, features.shape)
        features = features.contiguous(memory_format=torch.channels_last)
        return _ONEDNN._convolution_pointwise(features, self.packed, self.bias, *self.geometry, "none", [], "")


def _convolution(layer: nn.Conv2d) -> Callable[[Tensor], Tensor]:
    stride, dilation, groups = layer.stride, layer.dilation, layer.groups
    padding = [int(each) for each in layer.padding]
    packed = _PackedConvolution(lambda: layer.weight, layer.bias, padding, stride, dilation, groups)
    back_padding = [
        step * (size - 1) - pad for step, size, pad in zip(dilation, layer.kernel_size, padding, strict=True)
    ]
    if stride == (1, 1) and min(back_padding) >= 0:
        # The transpose is then a convolution too, with the kernel mirrored and its channels swapped.
        def mirrored() -> Tensor:
            return layer.weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip(2, 3).contiguous()

        transpose = _PackedConvolution(mirrored, None, back_padding, stride, dilation, groups)
        return partial(_affine, apply=packed, transpose=transpose)
    # With other shapes, the zeros that fill up the kernel cost more than oneDNN's own backward pass.
    fills_evenly = all(size % step == 0 for size, step in zip(layer.kernel_size, stride, strict=True))
    if groups == 1 and dilation == (1, 1) and (fills_evenly or layer.in_channels <= 4):
        strided = _strided_transpose(layer)
        return lambda features: _affine(features, packed, partial(strided, size=features.shape[-2:]))
    return lambda features: nn.Conv2d.forward(layer, features) if features.requires_grad else packed(features)


def _strided_transpose(layer: nn.Conv2d) -> Callable[..., Tensor]:
    """One plain convolution with an output channel for each place within a stride, which are then interleaved."""
    (down, across), (top, left) = layer.stride, map(int, layer.padding)
    taps = [math.ceil(size / step) for size, step in zip(layer.kernel_size, layer.stride, strict=True)]

    def by_place() -> Tensor:
        height, width = layer.kernel_size
        filled = F.pad(layer.weight, (0, taps[1] * across - width, 0, taps[0] * down - height))
        split = filled.unflatten(3, (-1, across)).unflatten(2, (-1, down)).flip(2, 4)
        return split.permute(3, 5, 1, 0, 2, 4).flatten(0, 2).contiguous()

    convolve = _PackedConvolution(by_place, None, [each - 1 for each in taps], (1, 1), (1, 1), 1)

    def transpose(gradient: Tensor, size: torch.Size) -> Tensor:
        places = convolve(gradient).permute(0, 2, 3, 1).unflatten(3, (down, -1))
        count, rows, columns = len(places), places.shape[1] * down, places.shape[2] * across
        whole = places.transpose(2, 3).reshape(count, rows, columns, -1)
        return F.pad(whole, (0, 0, -left, size[1] + left - columns, -top, size[0] + top - rows)).permute(0, 3, 1, 2)

    return transpose


class _PackedLinear:
    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight, self.bias = weight, bias
        self.packed: Tensor | None = None

    def __call__(self, features: Tensor) -> Tensor:
        if self.packed is None:
            self.packed = _ONEDNN._reorder_linear_weight(self.weight.contiguous(), features[..., 0].numel())
        return _ONEDNN._linear_pointwise(features.contiguous(), self.packed, self.bias, "none", [], "")


def _linear(layer: nn.Linear, packed: _PackedLinear, transpose: _PackedLinear, features: Tensor) -> Tensor:
    if features.numel() * layer.out_features < _SMALL_PRODUCT:
        return nn.Linear.forward(layer, features)
    return _affine(features, packed, transpose)


def _halves(layer: nn.MaxPool2d) -> bool:
    two = (2, (2, 2))
    plain = layer.padding == 0 and layer.dilation == 1 and not layer.return_indices
    return plain and layer.kernel_size in two and layer.stride in two


def _max_pool(layer: nn.MaxPool2d, features: Tensor) -> Tensor:
    """PyTorch's kernel also records where each maximum was, which only a gradient needs."""
    if features.requires_grad or features.shape[-1] % 2 or features.shape[-2] % 2:
        return nn.MaxPool2d.forward(layer, features)
    rows = torch.maximum(features[..., ::2, :], features[..., 1::2, :])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])
