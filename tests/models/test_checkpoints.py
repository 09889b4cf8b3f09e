import argparse
import fractions
import pathlib
import pickle

import numpy as np
import pytest
import torch
from torch.optim.swa_utils import AveragedModel

import explorer as ex
from explorer.data.limits import Limits, limited_to
from tests.known import Wrapped, linear, pixels, small_cnn

RAW, EMA = linear(seed=1), linear(seed=2)
MEAN, STD = torch.tensor([0.4, 0.5, 0.6]).view(1, 3, 1, 1), torch.tensor([0.2, 0.3, 0.25]).view(1, 3, 1, 1)
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::FutureWarning")


def under(prefix, network=RAW):
    return {prefix + key: each for key, each in network.state_dict().items()}


@pytest.fixture
def load(tmp_path):
    def saved_and_loaded(content, **options):
        torch.save(content, tmp_path / "a.pt")
        return ex.load_model(linear(), weights=tmp_path / "a.pt", **options)

    return saved_and_loaded


def is_same(model, network):
    return torch.allclose(model(pixels()), network(pixels()), atol=1e-4)


@pytest.mark.parametrize(
    "beside",
    [
        np.float64(0.9),
        np.float32(1),
        np.int64(3),
        np.bool_(True),
        np.arange(3),
        argparse.Namespace(lr=np.float16(1), out=pathlib.Path("a")),
    ],
    ids=repr,
)
def test_what_training_scripts_keep_beside_the_weights_is_passed_over(load, beside):
    allowed = set(torch.serialization.get_safe_globals())
    assert is_same(load({"state_dict": under(""), "best": beside}), RAW)
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_any_other_object_is_refused_by_name(load):
    with pytest.raises(ex.InputError, match=r"fractions\.Fraction"):
        load({"state_dict": under(""), "args": argparse.Namespace(rate=fractions.Fraction(1, 2))})


@pytest.mark.parametrize(
    "content",
    [
        {"state_dict": under("model.")},
        under("module.net.backbone."),
        under("1."),
        under("model._orig_mod."),
        {"weights": under(""), "optimizer": {"state": {0: {"step": torch.ones(1)}}}},
        under("model.") | under("attacker.model."),
        AveragedModel(RAW).state_dict(),
    ],
    ids=range(7),
)
def test_keys_under_one_prefix_load(load, content):
    assert is_same(load(content), RAW)


@pytest.mark.parametrize("prefix", ["", "module.", "model."])
def test_extra_keys_of_the_network_itself_are_still_refused(load, prefix):
    with pytest.raises(ex.InputError, match=r"2\.weight"):
        load(under(prefix) | {f"{prefix}2.weight": torch.ones(2)})


@pytest.mark.parametrize("keys", [("mean", "std"), ("0.mu", "0.sigma"), ("normalizer.new_mean", "normalizer.new_std")])
def test_a_normaliser_beside_the_weights_is_applied(load, keys):
    content = under("model.") | dict(zip(keys, (MEAN, STD), strict=True))
    assert is_same(load(content), Wrapped(RAW, lambda x: (x - MEAN) / STD))
    assert is_same(load(content, mean=0, std=1), RAW)


@pytest.mark.parametrize("beside", [{"norm.shift": MEAN}, {"norm.mean": 255 * MEAN, "norm.std": 255 * STD}])
def test_other_tensors_beside_the_weights_are_named(load, beside):
    with pytest.warns(UserWarning, match=r"holds norm\..*mean= and std="):
        assert is_same(load(under("model.") | beside), RAW)


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ({"state_dict": under(""), "state_dict_ema": under("", EMA)}, "state_dict_ema"),
        ({"model_ema": under("module.", EMA), "model": under("")}, "model_ema"),
        ({"state_dict": under("model.") | under("ema.module.", EMA)}, "state_dict.ema"),
        ({"net": under(""), "ema": {"decay": 0.9, "module": under("", EMA)}}, "ema"),
        (under("") | under("ema_model.", EMA), "ema_model"),
    ],
    ids=range(5),
)
def test_raw_and_ema_weights_can_be_chosen_and_the_summary_says_which(load, content, key):
    with pytest.warns(UserWarning, match=f"weights_key='{key}'"):
        unasked = load(content)
    for model, network, said in [
        (unasked, RAW, "raw weights"),
        (load(content, weights_key="raw"), RAW, "raw weights"),
        (load(content, weights_key="ema"), EMA, "EMA weights"),
        (load(content, weights_key=key), EMA, "EMA weights"),
    ]:
        assert is_same(model, network)
        assert said in ex.attack(model, pixels(), eps=0).summary()[0]


def test_ema_weights_that_cannot_be_loaded_are_mentioned(load):
    with pytest.warns(UserWarning, match="ema does not fit"):
        load({"model": under(""), "ema": {"shadow_params": list(EMA.parameters())}})


def test_several_sets_of_weights_with_no_default_are_asked_about(load):
    content = {"student": under(""), "teacher": under("", EMA)}
    for options in ({}, {"weights_key": "ema"}):
        with pytest.raises(ex.InputError, match="student, teacher"):
            load(content, **options)
    assert is_same(load(content, weights_key="teacher"), EMA)


def export(network, path, batch=None):
    shapes = None if batch is None else ({0: batch},)
    torch.export.save(torch.export.export(network, (pixels(4),), dynamic_shapes=shapes), path)


@pytest.mark.parametrize(
    "write",
    [
        lambda network, path: torch.jit.script(network.train()).save(path),
        lambda network, path: torch.jit.trace(network, pixels()).save(path),
        export,
        lambda network, path: export(network, path, torch.export.Dim("batch")),
        lambda network, path: export(network, path, torch.export.Dim("batch", min=3, max=5)),
    ],
    ids=["scripted", "traced", "fixed batch", "any batch", "bounded batch"],
)
def test_a_model_saved_with_its_code_opens_from_a_local_path_only(tmp_path, write):
    write(small_cnn().eval(), path := tmp_path / "a.pt2")
    expected = ex.attack(small_cnn(), pixels(7), "fgsm", eps=0.03)
    for model in (ex.load_model(path), ex.load_model(small_cnn(), weights=path)):
        found = ex.attack(model, pixels(7), "fgsm", eps=0.03)
        assert torch.allclose(found.logits, expected.logits, atol=1e-4)
    assert ex.load_model(path).identity() == ex.load_model(path).identity()
    for source, weights in ((path, None), (small_cnn(), path)):
        with limited_to(Limits()), pytest.raises(ex.InputError, match="could run code"):
            ex.load_model(source, weights=weights)


def test_an_exported_model_states_its_size_and_takes_no_other(tmp_path):
    export(small_cnn().eval(), tmp_path / "a.pt2")
    assert ex.load_images("photos", model=tmp_path / "a.pt2").images.shape == (4, 3, 8, 8)
    with pytest.raises(ex.InputError, match=r"exported for the shape \[3, 8, 8\]"):
        ex.attack(tmp_path / "a.pt2", pixels(2, (3, 9, 9)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x08\x08\x12\x07pytorch\x1a\x032.9", "an ONNX model.*onnx2torch"),
        (b"\x1f\x8b\x08\x00", "gzip archive.*Unpack"),
        (b"\x93NUMPY\x01\x00", "a NumPy file"),
        (b"\x89HDF\r\n", "HDF5"),
        (pickle.dumps({"weights": 1}), "a Python pickle"),
    ],
    ids=range(5),
)
def test_other_formats_get_their_real_name(tmp_path, content, message):
    (tmp_path / "a.pt").write_bytes(content)
    with pytest.raises(ex.InputError, match=message):
        ex.load_model(tmp_path / "a.pt")


def test_the_format_before_zip_still_loads(tmp_path):
    torch.save({"net": under(""), "acc": np.float64(1)}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    assert is_same(ex.load_model(linear(), weights=tmp_path / "a.pt"), RAW)
