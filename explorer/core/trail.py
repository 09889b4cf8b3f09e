"""Following one pass, to find the scores that a network squashed into probabilities or votes at its end."""

import re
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
_EXITS = ("numpy", "tolist", "__array__")
_PRODUCTS = {"mm", "bmm", "mv", "dot", "matmul", "einsum", "tensordot"}
_LAYERS = re.compile("addmm|baddbmm|linear|conv")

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
        self._attached = WeakTensorKeyDictionary()
        """For a detached tensor, the same values with their gradient."""
        self._loose: Sources = {}
        """All that was squashed or left torch, and is flat enough to be scores."""

    @contextmanager
    def following(self, inputs: Tensor) -> Iterator[None]:
        self._made_from[inputs] = {}
        # TorchScript's optimiser would fuse operators, and leave the tensors between them without a gradient.
        with torch.jit.optimized_execution(False), _Calls(self), self:
            yield

    def sources(self, tensor: Tensor) -> Sources | None:
        """Empty for a tensor that is not squashed. None if it does not come from the input by way of torch."""
        return self._made_from.get(tensor)

    def behind(self, scores: Tensor) -> Sources | None:
        """As `sources`, with a guess for votes or probabilities that were worked out in NumPy or in a loop."""
        sources = self.sources(scores)
        if sources is None and scores.shape[1] > 1 and (scores >= 0).all():
            return self._loose or None
        return sources

    def called(self, name: str, call: Callable[[Tensor], Any], tensor: Tensor) -> Any:
        """For the methods that no operator stands for, or that cut the gradient."""
        if name in _EXITS:
            return call(self._taken(name, (tensor,))[1][0] if self._holds_scores(tensor) else tensor)
        output = call(tensor)
        if (sources := self.sources(tensor)) is not None:
            self._made_from[output] = sources
            if name != "cpu" or tensor in self._attached:
                self._attached[output] = self._attached.get(tensor, tensor).to(output.device)
        return output

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__, kwargs or {}
        given = list(tensors_in([*args, *kwargs.values()]))
        read = given[1:] if name == "copy_" else given
        known = [sources for each in read if (sources := self.sources(each)) is not None]
        # A layer's output counts as made from the input, as preprocessing may have gone by way of NumPy.
        is_layer = _LAYERS.search(name) or (name in _PRODUCTS and not any(map(self._are_member_weights, given)))
        if not (known or is_layer) or name.endswith("_like") or name.startswith("new_"):
            return function(*args, **kwargs)
        squashed: Sources | None = None
        is_squash = name in _SQUASHES or name in _COMPARISONS or name in _RANKINGS
        if is_squash and self._holds_scores(args[0]):
            squashed, args = self._taken(name, args)
        output = function(*args, **kwargs)
        inherited = {} if is_layer or not all(known) else {key: each[key] for each in known for key in each}
        for tensor in tensors_in([output]):
            is_score = name in _RANKINGS and tensor.is_floating_point()
            self._made_from[tensor] = inherited if squashed is None or is_score else squashed
        if name.endswith("_") and given[0]._base is not None:
            # Writing into a slice changes the whole.
            whole = self.sources(given[0]._base)
            self._made_from[given[0]._base] = {} if whole == {} or not inherited else (whole or {}) | inherited
        return output

    def _holds_scores(self, tensor: Tensor) -> bool:
        return self.sources(tensor) == {} and tensor.is_floating_point()

    def _taken(self, name: str, args: Any) -> tuple[Sources, Any]:
        """The first argument as a source, and the arguments to go on with."""
        source = self._attached.get(args[0], args[0])
        if source.ndim <= 3:
            self._loose[id(source)] = source
        return {id(source): source}, self._replaced(name, args)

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


class _Calls(TorchFunctionMode):
    """What a trail has to see above the operators, where there are still gradients."""

    def __init__(self, trail: Trail) -> None:
        super().__init__()
        self.trail = trail

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("sigmoid_", "tanh_", "exp_"):
            # The scores must not be overwritten.
            return args[0].copy_(getattr(args[0].clone(), name[:-1])())
        is_data = name == "__get__" and function.__self__ is Tensor.data
        if is_data or name in ("detach", "cpu", *_EXITS):
            return self.trail.called(name, lambda tensor: function(tensor, *args[1:], **kwargs or {}), args[0])
        return function(*args, **kwargs or {})


def tensors_in(values: Any) -> Iterator[Tensor]:
    for each in values:
        if isinstance(each, Tensor):
            yield each
        elif isinstance(each, tuple | list):
            yield from tensors_in(each)
