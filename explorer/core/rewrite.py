"""Rewrites that make a frozen network faster without changing what it computes."""

import platform
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from explorer.core.code import library_of
from explorer.core.contents import global_hooks
from explorer.core.cpu_kernels import use_cpu_kernels
from explorer.core.pipeline import Pipeline, private_copy
from explorer.core.survey import Survey

_REWRITTEN_LAYERS: tuple[Any, ...] = nn.Conv2d, nn.BatchNorm2d, nn.Linear, nn.MaxPool2d


def rewrites(plain: Pipeline, seen: Survey) -> dict[str, Callable[[], Pipeline]]:
    """Ways to make a faster copy, the best first. They rest on one observed pass, so check each against `plain`."""
    # A rewrite would drop what these do, which may show on few images, and so not on the probe.
    if any(global_hooks().values()) or any(library_of(each.forward) is None for each in _REWRITTEN_LAYERS):
        return {}
    has_onednn = plain.scale.device.type == "cpu" and torch.backends.mkldnn.is_available()
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    names = ["oneDNN", "fused"] if has_onednn and on_x86 else ["fused"]
    return {name: partial(_rewritten, plain, seen, cpu_kernels=name == "oneDNN") for name in names}


def _is_hooked(layer: nn.Module) -> bool:
    hooks = layer._forward_pre_hooks, layer._forward_hooks, layer._backward_pre_hooks, layer._backward_hooks
    return any(hooks) or "forward" in vars(layer)


def _rewritten(plain: Pipeline, seen: Survey, *, cpu_kernels: bool) -> Pipeline:
    fast = private_copy(plain)
    for first, second in seen.feeds:
        convolution, norm = fast.get_submodule(first), fast.get_submodule(second)
        if _is_hooked(convolution) or _is_hooked(norm):
            continue
        if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
            fast.set_submodule(first, fuse_conv_bn_eval(convolution, norm))
            fast.set_submodule(second, nn.Identity())
    fast.to(memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
    if cpu_kernels:
        use_cpu_kernels(fast)
    return fast
