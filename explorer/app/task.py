"""One piece of a visitor's work: its current job, and a line that shows progress or what went wrong."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import panel as pn
import panel_material_ui as pmui

from explorer.app.scheduler import SCHEDULER, Job, Lane
from explorer.app.visitor import current_visitor
from explorer.app.widgets import html_pane
from explorer.core.progress import Progress, Run
from explorer.plots import cards

R = TypeVar("R")

_REPORT_SECONDS = 0.7


def in_one_step(compute: Callable[[], R]) -> Run[R]:
    yield Progress(0, 1)
    return compute()


class Task(pn.viewable.Viewer):
    """Starting it again supersedes the job before, whose results are then discarded."""

    def __init__(self, lane: Lane, activity: str) -> None:
        super().__init__()
        self.lane, self._activity = lane, activity
        self._job: Job | None = None
        self._latest: Progress | None = None
        self._on_partial: Callable[[Any], None] | None = None
        self._on_failure: Callable[[], object] | None = None
        self._waiting: deque[Callable[[], None]] = deque()
        self.status = html_pane(align="center")
        self.cancel_button = pmui.Button(
            label="Cancel",
            variant="outlined",
            size="small",
            visible=False,
            align="center",
            on_click=self._cancel_clicked,
        )
        self._visitor = current_visitor()
        self._visitor.on_leaving.append(self._abandon)

    def __panel__(self) -> pn.Row:
        return pn.Row(self.status, self.cancel_button, sizing_mode="stretch_width")

    def start(
        self,
        run: Run[R],
        on_result: Callable[[R], object],
        *,
        on_partial: Callable[[R], None] | None = None,
        on_failure: Callable[[], object] | None = None,
    ) -> None:
        """The callbacks run on the page's thread. `on_partial` gets the finished part as it grows, and
        `on_failure` follows an error or a click on Cancel.
        """
        self.stop()
        self._on_partial, self._on_failure = on_partial, on_failure
        on_page_thread = self._visitor.page_thread()
        reported = time.monotonic()
        first_step: float | None = None

        def deliver(callback: Callable[..., None], *arguments: Any) -> None:
            def unless_superseded() -> None:
                if self._job is job:
                    with pn.io.hold():
                        callback(*arguments)

            if not job.cancelled:
                self._waiting.append(unless_superseded)
                on_page_thread(self._catch_up)

        def progressed(progress: Progress) -> None:
            nonlocal reported, first_step
            now = time.monotonic()
            # Loading comes before the first step, and would inflate the estimate.
            first_step = first_step or now
            if not job.cancelled:
                self._latest = progress
            if now - reported >= _REPORT_SECONDS:
                reported = now
                deliver(self._show_progress, progress, now - first_step)

        finished, failed = partial(deliver, self._finished, on_result), partial(deliver, self._failed)
        job = self._job = Job(run, progressed, finished, failed, self._visitor, partial(deliver, self._show_place))
        if self.lane >= Lane.LONG:
            self._show_progress(Progress(0, 1), 0)
        SCHEDULER.submit(self.lane, job)

    def wait(self) -> None:
        """Block the page's thread until the job has ended and its result is shown."""
        while self._job is not None:
            time.sleep(0.01)
            self._catch_up()

    def _catch_up(self) -> None:
        while self._waiting:
            self._waiting.popleft()()

    def stop(self) -> None:
        self._abandon()
        self._show("")

    def show_error(self, message: str) -> None:
        self._show(cards.paragraph(message, "error"))

    def show_warnings(self, warnings: list[str]) -> None:
        self._show(cards.warnings(warnings))

    def show_note(self, note: str, warnings: list[str]) -> None:
        self._show(cards.paragraph(note) + cards.warnings(warnings))

    @property
    def is_running(self) -> bool:
        return self._job is not None

    def _abandon(self) -> None:
        if self._job is not None:
            self._job.cancelled = True
        self._job = self._latest = None

    def _show(self, status: str, *, running: bool = False) -> None:
        self.status.object = status
        self.cancel_button.visible = running

    def _show_progress(self, progress: Progress, elapsed: float) -> None:
        text = f"{self._activity}…"
        if progress.fraction > 0 and elapsed > 0:
            left = elapsed * (1 - progress.fraction) / progress.fraction
            text = f"{self._activity}: {progress.fraction:.0%}, about {_duration(left)} left"
        self._show_bar(progress.fraction, text)
        self._share(progress)

    def _show_place(self, place: int) -> None:
        fraction = 0 if self._latest is None else self._latest.fraction
        self._show_bar(fraction, f"{self._activity}: {fraction:.0%}, waiting at place {place} in the queue")

    def _show_bar(self, fraction: float, text: str) -> None:
        bar = f'<div class="rx-progress" role="progressbar"><i style="width:{fraction:.1%}"></i></div>'
        self._show(bar + cards.paragraph(text, "muted"), running=True)

    def _share(self, progress: Progress | None) -> None:
        if self._on_partial is not None and progress is not None and progress.so_far is not None:
            self._on_partial(progress.so_far())

    def _finished(self, on_result: Callable[[Any], None], result: Any) -> None:
        self.stop()
        on_result(result)

    def _failed(self, message: str) -> None:
        self._abandon()
        self.show_error(message)
        if self._on_failure is not None:
            self._on_failure()

    def _cancel_clicked(self, _: Any) -> None:
        if self._job is None:
            return
        latest = self._latest
        self._abandon()
        self._share(latest)
        kept = " What was finished is shown." if self._on_partial and latest and latest.so_far else ""
        self._show(cards.paragraph(f"Cancelled.{kept}", "muted"))
        if self._on_failure is not None:
            self._on_failure()


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
