"""Driving a run to its end under a progress bar."""

import warnings
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

import torch

from explorer.core.draws import global_state_kept
from explorer.core.progress import Run
from explorer.core.result import as_part

with warnings.catch_warnings():
    # A notebook without ipywidgets gets a bar of text, which is no cause for a red box.
    warnings.filterwarnings("ignore", "IProgress not found")
    from tqdm.auto import tqdm

R = TypeVar("R")

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"


def finish(run: Run[R], name: str, on_interrupt: Callable[[], object] | None = None) -> R:
    """After Ctrl-C, returns the part that is finished, marked as one, and warns or else calls `on_interrupt`."""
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
        except KeyboardInterrupt:
            if latest is None or latest.so_far is None:
                raise
            if on_interrupt is None:
                warnings.warn(f"{name} was interrupted; the result holds the finished part.", stacklevel=3)
            else:
                on_interrupt()
            return as_part(latest.so_far())
