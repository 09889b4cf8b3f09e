"""The server's workers. They run the methods' generators a step at a time, so that nothing blocks a page."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable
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


@dataclass
class Job:
    """The callbacks run on a worker's thread."""

    run: Run[Any]
    on_progress: Callable[[Progress[Any]], None]
    on_result: Callable[[Any], None]
    on_error: Callable[[str], None]
    cancelled: bool = False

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
            _log.exception("A job failed.")
            self.on_error(f"This failed unexpectedly ({type(error).__name__}). The server's log has the details.")
        return False


class Scheduler:
    """One thread a lane. The jobs in a lane take turns, so no visitor waits for another's to end."""

    def __init__(self) -> None:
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
        ahead = [self._queues[each] for each in Lane if each < lane <= Lane.LONG]
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue)
                self._changed.wait_for(lambda: not any(ahead), _PATIENCE_SECONDS)
            try:
                unfinished = queue[0].advance()
            except Exception:
                _log.exception("A job could not report back.")
                unfinished = False
            with self._changed:
                if unfinished:
                    queue.rotate(-1)
                else:
                    queue.popleft()
                self._changed.notify_all()


SCHEDULER = Scheduler()
