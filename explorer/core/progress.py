"""Long work is a generator of `Progress` that returns its result.

Whoever drives it decides how progress is shown, and cancels by not asking for the next step. Methods
yield at least once a second, and never inside `no_grad` or autocast.
"""

import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

import torch

from explorer.core.draws import global_state_kept
from explorer.core.journal import note_interruption, say_if_resumed

with warnings.catch_warnings():
    # A notebook without ipywidgets gets a bar of text, which is no cause for a red box.
    warnings.filterwarnings("ignore", "IProgress not found")
    from tqdm.auto import tqdm

R = TypeVar("R")

PART = "This is only the finished part of a run that was interrupted."
"""Among the warnings of a result that was saved after Ctrl-C."""
_INTERRUPTED: ContextVar[list[str] | None] = ContextVar("interrupted", default=None)


@dataclass(frozen=True)
class Progress(Generic[R]):
    done: float
    total: float
    so_far: Callable[[], R] | None = None
    """Builds a result from the work that is finished. None until there is some."""
    is_milestone: bool = False
    """True where a run can later resume from what `so_far` builds."""

    @property
    def fraction(self) -> float:
        return self.done / self.total


Run = Generator[Progress[R], None, R]


@overload
def within(work: Generator[float, None, R], start: float, width: float) -> Generator[float, None, R]: ...  # type: ignore[overload-overlap]
@overload
def within(work: Iterator[float], start: float, width: float) -> Generator[float, None, None]: ...
def within(work: Iterator[float], start: float, width: float) -> Generator[float, None, Any]:
    """Report a part's share done as a stretch of the whole, and return what the part returns."""
    try:
        while True:
            yield start + width * next(work)
    except StopIteration as end:
        return end.value


def reported(work: Generator[float, None, R]) -> Generator[Progress[Any], None, R]:
    """A run from work that yields the share that is done."""
    try:
        while True:
            yield Progress(next(work), 1)
    except StopIteration as end:
        return end.value


def stage(
    run: Run[R], start: float, width: float, total: float = 1, so_far: Callable[[], Any] | None = None
) -> Generator[Progress[Any], None, R]:
    """As `within`, for a run that is a part of a longer one."""
    try:
        while True:
            yield Progress(start + width * next(run).fraction, total, so_far)
    except StopIteration as end:
        return end.value


def last_stage(run: Run[R], start: float, total: float) -> Run[R]:
    """As `stage`, for the run that gives the longer one's result, and so its finished part too."""
    try:
        while True:
            step = next(run)
            yield Progress(start + (total - start) * step.fraction, total, step.so_far)
    except StopIteration as end:
        return end.value


def outcome(work: Generator[Any, None, R]) -> R:
    """Drive work to its end, where nobody watches."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value


@contextmanager
def noting_interruptions() -> Iterator[list[str]]:
    """For a caller that must tell a part from the whole: lists what Ctrl-C cuts short, in place of a warning."""
    token = _INTERRUPTED.set(activities := list[str]())
    try:
        yield activities
    finally:
        _INTERRUPTED.reset(token)


def finish(run: Run[R], activity: str) -> R:
    """Drive a run to its end under a progress bar. After Ctrl-C, return the part that is finished."""
    latest = None
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    with (
        tqdm(total=1000, desc=activity, bar_format=layout, delay=1.5, leave=False, mininterval=0.5) as bar,
        global_state_kept(),
        torch.inference_mode(False),
    ):
        try:
            while True:
                latest = next(run)
                bar.update(int(1000 * latest.fraction) - bar.n)
        except StopIteration as end:
            return say_if_resumed(end.value)
        except KeyboardInterrupt:
            if latest is None or latest.so_far is None:
                raise
            note_interruption()
            if (activities := _INTERRUPTED.get()) is not None:
                activities.append(activity)
            else:
                warnings.warn(f"{activity} was interrupted; the result holds the finished part.", stacklevel=3)
            return say_if_resumed(latest.so_far())
