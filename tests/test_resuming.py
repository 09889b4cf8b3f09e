"""A run that is killed, or meets a full disk, keeps what it had finished."""

import signal
import subprocess
import sys
import time

import pytest
import torch

import explorer as ex
from explorer.cli import main
from explorer.core import journal
from explorer.core.storage import write_stored
from explorer.smoothing import denoising
from tests.known import linear, pixels, small_cnn


class Killed(BaseException):
    pass


def dying_after(monkeypatch, module, writes, death=Killed):
    """Returns the list of files written. The process "dies" after that many of them."""
    written = []

    def write(path, *arguments):
        written.append(write_stored(path, *arguments))
        if len(written) == writes:
            raise death

    monkeypatch.setattr(module, "write_stored", write)
    return written


def test_a_command_that_is_killed_goes_on_from_its_finished_images(tmp_path):
    output, pieces = tmp_path / "a.safetensors", tmp_path / "a.safetensors.unfinished"
    words = ["causal-effects", "cifar10-standard", "cifar10-sample", "--output", str(output)]
    earlier = ex.attack(linear(), pixels()).save(output).read_bytes()
    process = subprocess.Popen([sys.executable, "-m", "explorer", *words])
    while process.poll() is None and len(list(pieces.glob("*.safetensors"))) < 2:
        time.sleep(0.005)
    process.kill()
    assert process.wait() != 0
    assert output.read_bytes() == earlier
    kept = len(list(pieces.glob("*.safetensors")))
    with pytest.MonkeyPatch.context() as patch:
        written = dying_after(patch, journal, None)
        assert main(words) == 0
    assert len(written) == 20 - kept
    assert torch.equal(ex.load_result(output).effects, ex.causal_effects("cifar10-standard", "cifar10-sample").effects)
    assert list(pieces.glob("*.safetensors")) == []


def test_evaluate_resumes_and_never_takes_another_runs_pieces(tmp_path, monkeypatch):
    images, folder = pixels(2100), tmp_path / "run"
    written = dying_after(monkeypatch, journal, 2)
    with pytest.raises(Killed):
        ex.evaluate(linear(), images, eps=0.3, checkpoint=folder)
    ex.evaluate(linear(), images, eps=0.2, checkpoint=folder)
    assert len(written) == 2 + 3
    resumed = ex.evaluate(linear(), images, eps=0.3, checkpoint=folder)
    assert len(written) == 2 + 3 + 1
    assert resumed.to_frame().equals(ex.evaluate(linear(), images, eps=0.3).to_frame())
    assert not folder.exists()


def test_ctrl_c_keeps_the_pieces(tmp_path, monkeypatch):
    dying_after(monkeypatch, journal, 2, KeyboardInterrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        assert len(ex.attack(linear(), pixels(2100), checkpoint=tmp_path)) == 1024
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("epochs_done", [1, 4, 5])
def test_robustify_resumes_to_the_same_weights_and_queries(epochs_done, tmp_path, monkeypatch):
    options = {"latent": 16, "epochs": 3, "autoencoder_epochs": 2, "batch_size": 4}
    whole = ex.robustify(small_cnn(), pixels(12), **options)
    written = dying_after(monkeypatch, denoising, epochs_done)
    with pytest.raises(Killed):
        ex.robustify(small_cnn(), pixels(12), checkpoint=tmp_path, **options)
    resumed = ex.robustify(small_cnn(), pixels(12), checkpoint=tmp_path, **options)
    assert (len(written), resumed.queries) == (6, whole.queries)
    torch.testing.assert_close(resumed.weights, whole.weights)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files as Unix does")
def test_a_write_that_runs_out_of_room_names_the_file_and_leaves_the_earlier_one(tmp_path):
    import resource

    large, earlier = ex.attack(linear(), pixels(200)), ex.attack(linear(), pixels()).save(tmp_path / "a").read_bytes()
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limit[1]))
    try:
        with pytest.raises(ex.InputError, match=f"Could not write {tmp_path}/a: File too large"):
            large.save(tmp_path / "a")
        with pytest.raises(ex.InputError, match=f"Could not write {tmp_path}/folder"):
            ex.export(linear(), large, tmp_path / "folder")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [earlier]
