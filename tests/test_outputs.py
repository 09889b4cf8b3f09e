"""No command costs the user a file, or hours of work."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import explorer as ex
from explorer import cli
from explorer.cli import main
from explorer.core import progress
from explorer.core.result import PART
from explorer.plots import figure_files
from explorer.run.finish import finish
from tests.browser import CHROMIUM
from tests.known import OWN_CLASS, linear, pixels, write_pictures
from tests.test_resuming import dying_after


@pytest.fixture(autouse=True)
def in_a_folder_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_pictures(tmp_path / "set", "a.png", "b.png", "c.png")
    texts = {"nets.py": OWN_CLASS, "names.txt": "cat\ndog", "set/table.csv": "file,label\na,dog\nb,cat\nc,cat"}
    for name, text in texts.items():
        Path(name).write_text(text)
    torch.save(linear().state_dict(), "net.pt")
    ex.load_model("mnist-standard").save("m.safetensors")
    ex.attack(linear(), pixels(3)).save("a.safetensors")
    Path("soft").symlink_to("m.safetensors")
    Path("hard").hardlink_to("m.safetensors")
    Path("picture.png").hardlink_to("set/a.png")


def files():
    return {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}


OWN = "attack nets.py:Net set --weights net.pt --classes names.txt --labels set/table.csv"
EVALUATE = "evaluate m.safetensors mnist-sample"
REFUSED = {
    "reads as": [
        *(f"{EVALUATE} --output {each}" for each in ("m.safetensors", "new/../m.safetensors", "~/m.safetensors")),
        *(f"{EVALUATE} --html={each}" for each in ("soft", "hard")),
        *(f"{OWN} --output {each}" for each in ("nets.py", "net.pt", "names.txt", "set/table.csv", "set/b.png")),
        f"{OWN} --figure picture.png",
        "attack cifar10-robust set/table.csv --figure set/c.png",
        "attack cifar10-robust set --surrogate soft --output m.safetensors",
        "detect cifar10-vit set --calibration a.safetensors --output a.safetensors",
        "compare-defences mnist-pgd m.safetensors mnist-sample --output hard",
        "train mnist-sample --architecture m.safetensors --output m.safetensors",
        "fit-reverser m.safetensors mnist-sample --weights net.pt --output m.safetensors",
        "show a.safetensors --html ./a.safetensors",
    ],
    "each other": [
        f"{EVALUATE} --output x --html ./x",
        f"{EVALUATE} --output x --html x/page.html",
        f"{EVALUATE} --output x --html x.unfinished",
        "certify m.safetensors set --log x --html x",
        "export m.safetensors a.safetensors out --html out/table.csv",
    ],
    "overwrite a saved model": [
        "attack cifar10-robust set --output m.safetensors",
        "attack cifar10-robust set --output net.pt",
        "robustify cifar10-robust set --output m.safetensors",
        "show a.safetensors --html m.safetensors",
    ],
    "overwrite Python code": ["attack nets:Net set --html nets.py"],
    "is a folder": [f"{EVALUATE} --html set", f"{EVALUATE} --output new/", "search set --write-architecture set"],
    "not a folder": [f"{EVALUATE} --html net.pt/deep/a.html", "certify m.safetensors set --log names.txt/log"],
    "Cannot write": [f"{EVALUATE} --html new/{'x' * 300}"],
}


@pytest.mark.parametrize(
    ("message", "command"), [(key, each) for key, commands in REFUSED.items() for each in commands]
)
def test_a_bad_output_is_refused_before_the_work(message, command, monkeypatch, capsys):
    monkeypatch.setattr(cli, "_compute", None)
    before = files(), set(Path().iterdir())
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert (files(), set(Path().iterdir())) == before


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() == 0, reason="needs permissions that bind")
def test_a_place_without_permission_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(cli, "_compute", None)
    Path("locked").mkdir(0o555)
    Path("a.safetensors").chmod(0o444)
    assert [main([*EVALUATE.split(), "--html", each]) for each in ("locked/new/a.html", "a.safetensors")] == [2, 2]


@pytest.mark.parametrize("missing", ["playwright", "chromium"])
def test_a_figure_without_its_browser_is_refused_before_the_work(missing, monkeypatch, capsys):
    monkeypatch.setattr(cli, "_compute", None)
    if missing == "playwright":
        monkeypatch.setitem(sys.modules, "playwright.sync_api", None)
    monkeypatch.setattr(figure_files, "BROWSERS", ())
    monkeypatch.setenv("PLAYWRIGHT_BROWSERS_PATH", "set")
    assert main([*EVALUATE.split(), "--figure", "a.svg"]) == 2
    assert "playwright install chromium" in capsys.readouterr().err


def test_a_command_may_replace_its_own_results_among_the_pictures():
    words = [*OWN.split(), "--output", "set/new/a.safetensors", "--html", "set/a.html"]
    assert [main(words), main(words)] == [0, 0]


def with_ctrl_c(words, when=lambda step: step.so_far is not None):
    """The status of a command that is interrupted at the first such step, as `finish` looks at it."""
    fraction = progress.Progress.fraction.fget

    def interrupting(step):
        if sys._getframe(1).f_code is finish.__code__ and when(step):
            raise KeyboardInterrupt
        return fraction(step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(progress.Progress, "fraction", property(interrupting))
        return main(words)


SUBJECT = "nets.py:Net set --weights net.pt"
WITH_PARTS = [
    f"attack {SUBJECT}",
    f"evaluate {SUBJECT} --eps 0.01 --numbers-only",
    f"attributions {SUBJECT}",
    f"causal-effects {SUBJECT}",
    f"predict {SUBJECT}",
    f"detect {SUBJECT} --calibration set --false-alarm 0.5 --groups 2",
    f"certify {SUBJECT} --n 200",
    "loss-landscape nets.py:Net a.safetensors --weights net.pt",
    "compare-defences mnist-standard m.safetensors mnist-sample --limit 1 --eps 0.3 --steps 1 --restarts 0",
    "train mnist-sample --architecture small-cnn --limit 32 --epochs 2",
]


@pytest.mark.filterwarnings("error:.*interrupted")
@pytest.mark.parametrize("command", WITH_PARTS, ids=lambda each: each.split()[0])
def test_ctrl_c_keeps_the_old_files_and_marks_the_part_beside_them(command, capsys):
    words = [*command.split(), "--output", "r.safetensors", "--html", "r.html"]
    for name in ("r.safetensors", "r.html", "r.part.html"):
        Path(name).write_text("earlier")
    before = files()
    assert with_ctrl_c(words) == 130
    assert before.items() <= files().items()
    assert PART in ex.load_result("r.part.safetensors").warnings
    assert PART in Path("r.part2.html").read_text(encoding="utf-8")
    assert f"explorer {words[0]}: interrupted." in capsys.readouterr().err
    assert main(words) == 0
    assert PART not in ex.load_result("r.safetensors").warnings
    assert not Path("r.safetensors.unfinished").exists()


def test_ctrl_c_before_any_part_writes_nothing():
    before = files()
    assert with_ctrl_c(["train", "mnist-sample", "--limit", "32", "--output", "m.safetensors"], lambda _: True) == 130
    assert files() == before


def test_ctrl_c_while_torch_loads_is_not_lost():
    script = """
import signal, sys
from explorer.cli import main

class Pressing:
    def find_spec(self, name, *_):
        if name == "numpy":
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Pressing())
sys.exit(main(["show", "a.safetensors"]))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "explorer show: interrupted.\n")


def test_the_parts_of_a_log_and_of_an_architecture_cannot_pass_for_whole_ones():
    assert with_ctrl_c(["certify", *SUBJECT.split(), "--n", "200", "--log", "log.tsv"]) == 130
    assert not Path("log.tsv").exists()
    assert PART in ex.load_result("log.tsv.part.safetensors").warnings
    assert with_ctrl_c(["search", "mnist-sample", "--limit", "64", "--write-architecture=best.json", "--html=b"]) == 130
    assert json.loads(Path("best.part.json").read_text())["warning"] == PART


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_a_parts_figure_says_so_and_a_command_without_output_resumes(monkeypatch):
    words = ["attributions", *SUBJECT.split(), "--figure", "a.svg"]
    assert with_ctrl_c(words) == 130
    assert "only a part" in Path("a.part.svg").read_text(encoding="utf-8")
    explained = dying_after(monkeypatch, None)
    assert main(words) == 0
    assert len(explained) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal as Unix does")
def test_a_real_ctrl_c_in_training_keeps_the_finished_model_and_resumes_to_the_same_weights():
    words = ["train", "mnist-sample", "--architecture", "small-cnn", "--limit", "256", "--epochs", "48", "--output"]
    earlier = Path("m.safetensors").read_bytes()
    process = subprocess.Popen(
        [sys.executable, "-m", "explorer", *words, "m.safetensors"],
        stderr=subprocess.PIPE,
        text=True,
        # Rounding depends on the number of threads, and a Dask cluster leaves these variables at 1.
        env=os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(torch.get_num_threads())),
        # A test run in the background would pass on that it ignores the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    writes = set()
    while process.poll() is None and len(writes) < 2:
        writes |= {each.stat().st_mtime_ns for each in Path().glob("*.unfinished")}
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1].endswith("interrupted. The same command goes on from where it stopped.\n")
    assert (process.returncode, Path("m.safetensors").read_bytes()) == (130, earlier)
    part = ex.load_result("m.part.safetensors")
    assert (part.finished, part.warnings[-1]) == (False, PART)
    assert main([*words, "m.safetensors"]) == main([*words, "whole.safetensors"]) == 0
    resumed, whole = ex.load_result("m.safetensors"), ex.load_result("whole.safetensors")
    assert resumed.history[0]["seconds"] == part.history[0]["seconds"]
    torch.testing.assert_close(resumed.network_weights(), whole.network_weights(), atol=1e-3, rtol=0)
