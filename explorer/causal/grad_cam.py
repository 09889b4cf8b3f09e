"""Grad-CAM (Selvaraju et al., 2017), and finding the layer to take it at."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.causal.layouts import ChannelAxes, Layout, constant_tokens, is_for_one_image, layouts_of, possible_grids
from explorer.core.device import full_precision
from explorer.core.draws import global_state_kept, stream
from explorer.core.errors import InputError, did_you_mean
from explorer.core.hooks import forward_hook
from explorer.core.runner import Runner


class GradCam:
    def __init__(self, runner: Runner, layer: str | None) -> None:
        self.runner = runner
        with torch.enable_grad(), full_precision(runner.device), global_state_kept():
            search = _Search(runner)
            self.layer, self.layout = search.default() if layer is None else search.named(layer)

    def __call__(self, image: Tensor, explained: int) -> Tensor:
        """(1, H, W): each channel is weighed by its mean gradient, and what speaks against the class is dropped."""
        with torch.enable_grad(), full_precision(self.runner.device):
            logits, calls = _watched(self.runner, image, [self.layer])
            output = calls[-1].output
            (slope,) = torch.autograd.grad(logits[0, explained], output, materialize_grads=True)
        features, slope = (self.layout.as_map(each.detach().float()) for each in (output, slope))
        coarse = (slope.mean((1, 2), keepdim=True) * features).sum(0).relu()
        return F.interpolate(coarse[None, None], image.shape[2:], mode="bilinear")[:, 0]


@dataclass(frozen=True, eq=False)
class _Call:
    name: str
    layer: nn.Module
    given: Any
    output: Tensor
    passed_on: Tensor


def _watched(runner: Runner, image: Tensor, names: list[str]) -> tuple[Tensor, list[_Call]]:
    """The logits, and what these layers gave that could be a map, in the order in which they finished."""
    calls = []

    def watch(name: str, layer: nn.Module, given: Any, returned: Any) -> Any:
        output = returned[0] if type(returned) is tuple and returned else returned
        if not isinstance(output, Tensor) or not output.is_floating_point():
            return None
        # A network that fails on one image gets a copy beside it.
        is_doubled = runner.plain.handling.doubled and output.shape[:1] == (2,)
        output, *copy = output.split(1) if is_doubled else (output,)
        if not is_for_one_image(output):
            return None
        # The graph may start here, so a step before it that has no gradient, such as rounding, is no obstacle.
        output = output if output.requires_grad else output.detach().requires_grad_()
        # A copy goes on, as the next layer may work in place.
        calls.append(call := _Call(name, layer, given, output, output.clone()))
        passed_on = torch.cat([call.passed_on, *copy]) if copy else call.passed_on
        return (passed_on, *returned[1:]) if type(returned) is tuple else passed_on

    with ExitStack() as hooks:
        # The plain path, as folding BatchNorm changes what a layer returns.
        for name in names:
            layer = runner.plain.network.get_submodule(name)
            hooks.enter_context(forward_hook(layer, partial(watch, name, layer)))
        return runner.plain(image), calls


class _Search:
    """Which layers give a map that the logits depend on, as two passes over noise show."""

    def __init__(self, runner: Runner) -> None:
        if isinstance(runner.plain.network, torch.jit.ScriptModule):
            raise InputError(
                "Grad-CAM cannot read TorchScript's layers. Give the module itself, or use integrated gradients."
            )
        layers = runner.plain.network.named_modules()
        self.names = [name for name, layer in layers if name and not isinstance(layer, torch.jit.ScriptModule)]
        draws = stream(0, "grad-cam")
        probes = torch.rand(2, 1, *runner.shape, generator=draws).to(runner.device)
        with ChannelAxes() as self.channels:
            logits, self.calls = _watched(runner, probes[0], self.names)
        with torch.no_grad():
            others = _watched(runner, probes[1], self.names)[1]
        self.score = (logits * torch.randn(logits.shape, generator=draws).to(logits)).sum()
        flat = (each for each in self.calls if each.output.ndim == 4 and _is_2d(each.layer))
        self.grids = possible_grids([(each.output.shape[2], each.output.shape[3]) for each in flat], runner.shape[1:])
        self.constants: list[Tensor] = []
        self.fixed: set[_Call] = set()
        for call, other in zip(self.calls, others, strict=False):
            if torch.equal(call.output, other.output):
                self.fixed.add(call)
            for a, b in ((call.given, other.given), (call.output, other.output)):
                if all(isinstance(each, Tensor) and each.ndim == 3 for each in (a, b)) and a.shape == b.shape:
                    self.constants.append(constant_tokens(a, b).cpu())

    def default(self) -> tuple[str, Layout]:
        if (found := next(self._suitable(), None)) is None:
            raise InputError(
                "Grad-CAM needs a convolutional network or a vision transformer, and no layer of this model gives a "
                "map that its logits have a gradient in. Name one with layer=, or use integrated gradients."
            )
        return found

    def named(self, name: str) -> tuple[str, Layout]:
        if name not in self.names:
            problem = f"The model has no layer {name!r}.{did_you_mean(str(name), self.names)}"
        elif (call := self._last_calls().get(name)) is None or (layout := self._layout(call)) is None:
            problem = f"The layer {name!r} gives no map over the image: neither rows and columns, nor a token a patch."
        elif not self._matters(call, layout):
            problem = f"The logits have no gradient in the map of {name!r}, as when only a class token is read from it."
        else:
            return name, layout
        default = next(self._suitable(), None)
        raise InputError(problem + ("" if default is None else f" The default is {default[0]!r}."))

    def _last_calls(self) -> dict[str, _Call]:
        return {each.name: each for each in self.calls}

    def _suitable(self) -> Iterator[tuple[str, Layout]]:
        """From the last layer back. A block finishes after its parts, so its sum comes before any one branch.

        Where only a class token is read, that leads to the norm before the last attention.
        """
        last_calls, width = self._last_calls(), None
        first_learnt = next((place for place, each in enumerate(self.calls) if _has_weights(each.layer)), None)
        for call in reversed([] if first_learnt is None else self.calls[first_learnt:]):
            # A linear layer's map is a branch, such as attention's keys. The others are a map that came before.
            if last_calls[call.name] is not call or isinstance(call.layer, nn.Linear) or self._only_passes_on(call):
                continue
            if (layout := self._layout(call)) is None or (layout.patches is not None and not layout.channels_last):
                continue
            channels = len(layout.as_map(call.output))
            width = width or channels
            if (layout.patches is None or channels == width) and self._matters(call, layout):
                yield call.name, layout

    def _only_passes_on(self, call: _Call) -> bool:
        """Pooling, dropout and the like, and a block that ends in pooling."""
        if isinstance(call.layer, nn.Identity | nn.Dropout | nn.Flatten) or _is_pooling(call.layer):
            return True
        inner = next((each for each in self.calls if each.passed_on is call.output), None)
        return inner is not None and (
            _is_pooling(inner.layer) or (_has_parts(inner.layer) and self._only_passes_on(inner))
        )

    def _layout(self, call: _Call) -> Layout | None:
        layouts = [] if call in self.fixed else layouts_of(call.output, self.grids, self.constants)
        are_last = self.channels.are_last(call.output)
        return min(layouts, key=lambda each: each.channels_last != are_last, default=None)

    def _matters(self, call: _Call, layout: Layout) -> bool:
        if not self.score.requires_grad:
            return False
        (slope,) = torch.autograd.grad(self.score, call.output, retain_graph=True, materialize_grads=True)
        return bool(layout.as_map(slope).any())


def _is_2d(layer: nn.Module) -> bool:
    """By torch's convention such a layer gives (batch, channels, rows, columns)."""
    return isinstance(layer, nn.Conv2d) or type(layer).__name__.endswith("2d")


def _has_parts(layer: nn.Module) -> bool:
    return next(layer.children(), None) is not None


def _has_weights(layer: nn.Module) -> bool:
    return next(layer.parameters(), None) is not None


def _is_pooling(layer: nn.Module) -> bool:
    return "Pool" in type(layer).__name__ and not _has_weights(layer)
