import os

import pytest
import torch
from scipy.stats import binomtest

import explorer as ex
from explorer.attacks.settings import AttackSettings
from explorer.core import storage
from explorer.core.progress import Progress
from explorer.core.rates import Rate
from explorer.run.finish import finish
from explorer.threats.norms import describe_budget


@pytest.mark.parametrize(("count", "total"), [(0, 20), (7, 20), (500, 500)])
def test_rate_intervals_are_wilsons(count, total):
    assert Rate(count, total).interval == pytest.approx(binomtest(count, total).proportion_ci(method="wilson"))


def test_options_read_fractions_and_budgets_read_as_in_papers():
    assert AttackSettings(eps=" 8 / 255").eps == 8 / 255
    assert AttackSettings(eps="0.5/255").eps == 0.5 / 255
    assert AttackSettings(steps="7", norm="L2").steps == 7
    assert [describe_budget("linf", each) for each in (8 / 255, 0.3)] == ["L∞ ≤ 8/255", "L∞ ≤ 0.3"]


def test_ctrl_c_keeps_the_finished_part():
    def run(so_far):
        yield Progress(1, 2, so_far)
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        assert finish(run(lambda: "half"), "Work") == "half"
    with pytest.raises(KeyboardInterrupt):
        finish(run(None), "Work")


def test_a_failed_write_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    path = storage.write_stored(tmp_path / "file", "test", {}, {"value": torch.ones(1)})

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ex.InputError, match="No space left"):
        storage.write_stored(path, "test", {}, {"value": torch.zeros(1)})
    assert storage.read_stored(path)[1]["value"] == 1
    assert list(tmp_path.iterdir()) == [path]


def test_a_newer_format_is_refused(tmp_path):
    path = storage.write_stored(tmp_path / "file", "attack", {"format": storage.FORMAT_VERSION + 1}, {})
    with pytest.raises(ex.InputError, match="newer"):
        ex.load_result(path)
