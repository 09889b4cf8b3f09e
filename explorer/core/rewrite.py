"""Rewrites that make a frozen network faster without changing what it computes."""

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from explorer.core.pipeline import Pipeline, private_copy
from explorer.core.survey import Survey


def rewritten(plain: Pipeline, seen: Survey) -> Pipeline:
    """A faster copy. It rests on one observed pass, so the caller must check it against `plain`."""
    fast = private_copy(plain)
    for first, second in seen.feeds:
        convolution, norm = fast.get_submodule(first), fast.get_submodule(second)
        if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
            fast.set_submodule(first, fuse_conv_bn_eval(convolution, norm))
            fast.set_submodule(second, nn.Identity())
    return fast.to(memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]
