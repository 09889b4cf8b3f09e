"""A network between its normalisation and its logits."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from explorer.core.draws import global_state_kept
from explorer.core.ending import Ending, find_ending
from explorer.core.errors import InputError
from explorer.core.outputs import parts_of, place_of_scores
from explorer.core.own_gradients import gradients_kept
from explorer.core.rebinding import rebind
from explorer.core.scores import Readout, as_scores
from explorer.core.trail import Trail
from explorer.core.unwrap import copy_with_idle_wrappers

M = TypeVar("M", bound=nn.Module)


@dataclass(frozen=True)
class Handling:
    """What a network needs beyond being called."""

    singly: bool = False
    """Its output depends on the rest of the batch, so each image goes through alone."""
    doubled: bool = False
    """It fails on a batch of one, so a lone image goes through beside a copy."""
    switches_off: bool = False
    """It hides a gradient under `no_grad` or `inference_mode`, which are overruled."""
    takes_gradients: bool = False


class Pipeline(nn.Module):
    """Takes float32 pixels and gives float32 logits, whatever the network's precision and output type."""

    scale: Tensor
    shift: Tensor

    def __init__(self, network: nn.Module, mean: Sequence[float], std: Sequence[float], readout: Readout) -> None:
        super().__init__()
        self.network, self.readout = network, readout
        self.mean, self.std = tuple(mean), tuple(std)
        self.normalises = any(mean) or any(each != 1 for each in std)
        # `examine` sets these three, on a private copy.
        self.handling = Handling()
        self.ending: Ending | None = None
        self.place: str | None = None
        tensors = chain(network.parameters(), network.buffers())
        like = next((each for each in tensors if each.is_floating_point()), torch.empty(0))
        scale = 1 / torch.tensor(std, dtype=torch.float64).view(-1, 1, 1)
        shift = -torch.tensor(mean, dtype=torch.float64).view(-1, 1, 1) * scale
        self.register_buffer("scale", scale.to(like), persistent=False)
        self.register_buffer("shift", shift.to(like), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.regrouped(self._logits, pixels)

    def regrouped(self, run: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
        """`run`, on batches that the network can take."""
        if self.handling.singly and len(pixels) > 1:
            return torch.cat([run(each) for each in pixels.split(1)])
        if self.handling.doubled and len(pixels) == 1:
            return run(torch.cat([pixels, pixels.detach()]))[:1]
        return run(pixels)

    def gathered(self, received: Sequence[Tensor], count: int) -> Tensor:
        """A row for each image, from all that a hook received while `count` images went through."""
        if not self.handling.singly:
            return received[-1][:count] if self.handling.doubled else received[-1]
        calls = len(received) // count
        return torch.cat(list(received[calls - 1 :: calls]))

    def scores(self, pixels: Tensor, trail: Trail | None = None, *, remember: bool = False) -> Tensor:
        """The network's own scores, a row for each image. With `remember`, later passes look for them there."""
        if not (self.handling.switches_off or self.handling.takes_gradients):
            return self._scores(pixels, trail, remember)
        with gradients_kept(
            switches_off=self.handling.switches_off,
            takes_gradients=self.handling.takes_gradients,
        ):
            return self._scores(pixels, trail, remember)

    def _scores(self, pixels: Tensor, trail: Trail | None, remember: bool) -> Tensor:
        # Always a new tensor: some networks change their input in place.
        if self.normalises:
            inputs = (pixels.to(self.scale) * self.scale).add_(self.shift)
        else:
            inputs = pixels.to(self.scale, copy=True)
        with nullcontext() if trail is None else trail.following(inputs):
            output = self.network(inputs)
            if not isinstance(output, Tensor) or self.readout.output is not None:
                place = self.place or place_of_scores(output, len(pixels), self.readout, self.network)
                output = dict(parts_of(output))[place]
                if remember:
                    self.place = place
            return as_scores(output, len(pixels))

    def _logits(self, pixels: Tensor) -> Tensor:
        ending = self.ending
        if ending is None:
            scores = self.scores(pixels)
            if scores.shape[1] > 1 and self.readout.threshold is None:
                return scores.float()
            # Whether a single score is a probability shows only in how it is made.
            with global_state_kept():
                run, first = partial(self.scores, pixels[:2].detach()), Trail()
                ending = find_ending(run, first, run(first), self.readout.threshold)
            if ending.layout is None:
                return ending.logits(scores)
        if ending.layout is None:
            logits = ending.logits(self.scores(pixels))
        else:
            scores = self.scores(pixels, trail := Trail())
            logits = ending.logits(scores, (trail.behind(scores) or {}).values())
        # The network's own use of gradients must not show in what it hands back.
        if logits.is_inference():
            return logits.clone()
        return logits.detach() if logits.requires_grad and not torch.is_grad_enabled() else logits


class _Detaching(TorchFunctionMode):
    """Networks often keep their last activations, which deepcopy refuses while they have a graph."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return function(*args, **kwargs or {})


def private_copy(module: M) -> M:
    # A scripted function cannot be copied, and has no state to change.
    values = (value for layer in module.modules() for value in vars(layer).values())
    memo: dict[int, Any] = {id(each): each for each in values if isinstance(each, torch.jit.ScriptFunction)}
    try:
        # TorchScript copies its weights by cloning, which would tie them to the originals.
        with torch.no_grad(), _Detaching():
            return rebind(copy_with_idle_wrappers(module, memo), memo)
    except (RuntimeError, TypeError, pickle.PickleError) as error:
        raise InputError(f"Methods work on a copy of the model, and copy.deepcopy fails on it: {error}") from error
