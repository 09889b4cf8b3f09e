"""What every method and every result promises."""

import copy
import io
import subprocess
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path

import holoviews as hv
import pandas as pd
import pytest
import torch

import explorer as ex
from explorer.core.device import available_devices
from explorer.run.checkpoint import RESUMED
from tests.known import pixels, small_cnn, tiny_vit


def with_head(model, images):
    return ex.fit_reverser(model, images, updates=2)


# For each verb, from a model and images: its positional arguments, and its options.
CALLS = {
    "attack": lambda model, images: ([model, images], {"eps": 0.02, "steps": 3, "target": "random"}),
    "load_adversarial": lambda model, images: ([model, images, images.images + 0.01], {"eps": 0.02, "target": 2}),
    "reverse": lambda model, images: ([with_head(model, images), ex.attack(model, images)], {"steps": 2}),
    "compare_reversal": lambda model, images: (
        [with_head(model, images), images[:4]],
        {"steps": 1, "adaptive_steps": 2, "eot": 2},
    ),
    "evaluate": lambda model, images: ([model, images], {"eps": [0.002, 0.02]}),
    "loss_landscape": lambda model, images: ([model, ex.attack(model, images, eps=0.1)], {"points": 5}),
    "attributions": lambda model, images: ([model, ex.attack(model, images[:2], eps=0.1)], {}),
    "causal_effects": lambda model, images: ([model, images], {"explain": torch.arange(12) % 2}),
    "compare_effects": lambda model, images: ([model, ex.attack(model, images.images, eps=0.3)], {}),
    "detect": lambda model, images: ([model, images], {"calibration": pixels(19, seed=1)}),
    "compare_detectors": lambda model, images: (
        [model, images],
        {"calibration": pixels(19, seed=1), "eps": 0.3, "adaptive_steps": 3},
    ),
    "certify": lambda model, images: ([model, images], {"n": 100}),
    "predict": lambda model, images: ([model, images], {"n": 100}),
    "bracket": lambda model, images: ([model, images[:2]], {"n": 100}),
    "robustify": lambda model, images: ([model, images], {"latent": 16, "epochs": 1, "autoencoder_epochs": 1}),
    "train": lambda model, images: ([images, "fast"], {"architecture": model, "epochs": 2}),
    "compare_defences": lambda model, images: ([[model, model], images], {"steps": 12, "restarts": 1}),
    "search": lambda _, images: (
        [images],
        {"rounds": 1, "warmup": 0, "updates": 1, "cells": 1, "nodes": 1, "channels": 2},
    ),
}


def call(name, model, images, **execution):
    positional, options = CALLS[name](model, images)
    return getattr(ex, name)(*positional, **options, **execution)


METHODS = {name: partial(call, name) for name in CALLS}


def labelled():
    return ex.load_images(pixels(12), labels=torch.arange(12) % 3)


@pytest.mark.parametrize("method", METHODS)
def test_the_users_objects_come_back_unchanged(method):
    network, images = small_cnn().train(), labelled()
    network[2].eval()
    weights, random_state = copy.deepcopy(network.state_dict()), torch.get_rng_state()
    METHODS[method](network, images)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(torch.equal(weights[name], value) for name, value in network.state_dict().items())
    assert [each.training for each in network] == [True, True, False, True, True, True, True]
    assert all(each.grad is None and each.requires_grad for each in network.parameters())
    assert torch.equal(images.images, pixels(12))


@pytest.mark.parametrize("method", METHODS)
def test_results_repeat_save_reopen_and_draw(method, tmp_path):
    result = METHODS[method](small_cnn(), labelled())
    # The second run is put together from what the first has kept.
    with torch.inference_mode():
        METHODS[method](small_cnn(), labelled(), checkpoint=tmp_path / "kept")
    again = METHODS[method](small_cnn(), labelled(), checkpoint=tmp_path / "kept")
    assert again.warnings == [*result.warnings, RESUMED]
    assert repr(ex.load_result(tmp_path / "kept")) == repr(result)
    reopened = ex.load_result(ex.load_result(result.save(tmp_path / "a")).save(tmp_path / "b"))
    assert (
        again.to_frame()
        .drop(columns="seconds", errors="ignore")
        .equals(result.to_frame().drop(columns="seconds", errors="ignore"))
    )
    for name in {each.name for each in fields(result)} - {"model"}:
        kept, original = getattr(reopened, name), getattr(result, name)
        if isinstance(original, torch.Tensor):
            torch.testing.assert_close(kept, original, rtol=0, atol=0, equal_nan=True)
        elif name != "weights":
            assert kept == original
    assert repr(reopened) == repr(result)
    page = reopened.save_html(tmp_path / "page.html").read_text(encoding="utf-8").partition("<body>")[2]
    assert hv.render(reopened.plot()).references()
    assert "data-root-id" in page or "data:image/png" in page


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_methods_run_on_an_accelerator(method, device):
    if device not in available_devices():
        pytest.skip(f"needs {device}")
    for network in (small_cnn(), tiny_vit()):
        result = METHODS[method](ex.load_model(network, device=device), labelled())
        assert all(each.is_cpu for each in vars(result).values() if isinstance(each, torch.Tensor))
        assert next(network.parameters()).is_cpu


def test_importing_the_package_and_its_options_loads_neither_torch_nor_panel():
    check = "import sys, explorer.cli; assert not {'torch', 'panel'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("stored").rglob("*.safetensors")), ids=lambda path: path.stem
)
def test_files_of_every_released_format_still_open(path):
    """Each file in tests/stored was written once, by its release, with its table beside it. Never rewrite them."""
    if path.stem == "model":
        model = ex.load_model(small_cnn(), weights=path)
        assert model.head.blueprint["model_hash"] == model.weights_hash()
    else:
        expected = pd.read_csv(path.with_suffix(".csv"))
        table = pd.read_csv(io.StringIO(ex.load_result(path).to_frame().to_csv()))
        pd.testing.assert_frame_equal(table[expected.columns], expected, atol=1e-5)
