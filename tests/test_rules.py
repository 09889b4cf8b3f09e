"""What every method and every result promises."""

import copy
import io
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import holoviews as hv
import pandas as pd
import pytest
import torch

import explorer as ex
from explorer.core.device import available_devices
from explorer.core.journal import journalling
from tests.known import pixels, small_cnn, tiny_vit

METHODS = {
    "attack": lambda model, images: ex.attack(model, images, eps=0.02, steps=3, target="random"),
    "reverse": lambda model, images: ex.reverse(ex.fit_reverser(model, images, updates=2), images, steps=2),
    "compare_reversal": lambda model, images: ex.compare_reversal(
        ex.fit_reverser(model, images, updates=2), images[:4], steps=1, adaptive_steps=2, eot=2
    ),
    "evaluate": lambda model, images: ex.evaluate(model, images, eps=[0.002, 0.02]),
    "loss_landscape": lambda model, images: ex.loss_landscape(model, ex.attack(model, images, eps=0.1), points=5),
    "attributions": lambda model, images: ex.attributions(model, ex.attack(model, images[:2], eps=0.1)),
    "causal_effects": ex.causal_effects,
    "compare_effects": lambda model, images: ex.compare_effects(model, ex.attack(model, images.images, eps=0.3)),
    "detect": lambda model, images: ex.detect(model, images, calibration=pixels(19, seed=1)),
    "compare_detectors": lambda model, images: ex.compare_detectors(
        model, images, calibration=pixels(19, seed=1), eps=0.3, adaptive_steps=3
    ),
    "certify": lambda model, images: ex.certify(model, images, n=100),
    "predict": lambda model, images: ex.predict(model, images, n=100),
    "bracket": lambda model, images: ex.bracket(model, images[:2], n=100),
    "robustify": lambda model, images: ex.robustify(model, images, latent=16, epochs=1, autoencoder_epochs=1),
    "train": lambda model, images: ex.train(images, "fast", architecture=model, epochs=2),
    "compare_defences": lambda model, images: ex.compare_defences([model, model], images, steps=12, restarts=1),
    "search": lambda _, images: ex.search(images, rounds=1, warmup=0, updates=1, cells=1, nodes=1, channels=2),
}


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
    # This run leaves its pieces, and the next is put together from them.
    with suppress(KeyboardInterrupt), torch.inference_mode(), journalling(tmp_path / "pieces", method):
        METHODS[method](small_cnn(), labelled())
        raise KeyboardInterrupt
    with journalling(tmp_path / "pieces", method):
        again = METHODS[method](small_cnn(), labelled())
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
