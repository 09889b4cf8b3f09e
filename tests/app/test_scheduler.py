import errno
import threading
from dataclasses import replace

import explorer as ex
from explorer.app.scheduler import Job, Lane, Scheduler
from explorer.core.progress import Progress


def job(events, name, steps, gate=None):
    def run():
        for step in range(steps):
            if gate is not None:
                gate.wait(30)
            yield Progress(step, steps)
        return name

    return Job(run(), lambda _: events.append(name), lambda _: events.append(f"{name} done"), events.append)


def test_visitors_take_turns_however_many_jobs_they_have_and_are_told_their_place():
    scheduler, events, gate, places = Scheduler(turn_seconds={}), [], threading.Event(), []
    greedy, modest = object(), object()
    jobs = [replace(job(events, name, 2, gate), visitor=greedy) for name in ("a1", "a2", "a3")]
    for each in [*jobs, replace(job(events, "b", 2, gate), visitor=modest, on_waiting=places.append)]:
        scheduler.submit(Lane.LONG, each)
    gate.set()
    assert scheduler.wait_until_idle(30)
    assert events[:6] == ["a1", "b", "a2", "b", "a3", "b done"]
    assert places[0] == 3


def test_a_stuck_long_job_does_not_hold_up_a_quick_one_and_can_be_cancelled():
    scheduler, events, gate, done = Scheduler(), [], threading.Event(), threading.Event()
    long, quick = job(events, "long", 1000, gate), job(events, "quick", 0)
    quick.on_result = lambda _: done.set()
    scheduler.submit(Lane.LONG, long)
    scheduler.submit(Lane.QUICK, quick)
    assert done.wait(20)
    long.cancelled = True
    gate.set()
    assert scheduler.wait_until_idle(30)
    assert events in ([], ["long"])


def test_errors_become_sentences_and_internals_stay_in_the_log():
    def failing(error):
        yield Progress(0, 1)
        raise error

    scheduler, messages = Scheduler(), []
    for error in (
        ex.InputError("Bad input."),
        KeyError("/secret/path"),
        OSError(errno.ENOSPC, ""),
        SystemExit(1),
        ValueError(),
    ):
        scheduler.submit(Lane.QUICK, Job(failing(error), lambda _: None, messages.append, messages.append))
        assert scheduler.wait_until_idle(30)
    assert messages[0] == "Bad input."
    assert "KeyError" in messages[1]
    assert "secret" not in messages[1]
    assert "disk is full" in messages[2]
    assert ["SystemExit" in each for each in messages[3:]] == [True, False]
