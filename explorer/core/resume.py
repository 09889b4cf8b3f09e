"""Keeping a long run's finished part in a file, from which the same call goes on."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import TypeVar

from explorer.core.errors import InputError
from explorer.core.fingerprint import for_resuming, unseen_in
from explorer.core.journal import RESUMED, note_resumption
from explorer.core.progress import Run
from explorer.core.result import Result, read_result
from explorer.core.storage import PathLike

R = TypeVar("R", bound=Result)


class _OtherRun(InputError):
    pass


def checkpointed(start: Callable[[R | None], Run[R]], kind: type[R], path: PathLike | None) -> Run[R]:
    """Run `start(earlier)`, where `earlier` is what the file holds, and save at each milestone and at the end.

    `start` asks `is_same_run` before it uses `earlier`.
    """
    if path is None:
        return (yield from start(None))
    file = Path(path).expanduser()
    earlier = read_result(file, [kind]) if file.exists() else None
    run, keeper = start(earlier), _Keeper(file, earlier)
    try:
        while True:
            progress = next(run)
            if progress.so_far is not None:
                if progress.is_milestone:
                    keeper.save(progress.so_far())
                progress = replace(progress, so_far=partial(keeper.explained, progress.so_far))
            yield progress
    except _OtherRun as error:
        raise InputError(
            f"The checkpoint {path} is from a run with {error}. Delete it, or name another file."
        ) from None
    except StopIteration as end:
        result = end.value
    keeper.save(result)
    return keeper.explained(lambda: result)


def is_same_run(earlier: Result, settings: dict[str, object], model_identity: str, *, same_inputs: bool) -> bool:
    """Other settings or inputs are surely a mistake, and are refused. Another identity may be the same model with a
    counter that has moved on, so that run starts again."""
    changed = [f"{name}={value}" for name, value in earlier.settings.items() if settings.get(name) != value]
    if changed or not same_inputs:
        raise _OtherRun(", ".join(changed) or "other images or another model")
    return earlier.model_identity == model_identity


class _Keeper:
    """Writes a run's file. One of another run is moved aside first."""

    def __init__(self, file: Path, earlier: Result | None) -> None:
        self.file, self.earlier_identity = file, None if earlier is None else earlier.model_identity
        self.aside: Path | None = None
        self.has_saved = False

    def save(self, result: Result) -> None:
        if not self.has_saved:
            for_resuming(result.model_identity)
            if self.earlier_identity == result.model_identity:
                note_resumption()
            elif self.earlier_identity is not None and self.file.exists():
                self._move_aside()
        self.has_saved = True
        result.save(self.file)

    def _move_aside(self) -> None:
        names = (self.file.with_stem(f"{self.file.stem}.earlier-{number}") for number in count(1))
        try:
            self.aside = self.file.rename(next(each for each in names if not each.exists()))
        except OSError as error:
            raise InputError(f"Could not move {self.file} aside: {error.strerror}.") from error

    def explained(self, build: Callable[[], R]) -> R:
        """The result, saying what became of the earlier work."""
        result = build()
        if self.earlier_identity is None:
            return result
        if self.earlier_identity == result.model_identity:
            return replace(result, warnings=[*result.warnings, RESUMED])
        unseen = unseen_in(result.model_identity)
        reason = f"changes to {unseen} cannot be seen" if unseen else "the checkpoint is for other code or state"
        note = f"Started again, as {reason}. The earlier file is kept as {(self.aside or self.file).name}."
        return replace(result, warnings=[*result.warnings, note])
