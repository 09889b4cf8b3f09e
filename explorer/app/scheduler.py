"""The server's workers. They run the methods' generators a step at a time, so that nothing blocks a page."""

import atexit
import errno
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import torch

from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run

_log = logging.getLogger(__name__)
# How long a lane stands back for the lanes before it, so that it is slowed but never starved.
_PATIENCE_SECONDS = 0.5


class Lane(IntEnum):
    QUICK = 0
    """What a slider is waiting for."""
    FOLLOWING = 1
    """The slower panels behind it."""
    LONG = 2
    LOADING = 3
    """Reading models and images, which cannot be done in steps."""
    DOWNLOADING = 4
    """Apart from loading, so that a slow network holds up no bundled model."""


# Long enough for a slider's attack to end in its first turn, and for a place in the queue to be read.
_TURN_SECONDS = {Lane.QUICK: 0.3, Lane.FOLLOWING: 0.3, Lane.LONG: 3.0}


@dataclass(eq=False)
class Job:
    """The callbacks run on a worker's thread."""

    run: Run[Any]
    on_progress: Callable[[Progress], None]
    on_result: Callable[[Any], None]
    on_error: Callable[[str], None]
    visitor: object = None
    on_waiting: Callable[[int], None] = lambda place: None
    """Gets the job's place in the queue for the long lane, from 1, whenever that changes."""
    cancelled: bool = False
    place: int = 0

    def advance(self) -> bool:
        """Do one step, and say whether there are more."""
        try:
            if self.cancelled:
                self.run.close()
                return False
            self.on_progress(next(self.run))
            return True
        except StopIteration as end:
            self.on_result(end.value)
        except InputError as error:
            self.on_error(str(error))
        except (MemoryError, torch.OutOfMemoryError):
            self.on_error("There is not enough memory for this. Try a smaller model or fewer images.")
        except Exception as error:
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                self.on_error("The server's disk is full.")
                return False
            _log.exception("A job failed.")
            self.on_error(f"This failed unexpectedly ({type(error).__name__}). The server's log has the details.")
        return False


class Scheduler:
    """One thread a lane. Visitors take turns in each, however many jobs they have."""

    def __init__(self, turn_seconds: Mapping[Lane, float] = _TURN_SECONDS) -> None:
        self._turn_seconds = turn_seconds
        self._changed = threading.Condition()
        self._queues: dict[Lane, deque[Job]] = {lane: deque() for lane in Lane}
        self._threads: dict[Lane, threading.Thread] = {}
        atexit.register(self.stop)

    def submit(self, lane: Lane, job: Job) -> None:
        with self._changed:
            self._queues[lane].append(job)
            if lane not in self._threads:
                self._threads[lane] = threading.Thread(target=self._work, args=[lane], name=lane.name, daemon=True)
                self._threads[lane].start()
            self._tell_places()
            self._changed.notify_all()

    def wait_until_idle(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not any(self._queues.values()), timeout)

    def stop(self) -> None:
        """Cancel every job. Python aborts if it exits while a thread is inside torch."""
        with self._changed:
            for queue in self._queues.values():
                for job in queue:
                    job.cancelled = True
        self.wait_until_idle(5)

    def _work(self, lane: Lane) -> None:
        queue = self._queues[lane]
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue)
            unfinished = self._take_turn(lane)
            with self._changed:
                self._send_back(queue, unfinished=unfinished)
                self._tell_places()
                self._changed.notify_all()

    def _take_turn(self, lane: Lane) -> bool:
        """Advance the lane's first job, and say whether it has more to do."""
        ahead = [self._queues[each] for each in Lane if each < lane <= Lane.LONG]
        job, end = self._queues[lane][0], time.monotonic() + self._turn_seconds.get(lane, 0)
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: job.cancelled or not any(ahead), _PATIENCE_SECONDS)
                if not (unfinished := job.advance()) or time.monotonic() >= end:
                    return unfinished
        except Exception:
            _log.exception("A job could not report back.")
            return False

    @staticmethod
    def _send_back(queue: deque[Job], *, unfinished: bool) -> None:
        """The first job's visitor goes behind all others."""
        first = queue.popleft()
        jobs = [*queue, *[first] * unfinished]
        queue.clear()
        queue.extend(jobs if first.cancelled else sorted(jobs, key=lambda each: each.visitor is first.visitor))

    def _tell_places(self) -> None:
        for place, job in enumerate(each for each in self._queues[Lane.LONG] if not each.cancelled):
            if place != job.place:
                job.place = place
                if place:
                    job.on_waiting(place)


SCHEDULER = Scheduler()
