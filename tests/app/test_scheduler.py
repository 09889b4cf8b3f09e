import threading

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


def test_jobs_in_a_lane_take_turns():
    scheduler, events, gate = Scheduler(), [], threading.Event()
    for name in "ab":
        scheduler.submit(Lane.LONG, job(events, name, 2, gate))
    gate.set()
    assert scheduler.wait_until_idle(30)
    assert events == ["a", "b", "a", "b", "a done", "b done"]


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
    for error in (ex.InputError("Bad input."), KeyError("/secret/path")):
        scheduler.submit(Lane.QUICK, Job(failing(error), lambda _: None, messages.append, messages.append))
        assert scheduler.wait_until_idle(30)
    assert messages[0] == "Bad input."
    assert "KeyError" in messages[1]
    assert "secret" not in messages[1]
