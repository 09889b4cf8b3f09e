"""A network between its normalisation and its logits."""

import copy
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from explorer.core.errors import InputError
from explorer.core.rebinding import rebind
from explorer.core.scores import Readout, as_logits

M = TypeVar("M", bound=nn.Module)


class Pipeline(nn.Module):
    """Takes float32 pixels and gives float32 logits, whatever the network's precision and output type."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float], readout: Readout) -> None:
        super().__init__()
        self.network, self.readout = network, readout
        self.normalises = any(mean) or any(each != 1 for each in std)
        self.undoes_softmax = False
        tensors = chain(network.parameters(), network.buffers())
        like = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        scale = 1 / torch.tensor(std, dtype=torch.float64).view(-1, 1, 1)
        shift = -torch.tensor(mean, dtype=torch.float64).view(-1, 1, 1) * scale
        self.register_buffer("scale", scale.to(like), persistent=False)
        self.register_buffer("shift", shift.to(like), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # Always a new tensor: some networks change their input in place.
        if self.normalises:
            inputs = (pixels.to(self.scale) * self.scale).add_(self.shift)
        else:
            inputs = pixels.to(self.scale, copy=True)
        if not self.undoes_softmax:
            return as_logits(self.network(inputs), len(pixels)).float()
        with _LastSoftmax() as softmax:
            probabilities = as_logits(self.network(inputs), len(pixels))
        # The logarithm is the fallback, since it is flat once a probability rounds to 0.
        return (
            softmax.given.float() if softmax.returned is probabilities else probabilities.float().clamp_min(1e-37).log()
        )


class _LastSoftmax(TorchFunctionMode):
    """Remembers the latest softmax in this thread, whether a layer or a function made it."""

    given: Tensor
    returned: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = function(*args, **kwargs or {})
        if args and getattr(function, "__name__", "") == "softmax":
            self.given, self.returned = args[0], output
        return output


def private_copy(module: M) -> M:
    # Networks often keep their last activations as attributes, which deepcopy refuses while they have a graph.
    detached = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        # TorchScript copies its weights by cloning, which would tie them to the originals.
        with torch.no_grad():
            return rebind(copy.deepcopy(module, detached), detached)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"Methods work on a copy of the model, and copy.deepcopy fails on it: {error}") from error
