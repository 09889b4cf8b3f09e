"""Long work is a generator of `Progress` that returns its result.

Whoever drives it decides how progress is shown, and cancels by not asking for the next step. Methods
yield at least once a second, and never inside `no_grad` or autocast.
"""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

R = TypeVar("R")


@dataclass(frozen=True)
class Progress:
    done: float
    total: float = 1
    so_far: Callable[[], Any] | None = None
    """Builds a result from the work that is finished. None until there is some."""

    @property
    def fraction(self) -> float:
        return self.done / self.total


Run = Generator[Progress, None, R]


def relay(
    run: Run[R],
    change: Callable[[Progress], Progress] = lambda progress: progress,
    context: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> Run[R]:
    """The same run, with each step taken inside a `context` and its progress passed through `change`."""
    with closing(run):
        try:
            while True:
                with context():
                    progress = next(run)
                yield change(progress)
        except StopIteration as end:
            return end.value


def stage(run: Run[R], start: float, width: float, so_far: Callable[[], Any] | None = None) -> Run[R]:
    """A run as a part of a longer one, which goes from 0 to 1."""
    return relay(run, lambda progress: Progress(start + width * progress.fraction, 1, so_far))


def outcome(run: Run[R]) -> R:
    """Drive a run to its end, without showing its progress."""
    try:
        while True:
            next(run)
    except StopIteration as end:
        return end.value
