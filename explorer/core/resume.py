"""Keeping a long run's finished part in a file, from which the same call goes on."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from explorer.core.errors import InputError
from explorer.core.progress import Run
from explorer.core.result import Result, read_result
from explorer.core.storage import PathLike

R = TypeVar("R", bound=Result)


class _OtherRun(InputError):
    pass


def checkpointed(start: Callable[[R | None], Run[R]], kind: type[R], path: PathLike | None) -> Run[R]:
    """Run `start(earlier)`, where `earlier` is what the file holds, and save at each milestone and at the end."""
    if path is None:
        return (yield from start(None))
    run = start(read_result(path, [kind]) if Path(path).expanduser().exists() else None)
    try:
        while True:
            progress = next(run)
            if progress.is_milestone and progress.so_far is not None:
                progress.so_far().save(path)
            yield progress
    except _OtherRun as error:
        raise InputError(
            f"The checkpoint {path} is from a run with {error}. Delete it, or name another file."
        ) from None
    except StopIteration as end:
        end.value.save(path)
        return end.value


def check_same_run(earlier: Result, settings: dict[str, object], *, same_inputs: bool) -> None:
    changed = [f"{name}={value}" for name, value in earlier.settings.items() if settings.get(name) != value]
    if changed or not same_inputs:
        raise _OtherRun(", ".join(changed) or "other images or another model")
