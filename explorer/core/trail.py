"""Following one pass, to find the scores that a network squashed into probabilities or votes at its end."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakTensorKeyDictionary

_SQUASHES = {"softmax", "_softmax", "_safe_softmax", "sigmoid", "hardsigmoid", "log_sigmoid", "log_sigmoid_forward"}
_SQUASHES |= {"tanh", "exp", "logsumexp", "argmax", "argmin", "argsort", "sign"}
_COMPARISONS = {"eq", "ge", "gt", "le", "lt"}
# These return values, which are still scores, and then indices, which are votes.
_RANKINGS = {"max", "min", "topk", "sort"}
_PRODUCTS = {"mm", "bmm", "mv", "dot", "matmul", "einsum", "tensordot"}
_LAYERS = {"addmm", "baddbmm", "linear", "convolution", "_convolution", "conv1d", "conv2d"}

Sources = dict[int, Tensor]
"""The scores from whose squashed values alone a tensor was made, by their id."""


class OperatorWatch(TorchDispatchMode):
    """Sees each of torch's operators in this thread, also inside TorchScript."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Skipping the compiler would import it, which takes seconds.
        return False


class Trail(OperatorWatch):
    """`replace` may put other scores in the place of those that are about to be squashed."""

    def __init__(self, replace: Callable[[Tensor], Tensor | None] | None = None) -> None:
        super().__init__()
        self.replace = replace
        self._made_from = WeakTensorKeyDictionary()

    @contextmanager
    def following(self, inputs: Tensor) -> Iterator[None]:
        self._made_from[inputs] = {}
        # TorchScript's optimiser would fuse operators, and leave the tensors between them without a gradient.
        with torch.jit.optimized_execution(False), _OutOfPlace(), self:
            yield

    def sources(self, tensor: Tensor) -> Sources | None:
        """Empty for a tensor that is not squashed. None if it does not come from the input by way of torch."""
        return self._made_from.get(tensor)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        given = list(_tensors([*args, *kwargs.values()]))
        read = given[1:] if name == "copy_" else given
        known = [sources for each in read if (sources := self.sources(each)) is not None]
        if not known or name.endswith("_like") or name.startswith("new_"):
            return function(*args, **kwargs)
        squashed: Sources | None = None
        is_squash = name in _SQUASHES or name in _COMPARISONS or name in _RANKINGS
        if is_squash and self.sources(args[0]) == {} and args[0].is_floating_point():
            squashed, args = {id(args[0]): args[0]}, self._replaced(name, args)
        output = function(*args, **kwargs)
        is_layer = name in _LAYERS or (name in _PRODUCTS and not any(map(self._are_member_weights, given)))
        inherited = {} if is_layer or not all(known) else {key: each[key] for each in known for key in each}
        for tensor in _tensors([output]):
            is_score = name in _RANKINGS and tensor.is_floating_point()
            self._made_from[tensor] = inherited if squashed is None or is_score else squashed
        if name.endswith("_") and given[0]._base is not None:
            # Writing into a slice changes the whole.
            whole = self.sources(given[0]._base)
            self._made_from[given[0]._base] = {} if whole == {} or not inherited else (whole or {}) | inherited
        return output

    def _are_member_weights(self, tensor: Tensor) -> bool:
        is_vector = tensor.numel() == max(tensor.shape, default=1)
        return self.sources(tensor) is None and is_vector and bool((tensor >= 0).all())

    def _replaced(self, name: str, args: Any) -> Any:
        if self.replace is None or (scores := self.replace(args[0])) is None:
            return args
        if name in _COMPARISONS and isinstance(args[1], Tensor) and self.sources(args[1]) is not None:
            # As in `scores == scores.max(...)`.
            return scores, scores.max().expand_as(args[1])
        return scores, *args[1:]


class _OutOfPlace(TorchFunctionMode):
    """Keeps the scores that an operator would overwrite."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("sigmoid_", "tanh_", "exp_"):
            return args[0].copy_(getattr(args[0].clone(), name[:-1])())
        return function(*args, **kwargs or {})


def _tensors(values: Any) -> Iterator[Tensor]:
    for each in values:
        if isinstance(each, Tensor):
            yield each
        elif isinstance(each, tuple | list):
            yield from _tensors(each)
