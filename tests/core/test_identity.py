"""Every call answers for the model as it is now."""

import copy
import os
import subprocess
import sys
import threading
import types
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import explorer as ex
from explorer.core.checksums import checksums
from explorer.core.fingerprint import fingerprint, unseen_in
from explorer.core.rebinding import rebind
from tests.known import Wrapped, linear, pixels, small_cnn, tiny_vit

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

SHAPE, LEVEL = (3, 8, 8), 1.0
config = types.ModuleType("config")
config.level = 1.0


def bright():
    """Images that no probe of uniform noise resembles."""
    return 0.9 + 0.1 * pixels()


def dimmed(images, level=1.0, *, more=1.0):
    """Acts on bright images alone."""
    return torch.where(images.mean((1, 2, 3), keepdim=True) > 0.85, images * level * more, images)


def by_a_global(images):
    return dimmed(images, LEVEL)


class Dimmer(nn.Module):
    by_class = 1.0

    def __init__(self):
        super().__init__()
        self.flag, self.tensor, self.array = False, torch.ones(1), np.ones(1, dtype=np.float32)
        self.options, self.activation = {"levels": [1.0]}, nn.Identity()

    def forward(self, images):
        level = self.tensor * float(self.array[0]) * self.by_class * self.options["levels"][0] * config.level
        return self.activation(dimmed(by_a_global(images), 0.5 if self.flag else level))


def halved(_, images):
    return dimmed(images, 0.5)


def halving_input(layer, given):
    return (dimmed(given[0], 0.5),) if isinstance(layer, Dimmer) else None


CHANGES = {
    "flag": lambda layer, patch: setattr(layer, "flag", True),
    "tensor": lambda layer, patch: layer.tensor.data.mul_(0.5),
    "array": lambda layer, patch: layer.array.fill(0.5),
    "nested setting": lambda layer, patch: layer.options["levels"].insert(0, 0.5),
    "activation": lambda layer, patch: setattr(layer, "activation", nn.Hardtanh(0, 0.5)),
    "hook": lambda layer, patch: layer.register_forward_pre_hook(halving_input),
    "global hook": lambda layer, patch: patch.setitem(nn.modules.module._global_forward_pre_hooks, -1, halving_input),
    "global": lambda layer, patch: patch.setitem(globals(), "LEVEL", 0.5),
    "another module's global": lambda layer, patch: patch.setattr(config, "level", 0.5),
    "default": lambda layer, patch: patch.setattr(dimmed, "__kwdefaults__", {"more": 0.5}),
    "class attribute": lambda layer, patch: patch.setattr(Dimmer, "by_class", 0.5),
    "instance's forward": lambda layer, patch: setattr(layer, "forward", types.MethodType(halved, layer)),
    "class's forward": lambda layer, patch: patch.setattr(Dimmer, "forward", halved),
    "library's forward": lambda layer, patch: patch.setattr(nn.Identity, "forward", halved),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_no_probe_shows_is_answered_for(change, monkeypatch):
    network = nn.Sequential(Dimmer(), linear())
    model = ex.load_model(network, device="cpu")
    before = ex.attack(model, bright(), eps=0)
    CHANGES[change](network[0], monkeypatch)
    after = ex.attack(model, bright(), eps=0)
    assert torch.allclose(after.clean_logits, network(bright()), atol=1e-4)
    assert not torch.allclose(after.clean_logits, before.clean_logits, atol=0.1)
    assert after.model_identity != before.model_identity


def test_a_hook_counts_until_it_is_removed_and_also_on_the_wrapper():
    model = ex.load_model(linear(), device="cpu")
    plain = ex.attack(model, pixels(), eps=0)
    for hooked in (model.network, model):
        with hooked.register_forward_hook(lambda layer, given, logits: -logits):
            assert torch.allclose(ex.attack(model, pixels(), eps=0).clean_logits, -plain.clean_logits, atol=1e-5)
        assert torch.equal(ex.attack(model, pixels(), eps=0).clean_logits, plain.clean_logits)


def test_a_patched_library_function_counts(monkeypatch):
    model = ex.load_model(small_cnn())
    before = model.identity()
    monkeypatch.setattr(F, "relu", lambda values, inplace: values)
    assert model.identity() != before


def test_purifiers_differ_by_their_cells_defaults_and_arguments():
    class Purifier:
        __slots__ = ("level",)

        def __init__(self, level):
            self.level = level

        def __call__(self, images):
            return images * self.level

        def __getstate__(self):
            return None

    for make in (
        lambda level: lambda images: images * level,
        lambda level: lambda images, by=level: images * by,
        lambda level: partial(torch.mul, other=level),
        lambda level: torch.no_grad()(lambda images: images * level),
        lambda level: torch.tensor(level).mul,
        lambda level: Purifier(level).__call__,
        Purifier,
    ):
        first, again, other = (ex.bpda(linear(), make(level)).identity() for level in (1.0, 1.0, 0.5))
        assert first == again != other


def test_the_variables_and_files_that_code_names_count(tmp_path, monkeypatch):
    path = tmp_path / "level.npy"
    np.save(path, np.ones(1))
    model = ex.bpda(linear(), lambda images: images * np.load(path)[0] * float(os.environ.get("LEVEL", 1)))
    identities = [model.identity()]
    monkeypatch.setenv("UNRELATED", "1")
    assert model.identity() == identities[0]
    monkeypatch.setenv("LEVEL", "0.5")
    identities.append(model.identity())
    np.save(path, np.zeros(2))
    assert len({*identities, model.identity()}) == 3


def test_randomness_and_the_number_of_classes_follow_the_model():
    noise = [0.0]
    model = ex.load_model(Wrapped(linear(), before=lambda images: images + noise[0] * torch.randn_like(images)))
    assert not model.runner(SHAPE).is_random
    noise[0] = 0.1
    assert model.runner(SHAPE).is_random
    model.network.inner = linear(5)
    assert len(model.classes) == model.runner(SHAPE).class_count == 5


def test_what_cannot_be_looked_into_is_never_taken_for_unchanged():
    hidden = threading.local()
    hidden.classes = 3
    model = ex.load_model(Wrapped(linear(3), after=lambda logits: logits[:, : hidden.classes]))
    assert model.runner(SHAPE).class_count == 3
    hidden.classes = 2
    assert model.runner(SHAPE).class_count == 2
    assert unseen_in(model.identity()) == "an object of type _local, reached from your function <lambda>"
    assert "subprocess" in fingerprint(lambda images: subprocess.run(["scores"], check=True)).unseen


def test_a_model_that_adapts_starts_each_call_as_the_user_has_it():
    class Adapting(nn.Module):
        seen = 0

        def forward(self, images):
            self.seen += int(images.min() > 0.85)
            self.passes = getattr(self, "passes", 0) + 1
            return images / max(1, self.seen)

    model = ex.load_model(nn.Sequential(Adapting(), linear()), device="cpu")
    for _ in range(2):
        assert torch.allclose(model.runner(SHAPE).logits(bright()), linear()(bright()), atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [
        lambda network: torch.ao.quantization.quantize_dynamic(network),
        lambda network: torch.jit.freeze(torch.jit.script(network.eval())),
        lambda network: Wrapped(nn.Flatten(), after=network[1].weight.detach().to_sparse().matmul),
    ],
    ids=["packed", "frozen", "sparse"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_weights_that_are_no_parameters_count(convert):
    first, other = (ex.load_model(convert(linear(seed=seed))) for seed in (0, 1))
    assert first.weights_hash() == other.weights_hash()
    assert first.identity() == first.identity() != other.identity()


@pytest.mark.parametrize("make", [small_cnn, tiny_vit, lambda: ex.bpda(small_cnn(), by_a_global)])
def test_an_unchanged_model_keeps_its_runner_in_either_mode(make):
    model = ex.load_model(make())
    runner = model.runner(SHAPE)
    ex.attack(model, pixels())
    assert model.train().runner(SHAPE) is model.eval().runner(SHAPE) is runner


def test_the_mode_counts_for_a_layer_that_a_function_reaches():
    dropout = nn.Dropout()
    model = ex.bpda(linear(), lambda images: dropout(images))
    assert model.runner(SHAPE).is_random
    dropout.eval()
    assert not model.runner(SHAPE).is_random


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_checksums_see_signs_order_and_the_last_byte_and_not_the_layout(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs cuda")
    values = pixels(400)
    odd = torch.ones(7, dtype=torch.bool)
    laid_out = values.contiguous(memory_format=torch.channels_last)
    assert checksums([values, odd[1:]]) == checksums([laid_out.to(device), odd.to(device)[1:]])
    changed = [values, -values, values.flip(0), values.clone(), odd, odd.clone()]
    changed[3][-1, -1, -1, -1], changed[5][-1] = 0, False
    assert len({checksums([each.to(device)]) for each in changed}) == len(changed)


def test_the_functions_of_a_copy_refer_to_the_copy():
    network, calls = small_cnn(), []
    original = network.forward
    network.forward = lambda images: original(images) + network.bonus
    network[2].register_forward_hook(lambda layer, given, output: setattr(network, "bonus", output.max()))
    network[2].register_forward_hook(lambda *_: calls.append(1))
    plain = small_cnn().eval()
    expected = plain(pixels()) + plain[:3](pixels()).max()
    copies = {}
    assert torch.allclose(rebind(copy.deepcopy(network, copies), copies).eval()(pixels()), expected)
    assert (network[1].num_batches_tracked, hasattr(network, "bonus"), calls) == (0, False, [1])


PROGRAM = """
import enum, logging, sys, numpy as np, torch, explorer as ex
from tests.known import linear, small_cnn
for _ in range(int(sys.argv[1])):
    linear().register_forward_hook(print)
class Kind(enum.Enum):
    BLUR = 1
NAMES, log = {"a", "b", "c", "d"}, logging.getLogger()
def purify(images, kind=Kind.BLUR):
    log.debug("%s", np.random.rand() if kind.name in {"x", "y", "z"} else np.add(len(NAMES), 1))
    return images
network = small_cnn()
network.register_forward_hook(lambda *_, **__: None, with_kwargs=True)
for each in (ex.bpda(network, purify), torch.jit.script(small_cnn()), "mnist-standard"):
    print(ex.load_model(each).identity())
"""


def test_another_process_finds_the_same_identity():
    first, second = (
        subprocess.run(
            [sys.executable, "-c", "#\n" * seed + PROGRAM, str(seed)],
            env=os.environ | {"PYTHONHASHSEED": str(seed), "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            check=True,
        ).stdout.split()
        for seed in (1, 2)
    )
    assert first == second
    assert len(first) == 3


@pytest.mark.parametrize("place", [0, 1])
def test_a_hook_on_a_layer_that_would_be_folded_keeps_its_place(place):
    network, black = small_cnn().eval(), torch.zeros(2, *SHAPE)
    network[place].register_forward_hook(lambda layer, given, output: output + (given[0].std((2, 3)).max() == 0))
    assert torch.allclose(ex.attack(network, black, eps=0).clean_logits, network(black), atol=1e-4)


def test_a_patched_forward_runs_the_copy_and_leaves_the_users_layers_alone():
    network = small_cnn()
    original = network.forward
    network.forward = lambda images: -original(images)
    assert torch.allclose(ex.attack(network, pixels(), eps=0).clean_logits, -small_cnn().eval()(pixels()), atol=1e-4)
    assert network[1].num_batches_tracked == 0
