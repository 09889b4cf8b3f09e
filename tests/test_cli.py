import shutil
import sys

import torch

import explorer as ex
from explorer.cli import main
from tests.known import BYTES, OWN_CLASS, linear, write_pictures


def test_a_command_gives_what_python_gives_and_its_result_can_be_passed_on(tmp_path, capsys):
    saved = str(tmp_path / "attack.safetensors")
    assert (
        main(
            [
                "attack",
                "cifar10-robust",
                "cifar10-sample",
                "--eps",
                "4/255",
                "--limit",
                "3",
                "--output",
                saved,
            ]
        )
        == 0
    )
    expected = ex.attack("cifar10-robust", ex.load_images("cifar10-sample", limit=3), eps=4 / 255)
    assert torch.equal(ex.load_result(saved).images, expected.images)
    assert ex.load_result(saved).command.startswith("explorer attack cifar10-robust")
    assert main(["reverse", "cifar10-robust", saved, "--steps", "2"]) == 0
    assert "After PGD-20, L∞ ≤ 4/255" in capsys.readouterr().out


def test_a_trained_model_gets_a_head_and_is_certified(tmp_path, capsys):
    model = str(tmp_path / "digits.safetensors")
    assert main(["train", "mnist-sample", "--limit", "64", "--epochs", "1", "--output", model]) == 0
    assert main(["fit-reverser", model, "mnist-sample", "--limit", "16", "--updates", "2", "--output", model]) == 0
    assert ex.load_model(model).head is not None
    assert main(["certify", model, "mnist-sample", "--limit", "2", "--n", "50", "--decide-at", "0", "0.1"]) == 0
    assert "at radius 0.1" in capsys.readouterr().out


def test_an_evaluation_is_saved_exported_and_checked_again(tmp_path, capsys):
    saved, subject = str(tmp_path / "report.safetensors"), ["cifar10-standard", "cifar10-sample", "--limit", "4"]
    assert main(["evaluate", *subject, "--eps", "1/255", "8/255", "--output", saved]) == 0
    assert ex.load_result(saved).robust_accuracy[1] == 0
    assert main(["export", "cifar10-standard", saved, str(tmp_path / "out")]) == 0
    assert len(list((tmp_path / "out" / "png").iterdir())) == len(ex.load_result(saved).failures)
    assert (
        main(["load-adversarial", *subject[:2], str(tmp_path / "out" / "arrays.npz"), "--limit", "4", "--eps", "8/255"])
        == 0
    )
    assert "Accuracy under attack: 0.0% (0 of 4" in capsys.readouterr().out.split("Imported")[1]
    assert main(["evaluate", *subject, "--eps", "8/255", "--numbers-only", "--output", saved]) == 0
    assert (ex.load_result(saved).images.numel(), ex.load_result(saved).robust_accuracy) == (0, 0)


def test_the_users_class_weights_and_labelled_zip_work_as_in_python(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.make_archive("set", "zip", write_pictures(tmp_path / "set", "a.png", "b.png"))
    for name, text in {"nets.py": OWN_CLASS, "names.txt": "cat\ndog", "table.csv": "file,label\na,dog\nb,cat"}.items():
        (tmp_path / name).write_text(text)
    torch.save(linear().state_dict(), "a.pt")
    command = (
        "attack nets.py:Net set.zip --weights a.pt --mean 0.1 0.2 0.3 --std 2 --classes names.txt --labels table.csv"
    )
    assert main([*command.split(), "--output", "a.safetensors", "--html", "a.html"]) == 0
    assert "dog → 1 (dog)" in capsys.readouterr().out
    model = ex.load_model(linear(), mean=[0.1, 0.2, 0.3], std=2)
    expected = ex.attack(model, ex.load_images(BYTES[:2], labels=[1, 0]))
    assert torch.equal(ex.load_result("a.safetensors").logits, expected.logits)
    assert command in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_serve_listens_on_loopback_unless_told_to_share(monkeypatch):
    started = []
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr("runpy.run_module", lambda *_, **__: started.append(" ".join(sys.argv)))
    assert main(["serve", "--mean", "1", "2"]) == main(["serve", "--share"]) == 0
    assert started[0].endswith("--address localhost --args --mean 1 2")
    assert "--address" not in started[1]


def test_bad_input_is_one_sentence(capsys):
    assert main(["attack", "cifar10-robust", "cifar10-sample", "--eps", "8"]) == 2
    assert capsys.readouterr().err.endswith("did you mean 8/255?\n")
