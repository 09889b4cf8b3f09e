"""Driving a run to its end under a progress bar."""

import warnings
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

import torch

from explorer.core.draws import global_state_kept
from explorer.core.errors import OutOfSpace
from explorer.core.progress import Run
from explorer.core.result import Result, as_part

with warnings.catch_warnings():
    # A notebook without ipywidgets gets a bar of text, which is no cause for a red box.
    warnings.filterwarnings("ignore", "IProgress not found")
    from tqdm.auto import tqdm

R = TypeVar("R")

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"


def finish(run: Run[R], name: str, on_stop: Callable[[BaseException], object] | None = None) -> R:
    """After Ctrl-C, or when disk or memory runs out, returns the finished part, and warns or else calls `on_stop`."""
    latest = None
    with (
        tqdm(total=1000, desc=name, bar_format=_LAYOUT, delay=1.5, leave=False, mininterval=0.5) as bar,
        global_state_kept(),
        torch.inference_mode(False),
        closing(run),
    ):
        try:
            while True:
                latest = next(run)
                bar.update(int(1000 * latest.fraction) - bar.n)
        except StopIteration as end:
            return end.value
        except (KeyboardInterrupt, OutOfSpace, MemoryError, RuntimeError) as error:
            if (cause := _as_stop(error)) is None:
                raise
            if latest is None or latest.so_far is None:
                raise cause from error.__cause__
            part, reason = latest.so_far(), f" {cause}".rstrip()
            if reason and isinstance(part, Result):
                part.warnings = [*part.warnings, str(cause)]
            if on_stop is None:
                warnings.warn(f"{name} was interrupted; the result holds the finished part.{reason}", stacklevel=3)
            else:
                on_stop(cause)
            return as_part(part)


def _as_stop(error: BaseException) -> BaseException | None:
    # PyTorch's allocator for the CPU has no error class of its own.
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
        return OutOfSpace(
            "There is not enough memory to go on. Take smaller images, fewer of them, or a smaller model."
        )
    return None if isinstance(error, RuntimeError) else error
