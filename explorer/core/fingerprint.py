"""A digest of a model or a function as it is now: its code, its state, and all that its code can reach.

It holds no addresses, so another process finds the same one. Where it errs, it takes the same thing for another.
"""

import hashlib
import os
import uuid
import warnings
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn

from explorer.core.checksums import checksums
from explorer.core.code import is_installed, library_of, read_code
from explorer.core.contents import PLAIN, TypeOf, Unseen, class_contents, contents, is_dense

_MOST_OBJECTS = 500_000
_UNSEEN, _REACHED = "unseen: ", ", reached from your function "
_READS_VARIABLES = frozenset({"environ", "getenv"})
_READS_FILES = frozenset(
    {"open", "load", "load_file", "loadtxt", "genfromtxt", "fromfile", "read_text", "read_bytes", "read_csv", "imread"}
)


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    unseen: str = ""
    """What could not be looked into. The digest is then drawn at random, so that it matches no other."""

    @property
    def identity(self) -> str:
        """As results store it."""
        return f"{_UNSEEN}{self.unseen}; {self.digest}" if self.unseen else self.digest


def unseen_in(identity: str) -> str:
    return identity.removeprefix(_UNSEEN).rpartition(";")[0] if identity.startswith(_UNSEEN) else ""


def for_resuming(identity: str) -> str:
    """The same identity. If it will never be met again, the user hears so now, and not after a kill."""
    if unseen := unseen_in(identity):
        what, _, function = unseen.partition(_REACHED)
        way_out = "an object or a function, give it an attribute explorer_identity, such as its version"
        if function:
            what = f"your function {function}, and through it on {what}"
            name = function.replace("<lambda>", "your_function")
            way_out = (
                f'that function, set {name}.explorer_identity = "version 1", and change it when its results change'
            )
        warnings.warn(
            f"This run cannot be resumed: it depends on {what}, which could change unnoticed. The checkpoint keeps "
            f"none of that work. To vouch for {way_out}.",
            stacklevel=2,
        )
    return identity


def fingerprint(*things: Any, in_eval_mode: nn.Module | None = None) -> Fingerprint:
    """`in_eval_mode` is a network that is switched to that mode before use, so that its present one is no matter."""
    walk = _Walk([] if in_eval_mode is None else list(in_eval_mode.modules()))
    try:
        with torch.no_grad():
            return Fingerprint(walk.digest(things))
    except Unseen as unseen:
        return Fingerprint(uuid.uuid4().hex, f"{unseen}{walk.whence()}")


class _Walk:
    """Depth first, with a stack of its own, as Python's is too short for a linked list."""

    def __init__(self, switched: list[nn.Module]) -> None:
        self.switched = {id(each): each for each in switched}
        self.modes_matter = any(type(each).train is not nn.Module.train or "train" in vars(each) for each in switched)
        self.said: list[Any] = []
        self.tensors: list[Tensor] = []
        self.functions: list[FunctionType] = []
        self.reached_from: dict[FunctionType, FunctionType | None] = {}
        self.current: FunctionType | None = None
        self.words: set[str] = set()
        # Each object is held too, or a later one could be given its address.
        self.met: dict[object, tuple[int, Any]] = {}

    def digest(self, things: Any) -> str:
        self._take(things, is_shared=False)
        # What a function reaches is never copied, so a layer that is met from here on runs in the mode it is in.
        for function in self.functions:
            self.current = function
            if library_of(function) is None:
                self.words |= read_code(function.__code__).words
            self._take(self._opened(function), is_shared=True)
        modes = [each.training for each in self.switched.values()] if self.modes_matter else []
        said = repr([self.said, modes, self._named_outside()]).encode()
        return hashlib.sha256(said + checksums(self.tensors)).hexdigest()[:32]

    def whence(self) -> str:
        """Names the user's last function on the way to where the walk stands, as that is the one to vouch for."""
        way, function = [], self.current
        while function is not None:
            if library_of(function) is None:
                way.append(function)
            function = self.reached_from[function]
        own = [each for each in way if not is_installed(each.__globals__.get("__file__") or os.sep)] or way[-1:]
        return _REACHED + own[0].__qualname__.rpartition("<locals>.")[2] if own else ""

    def _take(self, things: Any, *, is_shared: bool) -> None:
        stack, say = list(things), self.said.append
        while stack:
            kind = type(thing := stack.pop())
            if kind in PLAIN:
                say(thing)
            elif kind is bytes:
                say(hashlib.sha256(thing).digest())
            elif kind in (tuple, frozenset, set):
                say((kind.__name__, len(thing)))
                stack += thing if kind is tuple else sorted(thing, key=repr)
            elif (key := (id(thing.kind),) if kind is TypeOf else id(thing)) in self.met:
                say([self.met[key][0]])
                self.modes_matter |= is_shared and key in self.switched
            else:
                self.met[key] = len(self.met), thing
                parts = self._parts(thing)
                say((kind.__name__, len(parts)))
                stack += parts
                if len(self.said) + len(stack) > _MOST_OBJECTS:
                    raise Unseen(f"more than {_MOST_OBJECTS:,} objects")

    def _parts(self, thing: Any) -> list[Any]:
        kind = type(thing)
        if kind is list:
            return thing
        if kind is dict or (kind is OrderedDict and not vars(thing)):
            return [*thing, *thing.values()]
        if kind is FunctionType:
            self.functions.append(thing)
            self.reached_from[thing] = self.current
            return []
        parts = self._opened(thing)
        if issubclass(kind, Tensor) and is_dense(thing):
            self.tensors.append(thing)
        if issubclass(kind, nn.Module) and id(thing) not in self.switched:
            parts.append(thing.training)
        return parts

    def _opened(self, thing: Any) -> list[Any]:
        try:
            return class_contents(thing.kind, builds=False) if type(thing) is TypeOf else contents(thing)
        except Unseen:
            raise
        except Exception as error:  # An object's own code can refuse in any way.
            raise Unseen(f"an object of type {type(thing).__name__}") from error

    def _named_outside(self) -> list[Any]:
        """The environment's variables and the files that the strings name, where the user's code reads such things."""
        reads_variables, reads_files = self.words & _READS_VARIABLES, self.words & _READS_FILES
        if not (reads_variables or reads_files):
            return []
        strings = self.words.union(each for each in self.said if type(each) is str)
        found: list[Any] = sorted(each for each in os.environ.items() if reads_variables and each[0] in strings)
        for name in sorted(strings | {value for _, value in found}) if reads_files else ():
            with suppress(OSError, ValueError, RuntimeError):
                if (path := Path(name).expanduser()).is_file():
                    found.append((name, path.stat().st_size, path.stat().st_mtime_ns))
        return found
