"""What one forward pass shows about a network: its cost, and which layer feeds which."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.hooks import forward_hook


@dataclass
class Survey:
    multiply_adds: int = 0
    """For one image, in convolutions and linear layers."""
    widest_activation: int = 0
    """Values for one image."""
    first_weighted: str | None = None
    last_weighted: str | None = None
    last_linear: str | None = None
    """Unless a convolution follows it."""
    feeds: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of layers, each run once, where the second takes the first one's output untouched."""


def survey(network: nn.Module, probe: Tensor) -> Survey:
    """Watch the layers with hooks. Unlike tracing, that works on any Python and is safe beside other threads."""
    found = Survey(widest_activation=probe[0].numel())
    calls: Counter[str] = Counter()
    previous: tuple[str, Tensor, int] | None = None

    def watch(name: str, layer: nn.Module, given: Any, output: Any) -> None:
        nonlocal previous
        calls[name] += 1
        if previous is not None and given is previous[1] and _version(given) == previous[2]:
            found.feeds.append((previous[0], name))
        if not isinstance(output, Tensor):
            return
        previous = name, output, _version(output)
        size = output.numel() // len(probe)
        found.widest_activation = max(found.widest_activation, size)
        if isinstance(layer, nn.Conv2d | nn.Linear):
            found.first_weighted, found.last_weighted = found.first_weighted or name, name
            found.last_linear = name if isinstance(layer, nn.Linear) else None
            found.multiply_adds += size * layer.weight[0].numel()

    with ExitStack() as hooks, torch.no_grad():
        for name, layer in network.named_modules():
            is_leaf = isinstance(layer, nn.BatchNorm2d) or next(layer.children(), None) is None
            if is_leaf and not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(forward_hook(layer, partial(watch, name, layer)))
        network(probe)
    # A layer that runs a private copy of a network says how often, as no hook can see that.
    found.multiply_adds *= 1 + sum(getattr(layer, "hidden_passes", 0) for layer in network.modules())
    found.feeds = [pair for pair in found.feeds if calls[pair[0]] == calls[pair[1]] == 1]
    return found


def _version(tensor: Tensor) -> int:
    """Counts changes in place. Inference mode keeps no count."""
    return 0 if tensor.is_inference() else tensor._version
