"""Calling a public function by its name: to its end, or as a run that the caller drives a step at a time."""

import inspect
from collections.abc import Callable
from functools import wraps
from pkgutil import resolve_name
from typing import Any, TypeVar, cast

from explorer.core.errors import InputError
from explorer.core.options import no_such_option
from explorer.core.progress import Run
from explorer.run.execution import executed
from explorer.run.finish import finish
from explorer.verbs import VERBS

F = TypeVar("F", bound=Callable[..., Any])


def start(name: str, /, *positional: Any, **arguments: Any) -> Run[Any]:
    """Its options are checked at once, and the work begins with the first step."""
    verb = VERBS[name]
    run = resolve_name(f"explorer.{verb.run}")
    own = [each for each in inspect.signature(run).parameters if each != "settings"]
    known = [*own, *verb.settings.options(), *verb.execution]
    if unknown := arguments.keys() - known:
        raise InputError(no_such_option(min(unknown), dict.fromkeys(known)))
    execution = {each: arguments.pop(each) for each in verb.execution if each in arguments}
    given = {each: arguments.pop(each) for each in own if each in arguments}
    settings = {"settings": verb.settings(**arguments)} if verb.settings.options() else {}
    return executed(run(*positional, **given, **settings), **execution)


def verb(declared: F) -> F:
    """Gives a signature of `api.py` its body."""
    name, parameters = declared.__name__, inspect.signature(declared).parameters
    positional = [key for key, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]

    @wraps(declared)
    def call(*values: Any, **arguments: Any) -> Any:
        # For Python's own message about an argument that is missing, surplus or given twice.
        declared(*values, **{key: each for key, each in arguments.items() if key in parameters})
        return finish(start(name, **dict(zip(positional, values, strict=False)), **arguments), name)

    return cast(F, call)
