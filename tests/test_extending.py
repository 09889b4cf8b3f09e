"""The manual's worked examples, run as they are printed."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import explorer as ex
from explorer.attacks.goal import Goal
from explorer.attacks.pgd import pgd
from explorer.attacks.state import AttackState
from explorer.threats.linf import Linf
from tests.known import boundary_distance, linear, pixels

ROOT = Path(__file__).parents[1]
MANUAL = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")


def blocks(fence):
    return re.findall(rf"^```{fence}\n(.*?)^```", MANUAL, re.M | re.S)


def test_the_functions_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("python")), found := {})
    fgsm = ex.attack(found["model"], found["images"], "fgsm", eps=8 / 255)
    assert torch.equal(found["result"].success, fgsm.success)
    assert list(found["table"].rates()) == ["Clean", "Mine", "APGD", "evaluate", "All together"]
    assert torch.equal(found["again"](fgsm.images), found["defended"](fgsm.images))


@pytest.mark.parametrize("library", ["torchattacks", "foolbox"])
def test_another_librarys_attack_takes_two_lines(library):
    exec(*blocks("py"), found := {library: pytest.importorskip(library)})
    result = ex.attack(linear(), pixels(40), found[f"{library}_pgd"], eps=0.01)
    assert torch.equal(result.success, boundary_distance(linear(), pixels(40), "linf") < 0.01)
    assert (result.origin, result.warnings) == (f"{library}_pgd, L∞ ≤ 0.01, untargeted", [])


def batch_of(model, images, eps):
    runner, logits = ex.load_model(model).runner(images.shape[1:]), model(images).detach()
    return AttackState(runner, images, logits, Goal(logits.argmax(1)), Linf(eps), 0, stop_early=True).unfinished()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_look_ahead_outside_the_budget_never_displaces_an_allowed_point(in_place):
    batch = batch_of(linear(), pixels(40), 0.01)
    gradient, _ = batch.gradient(batch.clean)
    x = batch.project(batch.threat.step(batch.clean, gradient, 0.01))
    batch.query(x)
    allowed, leap = x.clone(), 0.2 * gradient.sign()
    _, seen = batch.gradient(x.sub_(leap) if in_place else x - leap)
    assert seen.fools.all()
    batch.answer_with(allowed - leap)
    assert torch.equal(batch.best, allowed)
    assert torch.equal(batch.state.fooled, boundary_distance(linear(), pixels(40), "linf") < 0.01)


def test_a_point_outside_the_pixel_range_is_no_candidate():
    batch = batch_of(linear(), pixels(), 1.0)
    gradient, _ = batch.gradient(batch.clean)
    assert batch.query(batch.threat.step(batch.clean, gradient, 0.9)).fools.all()
    assert torch.equal(batch.best, pixels())
    assert not batch.state.fooled.any()


def test_projected_points_are_not_measured_again(monkeypatch):
    batch = batch_of(linear(), pixels(40), 0.01)
    monkeypatch.setattr(Linf, "contains", None)
    assert len(list(pgd(batch, 5, 0.005))) == 5
    assert 0 < len(batch) < 40


CHECK = """
import pytest, torch, explorer as ex
from explorer.cli import main
from tests.known import linear, pixels

model, images = linear(), pixels(40)
margin, slope = model(images).diff().abs()[:, 0].detach(), model[1].weight.diff(dim=0).detach()
for norm, dual, eps in (("linf", 1, 0.01), ("l4", 4 / 3, 0.03)):
    within_reach = margin / slope.norm(dual) < eps
    assert 5 < within_reach.sum() < 35
    for method in ("mifgsm", "fgsm", "apgd", "fmn", "fab"):
        result = ex.attack(model, images, method, norm=norm, eps=eps, stop_early=method == "mifgsm")
        assert torch.equal(result.success, within_reach), (norm, method)
    report = ex.evaluate(model, images, norm=norm, eps=eps)
    assert torch.equal(report.success, within_reach)
    assert any("checked only for L\\u221e and L2. In L4" in each for each in report.warnings) == (norm == "l4")
assert torch.allclose(result.distance, (result.images - images).flatten(1).norm(4, dim=1))
with pytest.raises(ex.InputError, match="linf and l2 only"):
    ex.attack(model, images, "square", norm="l4")
assert main(["attack", "mnist-standard", "mnist-sample", "--limit", "2", "--method", "mifgsm", "--norm", "l4"]) == 0
"""


def test_a_new_attack_or_threat_is_one_file_and_one_line(tmp_path):
    for folder in ("explorer", "assets"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copytree(ROOT / "tests", tmp_path / "tests", ignore=shutil.ignore_patterns("stored"))
    additions = blocks(r"python (\S+)")
    assert len(additions) == 4
    for name, code in additions:
        if (path := tmp_path / name).exists():
            assert code.count("\n") == 1
            code = re.sub(
                r"^[A-Z]+ = \{\n", lambda table, line=code: table[0] + line, path.read_text("utf-8"), flags=re.M
            )
        path.write_text(code, encoding="utf-8")
    ended = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    assert "MI-FGSM-10, L4 ≤ 0.15" in ended.stdout
