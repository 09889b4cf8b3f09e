"""A run that is killed, or meets a full disk, keeps what it had finished."""

import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import torch

import explorer as ex
from explorer.cli import main
from explorer.core.result import PART
from explorer.run.checkpoint import RESUMED, Slot
from explorer.training.card import describe_card
from explorer.verbs import VERBS
from tests.known import linear, pixels, small_cnn


class Killed(BaseException):
    pass


def dying_after(monkeypatch, count, death=Killed):
    """Returns a list with an entry for each piece of work that is kept. The run "dies" after that many of them."""
    kept, keep = [], Slot.keep

    def keep_and_die(slot, state):
        keep(slot, state)
        kept.append(state)
        if len(kept) == count:
            raise death

    monkeypatch.setattr(Slot, "keep", keep_and_die)
    return kept


def test_every_long_verb_takes_a_checkpoint():
    assert {name for name, verb in VERBS.items() if "checkpoint" not in verb.execution} == {
        "export",
        "defended",
        "fit_bidirectional",
    }


def test_a_command_that_is_killed_goes_on_from_its_finished_images(tmp_path, monkeypatch):
    output, checkpoint = tmp_path / "a.safetensors", tmp_path / "a.safetensors.unfinished"
    words = ["causal-effects", "cifar10-standard", "cifar10-sample", "--output", str(output)]
    earlier = ex.attack(linear(), pixels()).save(output).read_bytes()
    process = subprocess.Popen([sys.executable, "-m", "explorer", *words])
    while process.poll() is None and not checkpoint.exists():
        time.sleep(0.005)
    process.kill()
    assert process.wait() != 0
    assert output.read_bytes() == earlier
    finished, kept = len(ex.load_result(checkpoint)), dying_after(monkeypatch, None)
    assert main(words) == 0
    assert len(kept) == 20 - finished < 20
    assert torch.equal(ex.load_result(output).effects, ex.causal_effects("cifar10-standard", "cifar10-sample").effects)
    assert not checkpoint.exists()


@pytest.mark.parametrize("place", ["run", "run.safetensors", "new/", "."])
def test_a_run_resumes_after_others_have_used_its_path(place, tmp_path, monkeypatch):
    images, path = pixels(2100), f"{tmp_path}/{place}"
    kept = dying_after(monkeypatch, 2)
    with pytest.raises(Killed):
        ex.evaluate(linear(), images, eps=0.3, checkpoint=path)
    assert RESUMED not in ex.evaluate(linear(), images, eps=0.2, checkpoint=path).warnings
    assert len(kept) == 2 + 3
    resumed = ex.evaluate(linear(), images, eps=0.3, checkpoint=path)
    assert RESUMED in ex.evaluate(linear(), images, eps=0.2, checkpoint=path).warnings
    assert len(kept) == 2 + 3 + 1
    assert resumed.to_frame().equals(ex.evaluate(linear(), images, eps=0.3).to_frame())
    assert sorted(ex.load_result(each).budgets for each in tmp_path.rglob("*") if each.is_file()) == [[0.2], [0.3]]


def test_ctrl_c_keeps_the_finished_work_and_stores_it_once(tmp_path, monkeypatch):
    path, kept = tmp_path / "run", dying_after(monkeypatch, 2, KeyboardInterrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        assert len(ex.attack(linear(), pixels(2100), checkpoint=path)) == 1024
    whole = ex.attack(linear(), pixels(2100), checkpoint=path)
    assert len(kept) == 3
    assert path.stat().st_size < 1.02 * whole.save(tmp_path / "result").stat().st_size


def test_a_comparison_keeps_each_of_its_parts(tmp_path, monkeypatch):
    run = partial(ex.compare_defences, [linear(), linear(seed=1)], pixels(), steps=2, restarts=1)
    kept = dying_after(monkeypatch, 8)
    with pytest.raises(Killed):
        run(checkpoint=tmp_path / "run")
    resumed, both = run(checkpoint=tmp_path / "run"), len(kept)
    assert resumed.to_frame().equals(run().to_frame())
    assert len(kept) == 2 * both


def test_a_head_is_fitted_from_the_features_that_were_kept(tmp_path, monkeypatch):
    kept = dying_after(monkeypatch, None)
    first, again = (ex.fit_reverser(small_cnn(), pixels(8), updates=2, checkpoint=tmp_path / "run") for _ in range(2))
    assert (len(kept), torch.equal(first.head.bank, again.head.bank)) == (1, True)


def test_a_checkpoint_of_the_first_release_is_kept_and_its_path_works(tmp_path):
    released = Path(__file__).with_name("stored") / "format-1" / "certification.safetensors"
    path = shutil.copy(released, tmp_path / "run.safetensors")
    result = ex.certify(linear(), pixels(), n=100, checkpoint=path)
    aside = tmp_path / result.warnings[0].removeprefix("The checkpoint held a saved result, which is kept as ")[:-1]
    assert (aside.read_bytes(), len(ex.load_result(path))) == (released.read_bytes(), 6)


def test_a_saved_model_is_refused_and_left_alone(tmp_path):
    before = (path := ex.load_model(linear()).save(tmp_path / "model.safetensors")).read_bytes()
    with pytest.raises(ex.InputError, match="is left as it is"):
        ex.attack(linear(), pixels(), checkpoint=path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_an_empty_path_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ex.InputError, match="checkpoint must be the path"):
        ex.attack(linear(), pixels(), checkpoint="")


def test_interrupted_training_says_so_and_its_card_has_the_epochs_done(tmp_path, monkeypatch):
    images = ex.load_images(pixels(8), labels=torch.arange(8) % 2)
    run = partial(ex.train, images, architecture=linear(), epochs=4, checkpoint=tmp_path / "run")
    dying_after(monkeypatch, 3, KeyboardInterrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        part = run()
    assert part.warnings == ex.load_result(tmp_path / "run").warnings == [PART]
    card = ex.load_model(linear(), weights=part.save(tmp_path / "part")).card
    assert (card["epochs"], card["epochs_asked"], "2 of 4 epochs" in describe_card(card)[0]) == (2, 4, True)
    whole = run()
    assert (whole.warnings, whole.model.card["epochs"], "epochs_asked" in whole.model.card) == ([RESUMED], 4, False)


def test_an_interrupted_search_says_so():
    rewards = [0.1, 0.2, 0.3]

    def reward(_):
        if not rewards:
            raise KeyboardInterrupt
        return rewards.pop()

    with pytest.warns(UserWarning, match="interrupted"):
        part = ex.search(reward, edges=["edge"], operations=["a", "b", "c"])
    assert (part.finished, part.warnings) == (False, [PART])


@pytest.mark.parametrize("content", [b"", b"notes"])
def test_any_other_file_is_left_alone(content, tmp_path):
    (path := tmp_path / "notes.txt").write_bytes(content)
    if content:
        with pytest.raises(ex.InputError, match="not a checkpoint"):
            ex.attack(linear(), pixels(), checkpoint=path)
        assert path.read_bytes() == content
    else:
        # As `tempfile` makes them.
        assert ex.attack(linear(), pixels(), checkpoint=path).warnings == []


@pytest.mark.parametrize("epochs_done", [1, 4, 5])
def test_robustify_resumes_to_the_same_weights_and_queries(epochs_done, tmp_path, monkeypatch):
    options = {"latent": 16, "epochs": 3, "autoencoder_epochs": 2, "batch_size": 4}
    whole = ex.robustify(small_cnn(), pixels(12), **options)
    kept = dying_after(monkeypatch, epochs_done)
    with pytest.raises(Killed):
        ex.robustify(small_cnn(), pixels(12), checkpoint=tmp_path, **options)
    resumed = ex.robustify(small_cnn(), pixels(12), checkpoint=tmp_path, **options)
    assert (len(kept), resumed.queries) == (6, whole.queries)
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
