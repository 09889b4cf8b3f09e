"""Taking off DataParallel, DistributedDataParallel and torch.compile.

They change where a network runs and not what it computes, but hooks miss their threads and their compiled graphs.
"""

import copy
import sys
from types import MethodType
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

WRAPPED_NAMES = ("module", "_orig_mod")
"""What the wrappers call the network inside them."""


def unwrapped(network: nn.Module) -> nn.Module:
    """The network inside any wrappers, unless a hook on one of them has a say in the output."""
    while (name := _wrapped_name(network)) and not (network._forward_hooks or network._forward_pre_hooks):
        network = network.get_submodule(name)
    return network


def copy_with_idle_wrappers(network: nn.Module, memo: dict[int, Any]) -> Any:
    """A deep copy whose wrappers only pass the call on. They stay in place, as names and the user's code use them."""
    wrappers = [(layer, name) for layer in network.modules() if (name := _wrapped_name(layer))]
    for wrapper, name in wrappers:
        memo[id(wrapper)] = _Idle(name)
    for wrapper, name in wrappers:
        kept = {key: each for key, each in vars(wrapper).items() if key.startswith("_forward_") and "hooks" in key}
        kept |= {"training": wrapper.training, "_modules": {name: wrapper.get_submodule(name)}}
        vars(memo[id(wrapper)]).update(copy.deepcopy(kept, memo))
    made = copy.deepcopy(network, memo)
    for layer in made.modules():
        if isinstance(layer, nn.DataParallel):
            # A subclass with a forward of its own. With no devices, DataParallel calls its module directly.
            layer.device_ids = []
        elif not isinstance(layer, _Idle) and (forward := _uncompiled_forward(layer, memo)) is not None:
            layer.forward = forward
    return made


class _Idle(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.wrapped_name = name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(self, self.wrapped_name)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        inside = vars(self).get("_modules", {})
        if name in inside or not inside or name.startswith("__"):
            return super().__getattr__(name)
        # A compiled module shows the attributes of the network inside it.
        return getattr(inside[self.wrapped_name], name)


def _wrapped_name(layer: nn.Module) -> str | None:
    if getattr(type(layer), "forward", None) in (nn.DataParallel.forward, DistributedDataParallel.forward):
        return "module"
    # Importing the compiler takes seconds, and nothing can have been compiled without it.
    compiler = sys.modules.get("torch._dynamo.eval_frame")
    return "_orig_mod" if isinstance(layer, getattr(compiler, "OptimizedModule", ())) else None


def _uncompiled_forward(layer: nn.Module, memo: dict[int, Any]) -> Any:
    """For `@torch.compile` on the method, or `layer.forward = torch.compile(layer.forward)`."""
    own = vars(layer).get("forward")
    original = getattr(own or vars(type(layer)).get("forward"), "_torchdynamo_orig_callable", None)
    if original is None:
        return None
    return copy.deepcopy(original, memo) if own else MethodType(original, layer)
