"""Networks that switch gradients off, or take one, inside their own forward."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

_DIFFERENTIATIONS = (torch.autograd.grad, torch.autograd.backward, Tensor.backward)
_IS_LEFT_ALONE = ContextVar("is_left_alone", default=False)


@contextmanager
def left_alone() -> Iterator[None]:
    """For a part whose gradient is never followed. It may take gradients of its own."""
    token = _IS_LEFT_ALONE.set(True)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        _IS_LEFT_ALONE.reset(token)


def is_left_alone() -> bool:
    return _IS_LEFT_ALONE.get()


class GradientWatch(TorchFunctionMode):
    """Notes what a pass that starts with gradients on does about them."""

    switches_off = takes_gradients = False

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not is_left_alone():
            self.switches_off |= not torch.is_grad_enabled()
            self.takes_gradients |= function in _DIFFERENTIATIONS
        return function(*args, **kwargs or {})


@contextmanager
def gradients_kept(*, switches_off: bool, takes_gradients: bool) -> Iterator[None]:
    """Lets such a network run whether or not the caller has gradients on, and leaves a graph if they are."""
    wanted = torch.is_grad_enabled()
    with ExitStack() as stack:
        if takes_gradients:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        if switches_off and wanted:
            # Code that expects no graph overwrites what a graph needs, as in `features /= features.norm()`.
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(_kept_apart, lambda saved: saved))
        stack.enter_context(_KeepingGraph(switches_on=switches_off and wanted))
        yield


def _kept_apart(saved: Tensor) -> Tensor:
    is_weight = isinstance(saved, nn.Parameter) or isinstance(saved._base, nn.Parameter)
    return saved.detach() if is_weight else saved.detach().clone()


class _KeepingGraph(TorchFunctionMode):
    def __init__(self, *, switches_on: bool) -> None:
        super().__init__()
        self.switches_on = switches_on

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if is_left_alone():
            return function(*args, **kwargs)
        if function in _DIFFERENTIATIONS:
            # The network's own gradient must not use up the graph that leads back to the pixels.
            return function(*args, **{**kwargs, "retain_graph": True})
        if _sets_requires_grad(function) and not args[0].is_leaf:
            # The network takes this tensor for a leaf, as it would be if nobody followed the pixels.
            args[0].retain_grad()
            return args[0] if name == "requires_grad_" else None
        if self.switches_on:
            if name == "_set_grad_enabled":
                return function(True)
            if name in ("numpy", "__array__"):
                args = args[0].detach(), *args[1:]
            elif _changes_a_leaf(name, args):
                with torch.inference_mode(False), torch.no_grad():
                    return function(*args, **kwargs)
        if not torch.is_inference_mode_enabled():
            return function(*args, **kwargs)
        # Nothing reports the start of inference mode, so each operation steps out of it.
        with torch.inference_mode(False), torch.set_grad_enabled(self.switches_on):
            args, kwargs = tree_map_only(Tensor, _ordinary, (args, kwargs))
            return function(*args, **kwargs)


def _sets_requires_grad(function: Any) -> bool:
    is_setter = getattr(function, "__name__", "") == "__set__" and function.__self__ is Tensor.requires_grad
    return is_setter or function is Tensor.requires_grad_


def _changes_a_leaf(name: str, args: Any) -> bool:
    """As an optimiser's step does, which torch allows only without gradients."""
    in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
    return in_place and bool(args) and isinstance(args[0], Tensor) and args[0].is_leaf and args[0].requires_grad


def _ordinary(tensor: Tensor) -> Tensor:
    return tensor.clone() if tensor.is_inference() else tensor
