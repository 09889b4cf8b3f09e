"""A real Dask cluster of two processes on loopback."""

import os
import signal
import time

import pandas as pd
import pytest
import torch
from distributed import Client, LocalCluster, get_task_stream

import explorer as ex
from explorer.calls import start
from explorer.cli import main
from explorer.core.progress import outcome
from explorer.data.lazy_pictures import Pictures
from explorer.run.checkpoint import RESUMED
from explorer.verbs import VERBS
from tests.known import linear, pixels, small_cnn, stop_when
from tests.test_large_sets import as_zip, files_of, little_memory, write_folder
from tests.test_rules import METHODS, labelled


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_evaluate_gives_the_local_result(client):
    images, options = ex.load_images(pixels(2500), labels=torch.arange(2500) % 2), {"eps": [0.2, 0.3]}
    spread, local = ex.evaluate(linear(), images, client=client, **options), ex.evaluate(linear(), images, **options)
    assert torch.equal(spread.images, local.images)
    assert (repr(spread), spread.found_by) == (repr(local), local.found_by)


@pytest.mark.filterwarnings("error:.*not the same on a worker")
@pytest.mark.parametrize("verb", [name for name in METHODS if "client" in VERBS[name].execution])
def test_every_per_image_verb_gives_the_local_result(verb, client):
    with get_task_stream(client) as tasks:
        spread = METHODS[verb](small_cnn(), labelled(), client=client)
    assert any("on_a_worker" in each["key"] for each in tasks.data)
    pd.testing.assert_frame_equal(spread.to_frame(), METHODS[verb](small_cnn(), labelled()).to_frame(), atol=1e-4)


@pytest.mark.filterwarnings("error:.*not the same on a worker")
@pytest.mark.parametrize("source", [str, as_zip])
def test_workers_read_a_large_sets_files_themselves(source, client, tmp_path, monkeypatch):
    files_of(folder := write_folder(tmp_path / "pictures"))[30].write_bytes(b"")
    local = ex.attack(linear(3), source(folder))
    with little_memory():
        images = ex.load_images(source(folder))
        monkeypatch.setattr(Pictures, "read", None)
        spread = ex.attack(linear(3), images, client=client)
    assert torch.equal(spread.images, local.images)
    assert (spread.names, sorted(spread.warnings)) == (local.names, sorted(local.warnings))


@pytest.mark.filterwarnings("error:.*not the same on a worker")
def test_the_users_attack_and_a_surrogate_travel(client):
    def brighter(model, x, y, eps):
        return x + eps

    assert torch.equal(ex.attack(linear(), pixels(), brighter, eps=0.1, client=client).images, pixels() + 0.1)
    spread, local = (ex.attack(linear(), pixels(), surrogate=linear(seed=1), client=each) for each in (client, None))
    assert torch.equal(spread.images, local.images)


def test_a_run_that_began_here_goes_on_there(client, tmp_path):
    stop_when(start("attack", linear(), pixels(2100), checkpoint=tmp_path))
    resumed = ex.attack(linear(), pixels(2100), checkpoint=tmp_path, client=client)
    assert (resumed.warnings, torch.equal(resumed.images, ex.attack(linear(), pixels(2100)).images)) == (
        [RESUMED],
        True,
    )


def test_models_that_hold_other_models_travel_too(client):
    reversing = ex.defended(ex.fit_reverser(small_cnn(), pixels(8), updates=2), steps=1)
    assert ex.certify(reversing, pixels(2), n=20, n0=5, client=client).finished
    denoised = ex.robustify(lambda batch: batch.reshape(len(batch), -1)[:, :3], pixels(), estimator="mse").model
    assert (
        ex.certify(denoised, pixels(2), n=50, client=client)
        .to_frame()
        .equals(ex.certify(denoised, pixels(2), n=50).to_frame())
    )


def test_the_command_line_takes_an_address(client, tmp_path):
    words = ["certify", "mnist-smooth", "mnist-sample", "--limit", "6", "--n", "300", "--decide-at", "0.25"]
    assert main([*words, "--client", client.scheduler.address, "--output", str(tmp_path / "a")]) == 0
    local = ex.certify("mnist-smooth", ex.load_images("mnist-sample", limit=6), n=300, decide_at=[0.25])
    assert ex.load_result(tmp_path / "a").to_frame().equals(local.to_frame())


def test_a_worker_that_is_killed_midway_changes_nothing(client):
    images = pixels(64)
    run = start("certify", linear(), images, n=20_000, client=client)
    while next(run).so_far is None:
        pass
    processes = client.run(os.getpid)
    busy = max(processes, key=lambda address: len(client.processing()[address]))
    assert client.processing()[busy]
    os.kill(processes[busy], signal.SIGKILL)
    spread = outcome(run)
    assert busy not in client.nthreads()
    assert spread.to_frame().equals(ex.certify(linear(), images, n=20_000).to_frame())


def test_a_run_that_is_closed_leaves_no_work_behind(client):
    run = start("certify", linear(), pixels(500), n=50_000, client=client)
    next(run)
    run.close()
    deadline = time.monotonic() + 30
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_something_else_than_a_client_is_refused():
    with pytest.raises(ex.InputError, match="Dask client or a scheduler's address"):
        ex.evaluate(linear(), pixels(), client=4)


def test_workers_answer_for_the_model_as_it_is_here(client, monkeypatch):
    class Turned(torch.nn.Module):
        sign = 1

        def forward(self, logits):
            return self.sign * logits

    model, options = ex.load_model(torch.nn.Sequential(linear(), Turned())), {"sigma": 0.001, "n": 50, "client": client}
    for Turned.sign in (1, -1):
        assert torch.equal(ex.certify(model, pixels(), **options).predictions, model(pixels()).argmax(1))
    monkeypatch.setattr(torch.nn.Flatten, "forward", lambda _, images: -images.flatten(1))
    with pytest.warns(UserWarning, match="not the same on a worker"):
        assert torch.equal(ex.certify(model, pixels(), **options).predictions, model(pixels()).argmax(1))
