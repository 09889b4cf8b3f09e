"""Long runs keep the settings of their click, and say when they are stopped or out of date."""

import io
import json
import os
import re

import numpy as np
import pytest

import explorer as ex
from explorer.app.call import Upload
from explorer.run import unfinished
from explorer.run.checkpoint import RESUMED
from tests.driving import Driver
from tests.known import linear, pixels


def a_set(count=12):
    np.savez(file := io.BytesIO(), images=pixels(count, (3, 12, 12)).numpy(), labels=np.arange(count) % 2)
    return Upload("mine.npz", file.getvalue())


@pytest.fixture(scope="module")
def model():
    return ex.fit_reverser(ex.load_model(linear(), size=8), pixels(8), updates=2)


@pytest.mark.parametrize(
    ("place", "start", "variable"),
    [
        (("Reverse", "The honest table"), "Run live on the sidebar's first 20 images", "result"),
        (("Causes", "Whole sets"), "Run live on the sidebar's first 20 images", "result"),
        (("Causes", "The detector"), "Run live on the sidebar's images", "result"),
        (("Certify", "One image"), "Bracket the first 20", "brackets"),
        (("Defend", "Side by side"), "Compare", "result"),
    ],
)
def test_a_live_run_names_its_images_and_goes_out_of_date_with_them(model, place, start, variable):
    page = Driver(model, pixels(6), page=place[0], section=place[1], draws="200", models='["your model"]', eps="0.03")
    first = page.press(start).wait().shown(variable)
    assert "images of your images" in page.text
    assert not page.is_dimmed
    assert repr(page.ran(your_model=model, your_images=pixels(6))[variable]) == repr(first)
    assert ("At a threshold" in page.text) == (place[1] == "The detector")
    page.upload("Upload images", a_set(count=8)).wait()
    assert page.is_dimmed
    assert "Out of date" in page.text
    assert "At a threshold" not in page.text
    assert page.screen.section.figures()[-1].caption.startswith("Out of date")
    assert page.press("Run again").wait().shown(variable) is not first
    assert "images of the upload mine.npz" in page.text
    assert not page.is_dimmed


def test_each_trained_model_has_the_settings_of_its_click_and_is_saved_under_its_own_name(tmp_path, cache):
    page = Driver(
        linear(shape=(3, 12, 12)), pixels(4, (3, 12, 12)), page="Defend", section="Train", method="pgd", epochs="1"
    )
    page.upload("Upload a set", a_set()).press("Start training").press("L2").wait()
    assert "Settings: L∞ ≤ 0.3, steps 7" in page.text
    assert "pgd training on 11 images of mine.npz" in page.text
    assert "standard training" in page.set("Method", "standard").press("Start training").wait().text
    assert list(cache.glob("*/*")) == []
    page.set("Model", "trained 1: pgd small-cnn").wait()
    assert "at least 1" in page.set("Epochs", "0").press("Start training").wait().text
    for _ in range(2):
        page.sent.clear()
        name, content = page.press("Save the model").saved()
        (tmp_path / name).write_bytes(content)
    saved = ex.load_model(tmp_path / "trained-1-pgd-small-cnn.safetensors")
    assert (saved.card["method"], saved.card["norm"]) == ("pgd", "linf")
    page.press("Side by side").set("Models to compare live", ["your model", "trained 2: standard small-cnn"])
    assert page.press("Compare").wait().shown("result").models == ["your model", "trained 2: standard small-cnn"]
    assert "trained 1: pgd small-cnn" not in Driver(linear(), pixels(4)).control("Model").options


def test_a_search_can_be_replayed_while_it_runs_and_training_takes_what_it_found_meanwhile(monkeypatch):
    from explorer.app import perform

    small = {"warmup": 1, "updates": 1, "batch_size": 4, "validation_count": 8, "channels": 2, "cells": 1}
    monkeypatch.setitem(
        perform._THE_PAGES_WAY, "search", lambda *data, **options: perform.start("search", *data, **options, **small)
    )
    monkeypatch.setattr("explorer.app.task._REPORT_SECONDS", 0)
    page = Driver(linear(), pixels(4), page="Search", rounds="1").press("Search on MNIST")
    task = page.screen.section.running.task
    while task.answer is None or len(task.value.history) < 2:
        page.one_piece_of_news()
    page.set("Evaluation", 1)
    page.go("Defend", "Train").set("Architecture", "the Search page's").set("Method", "standard").set("Epochs", "1")
    assert "still running" in page.upload("Upload a set", a_set()).press("Start training").text
    trained = page.wait().press("Start training").wait().shown("model")
    assert task.is_done
    assert json.dumps(task.value.architecture) in json.dumps(trained.blueprint)
    assert ": 1 of 53 evaluations" in page.go("Search").text
    assert page.press("Save as JSON").saved()[0] == "leaders-after-1.json"
    assert json.loads(page.set("Evaluation", 53).press("Save as JSON").saved()[1]) == task.value.design


def test_a_cancelled_curve_is_marked_everywhere_and_no_curve_replaces_another(tmp_path):
    page = Driver(page="Certify", draws="100000").press("Certify the images").until("still running")
    assert "Stopped with" not in page.text
    page.set("Noise σ", 0.3).press("Certify the images").until(r"σ = 0.3, .*still running").press("Cancel")
    assert page.text.count("cifar10-sample (stopped early)") == 2
    marked = re.findall(r"(\w+) = ex\.(\w+)\(.*\n# On the page, (\w+) is marked: Stopped early", page.code)
    assert [(function, name == said) for name, function, said in marked] == [("certify", True)] * 2
    assert sum("(stopped early)" in each.label for each in page.screen.section.figures()[0].figure) == 2
    saved = ex.certify(linear(), pixels(), n=200).save(tmp_path / "mine.safetensors")
    page.upload("Add a published log", saved).wait()
    for radius in (b"0.3", b"0.4"):
        page.upload(
            "Add a published log", Upload("a", b"idx\tlabel\tpredict\tradius\n0\t1\t1\t" + radius + b"\n")
        ).wait()
    assert len(page.screen.section.answers) == 7
    assert all(each in page.text for each in ("Log: mine.safetensors", "0.300", "0.400"))
    page.upload("Add a published log", ex.attack(linear(), pixels()).save(tmp_path / "b.safetensors")).wait()
    assert "b.safetensors holds a saved attack result" in page.text
    assert "b.safetensors" not in page.set("Noise σ", 0.4).text
    assert all(f"load_result({each!r})" in page.code for each in ("a", "upload-2/a"))


def test_a_cancelled_run_goes_on_from_its_checkpoint(cache):
    page = Driver(linear(), pixels(4), page="Defend", section="Train", method="standard", epochs="2000")
    page.upload("Upload a set", a_set()).press("Start training").until("of 2000 epochs").press("Cancel")
    assert "Stopped early: training on mine.npz" in page.text
    page.press("Run again").until("Training: ")
    assert RESUMED in page.screen.section.training.task.value.warnings
    page.press("Cancel")


def test_old_checkpoints_are_deleted(cache):
    (folder := cache / "unfinished").mkdir()
    for place in range(2 * unfinished.MOST_KEPT):
        (folder / str(place)).touch()
    (ancient := folder / "ancient").mkdir()
    os.utime(ancient, (0, 0))
    with unfinished.file_for("a run") as path, unfinished.file_for("a run") as same_again:
        path.touch()
        assert len(list(folder.iterdir())) == unfinished.MOST_KEPT
    assert (same_again, path.exists(), ancient.exists()) == (None, False, False)


def test_an_evaluation_is_called_stopped_only_once_it_is(monkeypatch):
    monkeypatch.setattr("explorer.app.task._REPORT_SECONDS", 0)
    page = Driver(linear(), pixels(1200), count="1000000000").go("Failures")
    while page.workspace.evaluating.answer is None:
        page.one_piece_of_news()
    assert "Still running, after " in page.text
    assert "Stopped" not in page.text
    page.workspace.evaluating.cancel()
    page.workspace.redraw()
    assert "Stopped early, after " in page.wait().text
    assert page.screen.section.figures()[0].caption.startswith("Stopped early")
    save = next(each for each in page.press("Export").wait().labels if each.endswith("PNGs"))
    assert page.press(save).saved()[0] == "adversarial-stopped-early.zip"
