"""Noticing random draws as they are made. Repeating a pass would miss those that change the output now and then."""

import os
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.core.trail import OperatorWatch, tensors_in

_KINDS = (torch.Generator, random.Random, np.random.RandomState, np.random.Generator)
# torch draws from its global generators or from one that it is handed, and the others are this watch itself.
_UNSEARCHED = ("torch.", "explorer.core.", "contextlib", "importlib")
# As far as `self.settings.generators[0]`, or `np.random.rand` and the generator behind that.
_DEPTH, _ITEMS = 4, 16


class DrawWatch:
    """Finds the generators that a network's code names, and tells whether a pass in this thread moves them on."""

    def __init__(self, device: torch.device) -> None:
        has_generator = {"cuda": torch.cuda.is_initialized(), "mps": torch.backends.mps.is_built()}
        self._accelerators = [device] if has_generator.get(device.type) else []
        self.has_drawn = self.uses_torchs_generator = False
        self._generators: dict[int, Any] = {}
        self._took_entropy = False

    def run(self, one_pass: Callable[[], Tensor]) -> Tensor:
        if self.has_drawn:
            return one_pass()
        before = self._torch_state(), self._states()
        with self._searching():
            output = one_pass()
        if self._took_entropy or (self._torch_state(), self._states()) != before:
            self.has_drawn = self._draws_afresh(one_pass)
        return output

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Put every known generator back afterwards, so that the next pass makes the same draws."""
        states = [(each, _state(each)) for each in self._generators.values()]
        devices = self._accelerators
        try:
            with torch.random.fork_rng(devices, device_type=devices[0].type if devices else "cuda"):
                yield
        finally:
            for generator, state in states:
                _set_state(generator, state)

    def _draws_afresh(self, one_pass: Callable[[], Tensor]) -> bool:
        """A second pass clears a network that seeds its own generator, or draws once to set itself up."""
        torch_state, states = self._torch_state(), self._states()
        # Another thread can move torch's generators too, so the draw has to be seen here.
        with _TorchDraws(self._torch_state) as seen, self._searching():
            one_pass()
        self.uses_torchs_generator |= bool(seen.drawn)
        moved = not states.items() <= self._states().items()
        return self._took_entropy or moved or (seen.has_drawn and self._torch_state() != torch_state)

    def _torch_state(self) -> bytes:
        states = [torch.get_device_module(each).get_rng_state(each) for each in self._accelerators]
        return torch.cat([torch.get_rng_state(), *states]).numpy().tobytes()

    def _states(self) -> dict[int, bytes]:
        return {key: _state(each) for key, each in self._generators.items()}

    @contextmanager
    def _searching(self) -> Iterator[None]:
        self._took_entropy = False
        previous: Any = sys.getprofile()
        sys.setprofile(self._on_event)
        try:
            yield
        finally:
            sys.setprofile(previous if callable(previous) else None)
            if not callable(previous) and hasattr(previous, "enable"):
                # cProfile, before Python 3.12.
                previous.enable()

    def _on_event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            if called is os.urandom or (called.__name__ == "seed" and _seeds_from_entropy(called, frame)):
                self._took_entropy |= not _is_making_a_name(frame)
        elif event == "return" and not _module_of(frame).startswith(_UNSEARCHED) and not _is_making_a_name(frame):
            names = frame.f_code.co_names
            named = (frame.f_globals[name] for name in names if name in frame.f_globals)
            self._search([*frame.f_locals.values(), *named], names, _DEPTH, set())

    def _search(self, values: Iterable[Any], names: tuple[str, ...], depth: int, seen: set[int]) -> None:
        for value in values:
            kind = type(value)
            if issubclass(kind, _KINDS):
                # SystemRandom has no state, and shows by its call to the operating system.
                if not issubclass(kind, random.SystemRandom) and value is not torch.default_generator:
                    self._generators[id(value)] = value
            elif depth and not issubclass(kind, Tensor | str | int | float) and id(value) not in seen:
                seen.add(id(value))
                self._search(_within(value, names), names, depth - 1, seen)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_making_a_name(frame: FrameType) -> bool:
    """A temporary file's name is drawn, as where a purifier saves a JPEG, but has no say in the output."""
    while _module_of(frame) == "random" and frame.f_back is not None:
        frame = frame.f_back
    return _module_of(frame) in ("tempfile", "uuid")


def _within(value: Any, names: tuple[str, ...]) -> list[Any]:
    """What code that uses these names could reach from a value. None of the value's own code is run."""
    kind = type(value)
    if kind in (list, tuple, dict):
        return list(islice(value.values() if kind is dict else value, _ITEMS))
    if kind is partial:
        return [value.func, value.args, value.keywords]
    if kind.__name__ in ("method", "builtin_function_or_method"):
        return [value.__self__]
    spaces = [vars(each) for each in kind.__mro__[:-1]]
    with suppress(AttributeError, TypeError):
        spaces.append(object.__getattribute__(value, "__dict__"))
        if issubclass(kind, nn.Module):
            spaces.append(value._modules)
    return [space[name] for space in spaces for name in names if name in space]


def _seeds_from_entropy(seed: Any, frame: FrameType) -> bool:
    owner = getattr(seed, "__self__", None)
    # `a` is what `random.Random.seed` calls its argument.
    return isinstance(owner, torch.Generator) or (isinstance(owner, random.Random) and frame.f_locals.get("a") is None)


class _TorchDraws(OperatorWatch):
    """Noise whose scale is set to zero, as in the first row of a sweep, is drawn but does not count."""

    def __init__(self, state: Callable[[], bytes]) -> None:
        super().__init__()
        self.state = state
        self.drawn: dict[int, Tensor] = {}
        self.zeroed: set[int] = set()
        self.used: set[int] = set()

    @property
    def has_drawn(self) -> bool:
        return bool(self.drawn.keys() - (self.zeroed - self.used))

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.overloadpacket.__name__.rstrip("_"), kwargs or {}
        if name == "detach":
            # torch hands out a detached twin of a new tensor that a watch has kept.
            twin = function(*args)
            if self.drawn.pop(id(args[0]), None) is not None:
                self.drawn[id(twin)] = twin
            return twin
        read = {id(each) for each in tensors_in([*args, *kwargs.values()])} & self.drawn.keys()
        is_zeroing = name == "mul" and any(_is_zero(each) for each in args if id(each) not in read)
        (self.zeroed if is_zeroing else self.used).update(read)
        # Attention bears the tag even when it has no dropout, so the tag alone proves nothing.
        before = self.state() if torch.Tag.nondeterministic_seeded in function.tags else None
        output = function(*args, **kwargs)
        if before is not None and self.state() != before:
            self.drawn |= {id(each): each for each in tensors_in([output])}
        return output


def _is_zero(factor: Any) -> bool:
    return (not isinstance(factor, Tensor) or factor.numel() == 1) and bool(factor == 0)


def _state(generator: Any) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.getstate() if isinstance(generator, random.Random) else generator.get_state(False))


def _set_state(generator: Any, state: bytes) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = pickle.loads(state)
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(pickle.loads(state))
