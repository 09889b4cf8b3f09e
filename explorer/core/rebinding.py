"""Making the functions of a deep copy refer to the copy.

`copy.deepcopy` shares functions. A patched forward that closes over the network would go on running the user's own
layers, in whatever mode they are in, and a hook would leave its findings where the copy does not look.
"""

from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

from torch import nn

from explorer.core.code import library_of, read_code

M = TypeVar("M", bound=nn.Module)


def rebind(copied: M, copies: dict[int, Any]) -> M:
    """`copies` is the memo with which `copy.deepcopy` made `copied`: for an object's id, what stands for it."""
    for layer in copied.modules():
        holders: list[Any] = [vars(layer), *(each for each in vars(layer).values() if isinstance(each, dict | list))]
        for holder in holders:
            for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
                if type(value) in (FunctionType, MethodType, partial):
                    holder[key] = _rebound(value, copies)
    return copied


def _rebound(value: Any, copies: dict[int, Any]) -> Any:
    """The value itself, unless it leads to something that was copied."""
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is MethodType:
        parts = _all_rebound((value.__func__, value.__self__), copies)
        return value if parts is None else MethodType(*parts)
    if type(value) is partial:
        parts = _all_rebound((value.func, *value.keywords.values(), *value.args), copies)
        if parts is None:
            return value
        keywords = dict(zip(value.keywords, parts[1:], strict=False))
        return partial(parts[0], *parts[1 + len(keywords) :], **keywords)
    if type(value) is FunctionType:
        # First as itself, for a function that calls itself. The memo's own list keeps the id from being reused.
        copies[id(value)] = value
        copies.setdefault(id(copies), []).append(value)
        copies[id(value)] = _function_rebound(value, copies)
        return copies[id(value)]
    return value


def _all_rebound(values: tuple[Any, ...], copies: dict[int, Any]) -> tuple[Any, ...] | None:
    """None where none has changed."""
    found = tuple(_rebound(each, copies) for each in values)
    return None if all(new is old for new, old in zip(found, values, strict=True)) else found


def _function_rebound(function: FunctionType, copies: dict[int, Any]) -> FunctionType:
    def changed(named: dict[Any, Any]) -> dict[Any, Any]:
        return {name: new for name, old in named.items() if (new := _rebound(old, copies)) is not old}

    cells, held, names = function.__closure__ or (), {}, function.__globals__
    for place, cell in enumerate(cells):
        with suppress(ValueError):
            held[place] = cell.cell_contents
    code = read_code(function.__code__)
    # With globals of its own, what a function wrote there would reach no other.
    chains = () if library_of(function) or code.writes_globals else code.chains
    read = changed({name: names[name] for name, *_ in chains if name in names})
    held, keywords = changed(held), changed(function.__kwdefaults__ or {})
    defaults = _all_rebound(function.__defaults__ or (), copies)
    if not (read or held or keywords or defaults):
        return function
    rebound = FunctionType(
        function.__code__,
        names | read if read else names,
        function.__name__,
        defaults or function.__defaults__,
        tuple(CellType(held[place]) if place in held else cell for place, cell in enumerate(cells)),
    )
    rebound.__kwdefaults__ = function.__kwdefaults__ and function.__kwdefaults__ | keywords
    vars(rebound).update(vars(function))
    return rebound
