"""What an object is made of, one level down: all that could decide what a model or a function returns."""

import builtins
import copyreg
import io
import os
import random
import re
import sys
import threading
import weakref
import zipfile
from collections.abc import Iterator
from functools import cached_property, partial
from importlib.util import find_spec, resolve_name
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.core.code import is_installed, library_of, read_code, release
from explorer.core.options import Settings

PLAIN = frozenset({type(None), bool, int, float, complex, str, torch.dtype, torch.device, torch.Size, range})

_STAND_IN = "explorer_identity"
_REACH_OUTSIDE = frozenset(
    {"socket", "_socket", "http", "urllib", "urllib3", "requests", "httpx", "aiohttp", "grpc", "xmlrpc"}
    | {"subprocess", "multiprocessing", "ctypes", "sqlite3", "_sqlite3"}
)
_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__", "_abc_impl", "__abstractmethods__"}
    | {"__annotations__", "__annotate_func__", "__annotations_cache__", "__firstlineno__", "__static_attributes__"}
    | {"__orig_bases__", "__parameters__", "__dataclass_fields__", "__dataclass_params__", "__hash__"}
    | {"___needs_generation_tag_patch"}  # torch.compile leaves it on nn.Module.
)
_DESCRIPTORS = (
    GetSetDescriptorType | MemberDescriptorType | MethodDescriptorType | ClassMethodDescriptorType
) | WrapperDescriptorType
_LOCKS = type(threading.Lock()), type(threading.RLock())
_HOOK_TABLES = frozenset(name for name, each in vars(nn.Module()).items() if "hooks" in name and each is not None)


class Unseen(Exception):
    """What cannot be looked into, in words that follow "it depends on"."""


class TypeOf:
    """The class of an instance, whose `__init__` has had its say in that instance."""

    def __init__(self, kind: type) -> None:
        self.kind = kind


def contents(thing: Any) -> list[Any]:
    """Raises `Unseen`, or whatever the object's own pickling raises."""
    kind = type(thing)
    if issubclass(kind, type):
        return class_contents(thing, builds=True)
    if issubclass(kind, ModuleType):
        names = {} if library_of(thing) else {key: each for key, each in vars(thing).items() if key[:2] != "__"}
        return [names or _within_reach(thing.__name__)]
    if issubclass(kind, Settings):
        # Its class holds pydantic's compiled validators, which decide nothing once the values are there.
        return [kind.__name__, vars(thing)]
    if hasattr(kind, _STAND_IN) or _STAND_IN in _attributes(thing):
        return [TypeOf(kind), getattr(thing, _STAND_IN), _outline(thing)]
    if kind is FunctionType:
        return _function_contents(thing)
    if isinstance(thing, nn.Module):
        return [TypeOf(kind), module_state(thing)]
    if isinstance(thing, Tensor):
        return [TypeOf(kind), str(thing.dtype), thing.shape, _attributes(thing), *_tensor_contents(thing)]
    return [TypeOf(kind), *_object_contents(thing)]


def _outline(thing: Any, depth: int = 3) -> Any:
    """What tells two functions apart even where one value vouches for both: names, code and plain values bound in."""
    if _is_setting(thing):
        return thing
    if type(thing) is FunctionType:
        own: Any = thing.__module__, thing.__qualname__, read_code(thing.__code__).digest
        bound = [*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values()]
        bound += [value for cell in thing.__closure__ or () for value in _held_by(cell)]
    elif isinstance(thing, partial):
        own, bound = tuple(thing.keywords), [thing.func, *thing.args, *thing.keywords.values()]
    elif type(thing) is MethodType:
        own, bound = None, [thing.__func__]
    elif type(thing) is BuiltinFunctionType or issubclass(type(thing), type):
        return thing.__module__, thing.__qualname__
    else:
        own, bound = type(thing).__qualname__, [_attributes(thing).get("__wrapped__")]
    return own, tuple(_outline(each, depth - 1) for each in bound if depth)


def is_dense(tensor: Tensor) -> bool:
    """Whether its bytes are its values."""
    is_special = tensor.is_quantized or tensor.is_meta or tensor.is_nested or hasattr(tensor, "__tensor_flatten__")
    return tensor.layout == torch.strided and not is_special


def _tensor_contents(tensor: Tensor) -> list[Any]:
    if tensor.is_quantized:
        return [tensor.int_repr(), tensor.dequantize()]
    if hasattr(tensor, "__tensor_flatten__"):
        return [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    if tensor.is_mkldnn:
        return [tensor.to_dense()]
    if tensor.layout != torch.strided:
        entries = tensor.detach().to_sparse_coo().coalesce()
        return [entries.indices(), entries.values()]
    return list(tensor.unbind()) if tensor.is_nested else []


def module_state(module: nn.Module) -> dict[str, Any]:
    """All but its mode. Not by `__getstate__`, which may leave out a setting, or refuse."""
    held = vars(module)
    state = {name: each for name, each in held.items() if name not in _HOOK_TABLES and name != "training"}
    if isinstance(module, torch.jit.ScriptModule):
        state = {"compiled": _torchscript(module)}
    elif isinstance(module, torch.fx.GraphModule):
        # Its class holds the code that was made from the graph.
        state = {name: each for name, each in state.items() if name not in ("_graph", "meta", "_tracer_extras")}
    elif "_orig_mod" in state.get("_modules", ()):
        state = {"compiled": module._orig_mod}
    # `module.compile()` changes the speed alone.
    state.pop("_compiled_call_impl", None)
    return state | _hooks({name: held[name] for name in _HOOK_TABLES if held.get(name)})


def global_hooks() -> dict[str, Any]:
    tables = vars(nn.modules.module).items()
    return _hooks({name: each for name, each in tables if name.startswith("_global_") and isinstance(each, dict)})


def _hooks(tables: dict[str, dict[int, Any]]) -> dict[str, Any]:
    """By their order, and not by their keys, which count every hook that the process has made."""
    places: dict[int, int] = {}
    return {
        name: [(places.setdefault(key, len(places)), hook) for key, hook in tables[name].items()]
        for name in sorted(tables)
    }


def _torchscript(compiled: Any) -> list[bytes]:
    """Its code, constants and attributes, as it would save them."""
    with zipfile.ZipFile(io.BytesIO(compiled.save_to_buffer())) as archive:
        kept = [name for name in archive.namelist() if not name.endswith(("debug_pkl", "serialization_id"))]
        return [_constants_sorted(archive.read(name)) if name.endswith(".py") else archive.read(name) for name in kept]


def _constants_sorted(source: bytes) -> bytes:
    """TorchScript lists them in the order of a set."""
    return re.sub(rb"(?m)(^  \w+ : Final\[.*\n)+", lambda run: b"".join(sorted(run[0].splitlines(True))), source)


def _object_contents(thing: Any) -> list[Any]:
    kind = type(thing)
    if isinstance(thing, np.ndarray) and kind.__reduce__ is np.ndarray.__reduce__:
        values = thing.tolist() if thing.dtype.hasobject else thing.tobytes()
        return [str(thing.dtype), thing.shape, values, _attributes(thing)]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, BuiltinFunctionType):
        # pybind11 binds a plain function to a record of its own.
        is_free = re.search("pybind11|PyCapsule", type(thing.__self__).__name__)
        return [thing.__name__, None if is_free else thing.__self__]
    if isinstance(thing, staticmethod | classmethod):
        return [thing.__func__]
    if isinstance(thing, property):
        return [thing.fget, thing.fset]
    if isinstance(thing, cached_property):
        return [thing.func]
    if isinstance(thing, _DESCRIPTORS):
        return [thing.__qualname__]
    if isinstance(thing, weakref.ref):
        return [thing()]
    if kind is MappingProxyType:
        return [dict(thing)]
    if isinstance(thing, PurePath | np.dtype | torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return [str(thing)]
    if isinstance(thing, torch.jit.ScriptFunction):
        return [_torchscript(thing)]
    if isinstance(thing, torch.ScriptObject):
        return [thing.__getstate__()]
    if isinstance(thing, _LOCKS) or any(thing is each for each in _surroundings()):
        return []
    if library_of(kind) is None and _is_pure_python(kind):
        return [object.__getstate__(thing)]
    return _as_pickled(thing)


def _surroundings() -> list[Any]:
    """What belongs to the process, and to no model. The variables that code names are looked up apart."""
    return [sys.stdout, sys.stderr, os.environ, random._inst, np.random.mtrand._rand, torch.default_generator]  # type: ignore[attr-defined]


def _is_pure_python(kind: type) -> bool:
    """A compiled class with state of its own has a `__new__` of its own."""
    return not any(isinstance(vars(each).get("__new__"), BuiltinFunctionType) for each in kind.__mro__[:-1])


def _as_pickled(thing: Any) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(thing))
    reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced, _attributes(thing).get("__wrapped__")]
    parts = [list(each) if place > 2 and isinstance(each, Iterator) else each for place, each in enumerate(reduced)]
    return parts if library_of(type(thing)) else [*parts, _attributes(thing)]


def _attributes(thing: Any) -> dict[str, Any]:
    try:
        return object.__getattribute__(thing, "__dict__")
    except AttributeError:
        return {}


def class_contents(kind: type, *, builds: bool) -> list[Any]:
    """`builds` where code names the class, and so may make instances."""
    held = {name: each for name, each in vars(kind).items() if name not in _BOOKKEEPING}
    bases = [each if builds else TypeOf(each) for each in kind.__bases__]
    if not builds:
        held.pop("__init__", None)
    if (library := library_of(kind)) is None:
        return [kind.__name__, bases, sorted(held.items())]
    # A library's class is known by its release, with its settings and whatever has been patched into it.
    is_layer = issubclass(kind, nn.Module)
    kept = {
        name: each
        for name, each in held.items()
        if _is_users(each) or (is_layer and (name == "forward" or _is_setting(each)))
    }
    return [_released(kind.__module__, library), kind.__qualname__, bases, sorted(kept.items())]


def _function_contents(function: FunctionType) -> list[Any]:
    code, library = read_code(function.__code__), library_of(function)
    cells = [_held_by(each) for each in function.__closure__ or ()]
    found = [code.digest, function.__defaults__, function.__kwdefaults__, cells]
    read = [_resolved(function, chain) for chain in code.chains]
    if library is not None:
        named = _released(function.__globals__["__name__"], library)
        return [named, *found, [each for each in read if _is_setting(each) or _is_users(each)]]
    if names := [each.__name__ for each in (eval, exec, globals, input) if any(each is value for value in read)]:
        raise Unseen(f"a call of {names[0]}() in {function.__name__}")
    imported = [_imported(function, name, taken) for name, taken in code.imports]
    return [*found, read, imported, vars(function)]


def _held_by(cell: Any) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:
        return []


def _resolved(function: FunctionType, chain: tuple[str, ...]) -> Any:
    """Through modules only. Of any other object, all is taken."""
    found = function.__globals__.get(chain[0], vars(builtins).get(chain[0]))
    for name in chain[1:]:
        if not issubclass(type(found), ModuleType):
            break
        found = vars(found)[name] if name in vars(found) else getattr(found, name, None)
    return found


def _imported(function: FunctionType, name: str, taken: tuple[str, ...]) -> Any:
    name = resolve_name(name, function.__globals__.get("__package__"))
    package = name.partition(".")[0]
    top, module = sys.modules.get(package), sys.modules.get(name)
    if top is not None and library_of(top):
        return _within_reach(name)
    if module is not None and all(hasattr(module, each) for each in taken):
        return [getattr(module, each) for each in taken] or [top, module]
    # Only to see where it lies: importing would run code that the model may never reach.
    spec = find_spec(package)
    if spec is None or (spec.origin and (not spec.has_location or is_installed(spec.origin))):
        return _within_reach(name)
    raise Unseen(f"{name}, which {function.__name__} has yet to import")


def _is_setting(value: Any) -> bool:
    return type(value) in PLAIN or (type(value) is tuple and all(map(_is_setting, value)))


def _is_users(value: Any) -> bool:
    """Whether it is the user's code, bare or in one of the usual wrappers."""
    kind = type(value)
    if kind is FunctionType:
        return library_of(value) is None or _is_users(vars(value).get("__wrapped__"))
    if kind in (staticmethod, classmethod, MethodType):
        return _is_users(value.__func__)
    if kind is property:
        return _is_users(value.fget)
    if kind.__module__ == "functools":
        return _is_users(getattr(value, "func", None))
    return library_of(value if issubclass(kind, type) else kind) is None


def _released(module: str, library: str) -> str:
    return _within_reach(module) + release(library, module.partition(".")[0])


def _within_reach(module: str) -> str:
    if (package := module.partition(".")[0]) in _REACH_OUTSIDE:
        raise Unseen(f"what lies outside this process, through {package}")
    return module
