"""A real Dask cluster of two processes on loopback."""

import os
import signal
import time

import pytest
import torch
from distributed import Client, LocalCluster

import explorer as ex
from explorer.cli import main
from explorer.core.progress import outcome
from explorer.smoothing.certify import run_certification
from explorer.smoothing.settings import CertifySettings
from tests.known import linear, pixels, small_cnn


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
    images, settings = pixels(64), CertifySettings(n=20_000)
    run = run_certification(linear(), images, settings, client=client)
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
    run = run_certification(linear(), pixels(500), CertifySettings(n=50_000), client=client)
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
