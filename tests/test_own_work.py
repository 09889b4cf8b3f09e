"""A run resumes its own work alone, and says so. A result is accepted for its own model alone."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

import explorer as ex
from explorer.cli import main
from explorer.run.checkpoint import RESUMED
from explorer.training import sweep
from tests.known import Wrapped, linear, pixels
from tests.test_resuming import Killed, dying_after


def turned(sign):
    """The same weights for both signs, and opposite answers."""
    return Wrapped(linear(), after=lambda logits: sign * logits)


def labelled(count=8):
    return ex.load_images(pixels(count), labels=torch.arange(count) % 2)


def test_certify_starts_again_for_another_model_and_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "run.safetensors"
    run = partial(ex.certify, images=pixels(), sigma=0.01, n=100, checkpoint=path)
    first = run(turned(1))
    assert (first.warnings, run(turned(1)).warnings, run(turned(1)).warnings) == ([], [RESUMED], [RESUMED])
    other = run(turned(-1))
    assert torch.equal(other.predictions, ex.certify(turned(-1), pixels(), sigma=0.01, n=100).predictions)
    assert not torch.equal(other.predictions, first.predictions)
    (aside,) = tmp_path.glob("run.*.safetensors")
    assert other.warnings == [f"The checkpoint held another run, which is kept as {aside.name}."]
    assert RESUMED in run(turned(1), checkpoint=aside).warnings


@pytest.mark.parametrize("method", [ex.attack, ex.evaluate])
def test_a_folder_serves_its_own_model_alone(method, tmp_path, monkeypatch):
    run = partial(method, images=pixels(), eps=0.01, checkpoint=tmp_path)
    dying_after(monkeypatch, 1)
    with pytest.raises(Killed):
        run(turned(1))
    other, same = run(turned(-1)), run(turned(1))
    assert torch.allclose(other.clean_logits, turned(-1)(pixels()), atol=1e-5)
    assert (RESUMED in other.warnings, RESUMED in same.warnings) == (False, True)


def test_training_starts_again_with_another_activation(tmp_path):
    def train(activation, **options):
        return ex.train(labelled(), architecture=nn.Sequential(activation, linear()), epochs=1, **options)

    first, other = (train(each, checkpoint=tmp_path / "run") for each in (nn.ReLU(), nn.Tanh()))
    assert first.model_hash != other.model_hash == train(nn.Tanh()).model_hash
    assert RESUMED in train(nn.Tanh(), checkpoint=tmp_path / "run").warnings


def test_a_sweep_resumes_with_its_own_architecture_alone(tmp_path, monkeypatch):
    def run(sign):
        options = {"weights": [0], "epochs": 1, "steps": 1, "architecture": turned(sign), "checkpoint": tmp_path}
        return ex.sweep_pairing(labelled(), ex.load_images(pixels(2, seed=1), labels=[0, 1]), **options)

    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr(sweep, "run_comparison", lambda *_: 1 / 0)
        run(1)
    other, same = run(-1), run(1)
    assert other.model_hashes != same.model_hashes
    assert (RESUMED in other.warnings, RESUMED in same.warnings) == (False, True)


def test_a_search_starts_again_for_another_function_or_table(tmp_path):
    def best(wanted):
        options = {"edges": ["edge"], "operations": ["a", "b"], "checkpoint": tmp_path / "function"}
        result = ex.search(lambda found: float(found["edge"] == wanted), **options)
        return result.architecture["edge"], RESUMED in result.warnings

    assert [best("a"), best("b"), best("b")] == [("a", False), ("b", False), ("b", True)]
    for rows, wanted in (("a,1\nb,0", "a"), ("a,0\nb,1", "b")):
        (table := tmp_path / "rewards.csv").write_text(f"edge,pgd_8\n{rows}\n")
        assert ex.search(table, checkpoint=tmp_path / "table").architecture == {"edge": wanted}


def test_robustify_resumes_for_its_own_function_alone(tmp_path, monkeypatch):
    def run(first, **options):
        def scores(batch):
            return batch.reshape(len(batch), -1)[:, first : first + 3]

        return ex.robustify(scores, pixels(4), latent=4, epochs=1, autoencoder_epochs=1, **options)

    dying_after(monkeypatch, 3)
    with pytest.raises(Killed):
        run(0, checkpoint=tmp_path)
    other = run(50, checkpoint=tmp_path)
    torch.testing.assert_close(other.weights, run(50).weights)
    assert (other.warnings, run(0, checkpoint=tmp_path).warnings) == ([], [RESUMED])


def test_what_cannot_be_seen_resumes_only_once_it_is_vouched_for(tmp_path):
    hidden = threading.local()

    def flip(logits):
        return hidden.sign * logits

    def run(sign):
        hidden.sign = sign
        return ex.certify(Wrapped(linear(), after=flip), pixels(), sigma=0.001, n=50, checkpoint=tmp_path / "run")

    with pytest.warns(UserWarning, match="cannot be resumed: it depends on your function flip, .* type _local"):
        first, other = run(1), run(-1)
    assert torch.equal(other.predictions, 1 - first.predictions)
    flip.explorer_identity = "version 1"
    assert [RESUMED in run(1).warnings for _ in range(2)] == [False, True]


NETWORK = """
from tests.known import Wrapped, linear

def turn(logits):
    return {sign} * logits

def Net():
    return Wrapped(linear(), after=turn)
"""


def test_a_command_starts_again_after_its_code_is_edited(tmp_path, monkeypatch, capsys):
    code, output = tmp_path / "net.py", tmp_path / "out.safetensors"
    images = ex.attack(linear(), pixels(), eps=0).save(tmp_path / "images.safetensors")
    words = ["certify", f"{code}:Net", str(images), "--sigma", "0.001", "--n", "50"]

    def run(sign, *, killed):
        code.write_text(NETWORK.format(sign=sign))
        with monkeypatch.context() as patch, suppress(ZeroDivisionError):
            if killed:
                patch.setattr("explorer.delivery.print", lambda *_, **__: 1 / 0, raising=False)
            assert main([*words, "--output", str(output)]) == 0
        return capsys.readouterr().out

    run(1, killed=True)
    assert "Resumed" in run(1, killed=False)
    run(1, killed=True)
    assert "held another run" in run(-1, killed=False)
    assert torch.equal(ex.load_result(output).predictions, turned(-1)(pixels()).argmax(1))


def test_the_users_attack_resumes_for_its_own_code_alone(tmp_path):
    def run(sign):
        return ex.attack(linear(), pixels(), lambda model, x, y, eps: x + sign * eps, checkpoint=tmp_path)

    first, other, same = run(1), run(-1), run(1)
    assert torch.equal(other.images, pixels() - 8 / 255)
    assert (first.warnings, other.warnings, same.warnings) == ([], [], [RESUMED])


def test_a_result_goes_with_a_model_that_gives_its_answers(tmp_path):
    result = ex.attack(turned(1), pixels(), eps=0.1)
    with pytest.raises(ex.InputError, match="other weights, settings or code"):
        ex.export(turned(-1), result, tmp_path / "other")
    with pytest.raises(ex.InputError, match="This result was made with"):
        ex.Dashboard(turned(-1), result)
    without_identity = replace(result, model_identity="")
    assert torch.equal(ex.export(linear(), without_identity, tmp_path / "same").success, result.success)


def test_an_attack_resumes_with_its_own_surrogate_alone(tmp_path, monkeypatch):
    run = partial(ex.attack, linear(), pixels(), eps=0.01, checkpoint=tmp_path)
    dying_after(monkeypatch, 1)
    with pytest.raises(Killed):
        run(surrogate=turned(1))
    other, same = run(surrogate=turned(-1)), run(surrogate=turned(1))
    assert not torch.equal(other.images, same.images)
    assert (RESUMED in other.warnings, RESUMED in same.warnings) == (False, True)


def test_one_vouching_value_does_not_make_two_functions_the_same(tmp_path):
    def shift(model, x, y, eps, sign):
        return x + sign * eps

    def made(sign):
        return lambda model, x, y, eps: x + sign * eps

    functions = [lambda model, x, y, eps: x + eps, lambda model, x, y, eps: x - eps, made(1), made(-1)]
    functions += [partial(shift, sign=1), partial(shift, sign=-1)]
    for resumes in (False, True):
        for function, sign in zip(functions, [1, -1] * 3, strict=True):
            function.explorer_identity = "version 1"
            result = ex.attack(linear(), pixels(), function, eps=0.1, checkpoint=tmp_path)
            assert (torch.equal(result.images, pixels() + sign * 0.1), RESUMED in result.warnings) == (True, resumes)


def test_a_run_that_cannot_be_resumed_names_the_function_and_touches_no_file(tmp_path):
    def mine(model, x, y, eps):
        return eval("x")

    ex.attack(linear(), pixels(), checkpoint=(path := tmp_path / "run.safetensors"))
    before = path.read_bytes()
    for place in (path, path, tmp_path, tmp_path / "new.safetensors"):
        with pytest.warns(UserWarning, match=r"your function mine, .* set mine\.explorer_identity = "):
            assert ex.attack(linear(), pixels(), mine, checkpoint=place).warnings == []
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_a_wrapper_of_another_library_is_named_and_resumes_once_vouched_for(tmp_path):
    torchattacks = pytest.importorskip("torchattacks")

    def theirs(model, x, y, eps):
        return torchattacks.FGSM(model, eps=eps)(x, y)

    run = partial(ex.attack, linear(), pixels(), theirs, checkpoint=tmp_path)
    with pytest.warns(UserWarning, match=r"set theirs\.explorer_identity = "):
        run()
    theirs.explorer_identity = "version 1"
    assert [run().warnings for _ in range(2)] == [[], [RESUMED]]
    with pytest.raises(ex.InputError, match=r"FGSM takes \(images, labels\)"):
        ex.attack(linear(), pixels(), torchattacks.FGSM(linear()))
