"""Watching or changing one layer for the length of a call.

Hooks act in the calling thread alone: other visitors of the dashboard go on seeing the layer as it is.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn


@contextmanager
def forward_hook(layer: nn.Module, callback: Callable[[Any, Any], Any]) -> Iterator[None]:
    """Call `callback(input, output)` whenever the layer runs. What it returns, unless None, replaces the output."""
    owner = threading.get_ident()

    def hook(_: nn.Module, inputs: tuple[Any, ...], output: Any) -> Any:
        return callback(inputs[0] if inputs else None, output) if threading.get_ident() == owner else None

    with layer.register_forward_hook(hook):
        yield


@contextmanager
def forward_pre_hook(layer: nn.Module, change: Callable[[Any], Any]) -> Iterator[None]:
    """Pass the layer's first argument through `change`."""
    owner = threading.get_ident()

    def hook(_: nn.Module, inputs: tuple[Any, ...]) -> Any:
        return (change(inputs[0]), *inputs[1:]) if inputs and threading.get_ident() == owner else None

    with layer.register_forward_pre_hook(hook):
        yield
