"""A set that is larger than memory gives the answers of one that fits. Here the limit is a few small images."""

import errno
import shutil
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from PIL import Image

import explorer as ex
from explorer.cli import main
from explorer.core import lazy
from explorer.core.errors import OutOfSpace
from explorer.core.pixel_file import PixelFile
from explorer.core.progress import outcome
from explorer.core.runner import Runner
from explorer.run.checkpoint import RESUMED, delete_checkpoint
from tests.known import linear, small_cnn
from tests.test_resuming import Killed, dying_after
from tests.test_rules import CALLS, METHODS

COUNT, FITTING = 48, 20
BYTES = np.random.default_rng(0).integers(70, 180, (COUNT, 8, 8, 3), dtype=np.uint8)
PIXELS, LABELS = torch.from_numpy(BYTES).permute(0, 3, 1, 2) / 255, torch.arange(COUNT) // 16


def write_folder(root):
    for row, picture in enumerate(BYTES):
        (path := root / str(row // 16) / f"{row:02}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
    return root


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "pictures")


@contextmanager
def little_memory(side=8):
    """Pixels of more than `FITTING` images stay in files, and it is an error to read more than that at once."""
    whole = lazy.LazyTensor.whole

    def guarded(tensor):
        assert tensor.ndim < 4 or not lazy.is_large(tensor.shape), "A large set was read whole."
        return whole(tensor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "IN_MEMORY_BYTES", FITTING * 4 * 3 * side**2)
        patch.setattr("explorer.training.split._HELD_BYTES", 0)
        patch.setattr(lazy.LazyTensor, "whole", guarded)
        yield


@pytest.fixture(autouse=True)
def in_small_chunks(monkeypatch):
    small_chunks(monkeypatch)


def small_chunks(monkeypatch):
    prepare = Runner.__init__

    def with_small_chunks(runner, *arguments, **options):
        prepare(runner, *arguments, **options)
        runner.chunk_size = runner.batch_size = 8

    monkeypatch.setattr(Runner, "__init__", with_small_chunks)
    monkeypatch.setattr("explorer.nas.trials._VALIDATION_BATCH", 8)


def in_parts(pixels):
    return torch.cat([pixels[start : start + 4] for start in range(0, len(pixels), 4)])


def as_zip(folder):
    return shutil.make_archive(folder, "zip", folder)


def as_parquet(folder):
    rows = [{"image": {"bytes": each.read_bytes()}, "label": int(each.parent.name)} for each in files_of(folder)]
    pd.DataFrame(rows).to_parquet(path := folder.with_suffix(".parquet"))
    return path


def files_of(folder):
    return sorted(folder.rglob("*.png"))


def as_dataset(_):
    return torch.utils.data.Subset(torch.utils.data.TensorDataset(PIXELS, LABELS), range(COUNT))


@pytest.mark.parametrize("source", [str, as_zip, as_parquet, as_dataset])
def test_each_source_is_read_on_demand_and_still_gives_a_tensor(source, folder):
    with little_memory():
        images = ex.load_images(source(folder))
        assert lazy.as_lazy(images.images) is not None
        assert torch.equal(images.images[[40, 3]], PIXELS[[40, 3]])
        assert torch.equal(images.images[-1], PIXELS[-1])
        assert torch.equal(in_parts(images[5:].images), PIXELS[5:])
    assert torch.equal(images.labels, LABELS)
    assert isinstance(images.images, torch.Tensor)
    assert torch.equal(images.images + 0, PIXELS)
    assert np.array_equal(images.images.numpy(), PIXELS.numpy())


@pytest.mark.parametrize(
    "late", [Image.new("RGB", (8, 8), "green"), Image.new("L", (9, 12), 99)], ids=["colour", "size"]
)
def test_a_late_picture_settles_the_shape_as_in_a_small_set(late, folder):
    for each in files_of(folder):
        Image.open(each).convert("L").save(each)
    late.save(files_of(folder)[-2])
    expected = ex.load_images(folder)
    with little_memory(side=3):
        found = ex.load_images(folder).readable()
    assert lazy.as_lazy(found.images) is not None
    assert (torch.equal(found.images, expected.images), found.warnings) == (True, expected.warnings)


def test_other_libraries_get_the_pixels(folder):
    def on_demand():
        with little_memory():
            return ex.load_images(folder).images

    assert torch.equal(torch.from_dlpack(on_demand()), PIXELS)
    assert torch.equal(safetensors.torch.load(safetensors.torch.save({"x": on_demand()}))["x"], PIXELS)


@pytest.mark.parametrize("rows", [lambda x: x[0], lambda x: x[:2, 0], lambda x: next(iter(x))])
def test_an_edit_that_reaches_only_a_copy_is_reported(rows, folder):
    with little_memory():
        images = ex.load_images(folder)
    with pytest.warns(UserWarning, match="changed only a copy"):
        rows(images.images).zero_()
    images.images[0] = 0
    assert not images.images[0].any()


def test_files_that_have_gone_are_not_called_damaged(folder):
    with little_memory():
        images = ex.load_images(folder)
        shutil.rmtree(folder / "2")
        assert "Could not read 2/32.png: the file is not there." in ex.attack(linear(3), images).warnings


ON_THE_SET = {
    **METHODS,
    "load_adversarial": lambda model, images: ex.load_adversarial(
        model, images, ex.attack(model, images).images, eps=1
    ),
    "compare_effects": lambda model, images: ex.compare_effects(model, ex.attack(model, images, eps=0.3)),
    "search": lambda _, images: ex.search(images, **CALLS["search"](None, None)[1], batch_size=8),
    "robustify": lambda model, images: ex.robustify(model, images, latent=16, epochs=1, batch_size=8),
    "causal_effects": lambda model, images: ex.causal_effects(model, images),
}


@pytest.mark.filterwarnings("error:.*only a copy", "error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("method", ON_THE_SET)
def test_every_method_gives_the_same_result_and_never_holds_the_set(method, folder, tmp_path):
    expected = ON_THE_SET[method](small_cnn(), ex.load_images(folder))
    with little_memory():
        found = ex.load_result(ON_THE_SET[method](small_cnn(), ex.load_images(folder)).save(tmp_path / "result"))
        tables = [each.to_frame().drop(columns="seconds", errors="ignore") for each in (found, expected)]
        pd.testing.assert_frame_equal(*tables)
        assert found.warnings == expected.warnings
        found.save_html(tmp_path / "page.html")
        for name in (each.name for each in fields(found)):
            if lazy.as_lazy(getattr(found, name)) is not None:
                assert torch.equal(in_parts(getattr(found, name)), getattr(expected, name))


@pytest.mark.parametrize("method", ["attack", "evaluate", "certify", "load_adversarial", "train"])
def test_a_damaged_file_is_named_and_left_out_with_its_label(method, folder):
    for row in (11, *range(16, 24), 47):
        files_of(folder)[row].write_bytes(b"\x89PNG")
    expected = ON_THE_SET[method](small_cnn(), ex.load_images(folder))
    with little_memory():
        found = ON_THE_SET[method](small_cnn(), ex.load_images(folder))
    tables = [each.to_frame().drop(columns="seconds", errors="ignore") for each in (found, expected)]
    columns = [each for each in ("name", "label", "epoch") if each in tables[0]]
    assert columns
    pd.testing.assert_frame_equal(*(each[columns] for each in tables))
    assert sum("Could not read" in each for each in found.warnings) == 10


def test_training_holds_a_set_that_is_no_burden(folder):
    files_of(folder)[30].write_bytes(b"")
    with little_memory():
        held = outcome(ex.load_images(folder).check_files(hold=True))
    assert type(held.images) is torch.Tensor
    assert torch.equal(held.images, PIXELS[torch.arange(COUNT) != 30])
    assert torch.equal(held.labels, LABELS[torch.arange(COUNT) != 30])


def test_a_run_resumes_from_the_pixels_beside_its_checkpoint(folder, tmp_path, monkeypatch):
    expected, path = ex.evaluate(linear(3), folder, eps=0.02), tmp_path / "kept" / "run"
    kept = dying_after(monkeypatch, 4)
    with little_memory():
        with pytest.raises(Killed):
            ex.evaluate(linear(3), folder, eps=0.02, checkpoint=path)
        assert torch.equal(in_parts(ex.load_result(path).images), expected.images[:24])
        resumed = ex.evaluate(linear(3), folder, eps=0.02, checkpoint=path)
        assert (len(kept), RESUMED in resumed.warnings) == (6, True)
        saved = resumed.save(tmp_path / "result")
        delete_checkpoint(path)
        assert not list(path.parent.iterdir())
        for result in (resumed, ex.load_result(saved)):
            assert torch.equal(in_parts(result.images), expected.images)


def test_the_stored_file_of_format_2_holds_its_pixels():
    stored = ex.load_result(Path(__file__).with_name("stored") / "format-2" / "large-attack.safetensors")
    assert torch.equal(stored.clean, PIXELS)
    torch.testing.assert_close((stored.images - PIXELS).abs().amax((1, 2, 3)), stored.distance)
    assert stored.distance.max() == pytest.approx(0.02)


def test_a_changed_file_is_another_run(folder, tmp_path):
    with little_memory():
        ex.attack(linear(3), folder, checkpoint=tmp_path / "run")
        shutil.copy(*files_of(folder)[-2:])
        again = ex.attack(linear(3), folder, checkpoint=tmp_path / "run")
        assert torch.equal(again.clean[-1], PIXELS[-2])
        (aside,) = (each for each in tmp_path.glob("run.*") if each.suffix != ".pixels")
        assert torch.equal(ex.load_result(aside).clean[-1], PIXELS[-1])


def test_a_result_can_be_saved_over_the_file_that_it_reads(folder, tmp_path):
    with little_memory():
        opened = ex.load_result(path := ex.attack(linear(3), folder).save(tmp_path / "result"))
        opened[30:].save(path)
        assert torch.equal(in_parts(opened.clean), PIXELS)
        assert torch.equal(in_parts(ex.load_result(path).clean), PIXELS[30:])


def test_the_disk_that_a_run_needs_is_said_at_its_start(folder, caplog, monkeypatch):
    with little_memory():
        ex.attack(linear(3), folder)
        assert "pixels need about" in caplog.text
        monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(1000))
        with pytest.raises(ex.InputError, match=r"of disk in .* is free\. numbers_only=True"):
            ex.attack(linear(3), folder)
        numbers = ex.attack(linear(3), folder, numbers_only=True)
    assert numbers.images.numel() == numbers.clean.numel() == 0
    assert numbers.to_frame().equals(ex.attack(linear(3), folder).to_frame())


def test_a_disk_that_fills_keeps_the_finished_part(folder, monkeypatch):
    append = PixelFile.append

    def until_full(file, pixels):
        if len(file.spans) == 24:
            raise OutOfSpace(f"Could not write: {errno.errorcode[errno.ENOSPC]}.")
        append(file, pixels)

    monkeypatch.setattr(PixelFile, "append", until_full)
    with little_memory(), pytest.warns(UserWarning, match="finished part.*ENOSPC"):
        part = ex.attack(linear(3), folder)
    assert torch.equal(part.images, ex.attack(linear(3), folder).images[:24])
    assert any("ENOSPC" in each for each in part.warnings)


def test_memory_that_runs_out_keeps_the_finished_part(folder):
    calls = []

    def greedy(model, x, y, eps):
        calls.append(len(x))
        return x if sum(calls) <= 16 else torch.empty(2**60, dtype=torch.uint8)

    with pytest.warns(UserWarning, match="not enough memory"):
        assert len(ex.attack(linear(3), folder, greedy)) == 16


def test_a_set_that_cannot_be_held_says_so_when_it_is_asked_for_whole(folder, monkeypatch):
    with little_memory():
        images = ex.load_images(folder)
    monkeypatch.setattr("psutil.virtual_memory", lambda: namedtuple("Memory", "available")(1000))
    with pytest.raises(ex.InputError, match=r"48 images take .* Index or split them"):
        images.images.mean()


def test_the_command_line_saves_exports_and_leaves_no_pixel_files(folder, tmp_path):
    model, out = ex.load_model("cifar10-standard"), tmp_path / "out"
    with little_memory(side=32):
        words = ["attack", "cifar10-standard", str(folder), "--steps", "2", "--output", str(out / "a.safetensors")]
        assert main(words) == 0
        assert [each.name for each in out.iterdir()] == ["a.safetensors"]
        ex.export(model, ex.load_result(out / "a.safetensors"), out / "export")
    expected = ex.attack(model, folder, steps=2)
    assert np.array_equal(np.load(out / "export" / "arrays.npz")["images"], expected.images.numpy())
