"""One place on a page where work is done: what the controls ask for there, the job, and the answer so far."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

from explorer.app.call import Answer, Expression
from explorer.app.perform import Values, needed_for, perform
from explorer.app.scheduler import SCHEDULER, Job, Lane
from explorer.app.visitor import Visitor
from explorer.core.progress import Progress

STOPPED_EARLY, UNFINISHED, OUT_OF_DATE = "Stopped early", "Still running", "Out of date"
_REPORT_SECONDS = 0.7


class Phase(Enum):
    EMPTY = auto()
    WAITING = auto()
    RUNNING = auto()
    STOPPED = auto()
    FAILED = auto()
    DONE = auto()


class Task:
    """It either follows the controls by itself, or is offered a call that a click starts. It outlives its page."""

    def __init__(self, tasks: "Tasks", lane: Lane, activity: str) -> None:
        self._tasks, self.lane, self.activity = tasks, lane, activity
        self.wanted: Expression | None = None
        """What the controls ask for now."""
        self.call: Expression | None = None
        """What was asked for when the job started. `phase` and `error` are that job's."""
        self.phase, self.error = Phase.EMPTY, ""
        self.answer: Answer | None = None
        """The latest, which is an earlier job's until this one has something to show."""
        self.answer_count = 0
        """How many jobs have given an answer."""
        self.values: Values = {}
        """Those of the last finished call, and of its inputs."""
        self.on_answer: Callable[[Answer], None] = lambda answer: None
        self.fraction, self.place = 0.0, 0
        self.seconds_left: float | None = None
        self.is_automatic = self.is_slow = False
        self._obstacle, self._after = "", None  # type: tuple[str, Task | None]
        self._job: Job | None = None
        self._so_far: Callable[[], Any] | None = None
        self._has_answered = False

    def follow(self, call: Expression | None, after: "Task | None" = None, known: Values | None = None) -> Any:
        """Work on `call`, as soon as `after` is done, and return the value to show meanwhile."""
        self.wanted, self._after, self.is_automatic = call, after, True
        self._tasks.followed.add(self)
        if call != self.call:
            self.reset()
            if call is not None and self.answer is not None and self.answer.call == call and not self.answer.mark:
                self.call, self.phase = call, Phase.DONE
            elif call is not None and (after is None or after.is_done):
                self.start(known)
        return self.value

    def offer(self, call: Expression | None, obstacle: str = "") -> None:
        """What a click would start. With an obstacle, a click only says what that is."""
        offered = None if obstacle else call, obstacle
        # An error stays until a control changes, which may have mended it.
        if self.phase is Phase.FAILED and offered != (self.wanted, self._obstacle):
            self.reset()
        self.wanted, self._obstacle = offered

    @property
    def can_start(self) -> bool:
        return self.wanted is not None or bool(self._obstacle)

    @property
    def is_running(self) -> bool:
        return self._job is not None

    @property
    def is_pending(self) -> bool:
        return self.is_running or (self.call is None and self._after is not None and self._after.is_pending)

    @property
    def is_done(self) -> bool:
        return self.phase is Phase.DONE and self.call == self.wanted

    @property
    def is_stale(self) -> bool:
        return self.answer is not None and self.answer.call != self.wanted

    @property
    def value(self) -> Any:
        """A result that follows the controls stays on screen, when stale, only until its successor is ready."""
        is_gone = self.answer is None or (self.is_automatic and self.is_stale and not self.is_pending)
        return None if is_gone or self.answer is None else self.answer.value

    def shown(self) -> list[Answer]:
        """For the exports, which leave out a result that is about to be replaced."""
        if self.is_automatic and (self.answer is None or self.is_stale):
            return [] if self.wanted is None else [Answer(self.wanted, mark="Not computed")]
        if self.answer is None:
            return []
        return [replace(self.answer, mark=", ".join(filter(None, [self.is_stale * OUT_OF_DATE, self.answer.mark])))]

    def start(self, known: Values | None = None) -> None:
        """Whatever the controls do next, the job is for what they ask for now."""
        if self.wanted is None and self.is_running:
            return
        self.reset()
        if (call := self.wanted) is None:
            self.phase, self.error = Phase.FAILED if self._obstacle else Phase.EMPTY, self._obstacle
            return
        self.call, self.phase, self.is_slow = call, Phase.WAITING, self.lane >= Lane.LONG
        at_hand = {each: value for each, value in self._tasks.known().items() if each != call}
        values, post = needed_for(call, at_hand | (known or {})), self._tasks.poster()
        reported, first_step = time.monotonic(), 0.0

        def deliver(callback: Callable[..., None], *arguments: Any) -> None:
            if not job.cancelled:
                post(lambda: None if job.cancelled else callback(*arguments))

        def progressed(progress: Progress) -> None:
            nonlocal reported, first_step
            now, is_first_part = time.monotonic(), progress.so_far is not None and self._so_far is None
            # Loading comes before the first step, and would inflate the estimate.
            first_step = first_step or now
            if not job.cancelled:
                self._so_far = progress.so_far or self._so_far
            if now - reported >= _REPORT_SECONDS or (is_first_part and self.lane > Lane.QUICK):
                reported = now
                deliver(self._progressed, progress.fraction, now - first_step)

        run = perform(call, values, resumes=self.lane is Lane.LONG)
        finished, failed = partial(deliver, self._finished, values), partial(deliver, self._failed)
        job = self._job = Job(run, progressed, finished, failed, self._tasks.visitor, partial(deliver, self._queued))
        SCHEDULER.submit(self.lane, job)

    def cancel(self) -> None:
        if self.is_running:
            self._end(Phase.STOPPED)

    def reset(self) -> None:
        # A part is worth building only where it will stay on screen.
        self._so_far = None if self.is_automatic else self._so_far
        self.cancel()
        self.call, self.phase, self.error, self._has_answered = None, Phase.EMPTY, "", False
        self.fraction, self.place, self.seconds_left = 0.0, 0, None

    def drop_unless(self, call: Expression | None) -> None:
        """For work that is of no use once the controls have moved on."""
        if self.call not in (None, call):
            self.reset()

    def _end(self, phase: Phase) -> None:
        if self._job is not None:
            self._job.cancelled = True
        if self._so_far is not None:
            self._answered(self._so_far(), STOPPED_EARLY)
        self._job, self._so_far, self.phase = None, None, phase

    def _answered(self, value: Any, mark: str) -> None:
        assert self.call is not None
        self.answer = Answer(self.call, value, mark)
        self.answer_count, self._has_answered = self.answer_count + (not self._has_answered), True
        self.on_answer(self.answer)

    def _progressed(self, fraction: float, elapsed: float) -> None:
        self.phase, self.fraction, self.place, self.is_slow = Phase.RUNNING, fraction, 0, True
        self.seconds_left = elapsed * (1 - fraction) / fraction if fraction > 0 and elapsed > 0.3 else None
        if self._so_far is not None:
            part = self._so_far()
            # A part with the same summary is not worth drawing again.
            if self.answer is None or not self._has_answered or repr(part) != repr(self.answer.value):
                self._answered(part, UNFINISHED)

    def _queued(self, place: int) -> None:
        self.phase, self.place = Phase.WAITING, place

    def _finished(self, values: Values, value: Any) -> None:
        assert self.call is not None
        self._so_far, self.values = None, values | {self.call: value}
        self._end(Phase.DONE)
        self._answered(value, "")

    def _failed(self, message: str) -> None:
        self._end(Phase.FAILED)
        self.error = message


class Tasks:
    """All of one visitor's tasks. `on_change` is called on the page's thread."""

    def __init__(self, visitor: Visitor, on_change: Callable[[], None]) -> None:
        self.visitor, self._on_change = visitor, on_change
        self.kept: Values = {}
        """Values that stay for as long as the visitor does: their own models, and fitted heads."""
        self.followed: set[Task] = set()
        self._tasks: dict[str, Task] = {}
        self._news: deque[Callable[[], None]] = deque()
        visitor.on_leaving.append(self._abandon)

    def _abandon(self) -> None:
        for each in self._tasks.values():
            each.reset()

    def get(self, name: str, lane: Lane, activity: str) -> Task:
        if name not in self._tasks:
            self._tasks[name] = Task(self, lane, activity)
        return self._tasks[name]

    def known(self) -> Values:
        return {call: each for task in self._tasks.values() for call, each in task.values.items()} | self.kept

    @property
    def are_running(self) -> bool:
        return any(each.is_running for each in self._tasks.values())

    def drop_unfollowed(self) -> None:
        """After a drawing, stop the short work that it did not ask for: its page has left the screen."""
        for task in self._tasks.values():
            if task.is_automatic and task.is_running and task.lane < Lane.LONG and task not in self.followed:
                task.reset()
        self.followed.clear()

    def poster(self) -> Callable[[Callable[[], None]], None]:
        """For a worker's thread, to have something done on the page's."""
        on_page_thread = self.visitor.page_thread()

        def post(callback: Callable[[], None]) -> None:
            self._news.append(callback)
            on_page_thread(self.catch_up)

        return post

    def catch_up(self) -> None:
        if self._news:
            while self._news:
                self._news.popleft()()
            self._on_change()

    def wait(self) -> None:
        """Block the page's thread until every job has ended and its result is drawn."""
        while self.are_running:
            time.sleep(0.01)
            self.catch_up()
