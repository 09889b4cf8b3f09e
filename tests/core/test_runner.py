import copy
import platform
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import explorer as ex
from explorer.core.cpu_kernels import use_cpu_kernels
from explorer.core.device import choose_device
from explorer.core.hooks import forward_hook
from explorer.models.load import bundled_models
from tests.known import Wrapped, linear, pixels, small_cnn

SHAPE = (3, 8, 8)


def runner_of(network, **options):
    return ex.load_model(network, device="cpu", **options).runner(SHAPE)


def test_fast_path_folds_batch_norm_and_keeps_logits_and_gradients():
    network, images = small_cnn(), pixels().requires_grad_()
    runner = runner_of(network, mean=[0.4, 0.5, 0.6], std=0.25)
    expected = network.eval()((images - torch.tensor([0.4, 0.5, 0.6]).view(3, 1, 1)) / 0.25)
    logits, gradient = runner.gradient(images, lambda logits, _: logits[:, 1])
    assert not any(isinstance(each, nn.BatchNorm2d) for each in runner.fast.modules())
    assert torch.allclose(logits, expected, atol=1e-5)
    assert torch.allclose(gradient, torch.autograd.grad(expected[:, 1].sum(), images)[0], atol=1e-5)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 6, 3, padding=1),
        nn.Conv2d(4, 6, (3, 1), padding=(0, 2), bias=False),
        nn.Conv2d(4, 8, (3, 5), padding=1, dilation=2, groups=2),
        nn.Conv2d(4, 6, 3, stride=2),
        nn.Conv2d(4, 6, 4, stride=2, padding=1),
        nn.Conv2d(4, 6, (7, 2), stride=(3, 5), padding=(3, 0)),
        nn.Conv2d(4, 6, 8, stride=8),
        nn.Conv2d(4, 6, 3, stride=2, groups=2),
        nn.Linear(16, 2048),
        nn.MaxPool2d(2),
    ],
    ids=str,
)
def test_cpu_kernels_match_torch(layer):
    fast = copy.deepcopy(layer).requires_grad_(False)
    use_cpu_kernels(fast)
    for count in (2, 5):
        features = torch.randn(count, 4, 16, 16, requires_grad=True)
        expected, weights = layer(features), torch.randn_like(layer(features))
        assert torch.allclose(fast(features.detach()), expected, atol=1e-4)
        gradients = [torch.autograd.grad(each, features, weights)[0] for each in (fast(features), expected)]
        assert torch.allclose(*gradients, atol=1e-3)


def test_a_fold_that_would_change_the_answer_is_rejected():
    class Shortcut(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.norm = small_cnn()[:2]

        def forward(self, images):
            features = self.convolution(images)
            return (self.norm(features) + features).mean((2, 3))

    network = Shortcut().eval()
    assert torch.allclose(runner_of(network).logits(pixels()), network(pixels()), atol=1e-6)


@pytest.mark.parametrize(
    "after",
    [lambda z: (z, None), lambda z: {"logits": z}, lambda z: {"out": z, "aux": 0}],
    ids=["tuple", "dict", "other"],
)
def test_logits_are_found_in_other_outputs(after):
    assert torch.allclose(runner_of(Wrapped(linear(), after=after)).logits(pixels()), linear()(pixels()), atol=1e-5)


def test_networks_that_are_traced_or_use_view_squeeze_doubles_or_in_place_changes_work():
    images, expected = pixels(), linear()(pixels())
    for network in (
        Wrapped(linear(), before=lambda x: x.view(len(x), -1)),
        Wrapped(linear(), before=lambda x: x.sub_(1).add(1)),
        linear().double(),
        torch.jit.trace(linear(), images),
        Wrapped(linear(), after=torch.squeeze),
    ):
        assert torch.allclose(runner_of(network).logits(images), expected, atol=1e-4)
        assert torch.allclose(runner_of(network).logits(images[:1]), expected[:1], atol=1e-4)
        assert torch.equal(images, pixels())


def test_a_final_softmax_is_bypassed():
    runner = runner_of(nn.Sequential(linear(3), nn.Softmax(1)))
    assert torch.allclose(runner.logits(pixels()), linear(3)(pixels()), atol=1e-5)


def test_the_copy_follows_changes_to_the_weights():
    network = linear()
    model = ex.load_model(network, device="cpu")
    before = model.runner(SHAPE)
    assert model.runner(SHAPE) is before
    network[1].weight.data.mul_(2)
    assert torch.allclose(model.runner(SHAPE).logits(pixels()), network(pixels()), atol=1e-4)


def test_batches_shrink_after_running_out_of_memory():
    def cramped(images):
        if len(images) > 5:
            raise torch.OutOfMemoryError
        return images

    logits = runner_of(Wrapped(linear(), before=cramped)).logits(pixels(23))
    assert torch.allclose(logits, linear()(pixels(23)), atol=1e-5)


def test_the_callers_autocast_is_ignored():
    with torch.autocast("cpu"):
        logits = runner_of(linear()).logits(pixels())
    assert torch.allclose(logits, linear()(pixels()), atol=1e-5)


def test_a_tap_acts_in_its_own_thread_only():
    layer = nn.Identity()
    with forward_hook(layer, lambda _, output: output + 1), ThreadPoolExecutor() as pool:
        assert (layer(0), pool.submit(layer, 0).result()) == (1, 0)
    assert layer(0) == 0


def test_device_order_is_cuda_then_mps_then_cpu(monkeypatch):
    for cuda, mps, expected in [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]:
        monkeypatch.setattr(torch.cuda, "is_available", lambda cuda=cuda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda mps=mps: mps)
        assert choose_device().type == expected
    with pytest.raises(ex.InputError, match="no device 'cuda'"):
        choose_device("cuda")


@pytest.mark.parametrize("name", bundled_models())
def test_the_bundled_models_take_the_fast_path(name):
    """Its kernels are private to PyTorch, and a release that changes them would only make everything slower."""
    model = ex.load_model(name, device="cpu")
    result = ex.attack(model, pixels(1, (model.spec.channels, *model.spec.size)), "fgsm")
    assert result.fast_path == ("oneDNN" if platform.machine().lower() in ("x86_64", "amd64") else "fused")


def test_a_result_says_why_it_is_not_on_the_fast_path(tmp_path, monkeypatch):
    def path_of(network):
        return ex.load_result(ex.attack(ex.load_model(network, device="cpu"), pixels()).save(tmp_path / "a")).fast_path

    assert path_of(Wrapped(linear(), before=lambda x: x + 0.01 * torch.randn_like(x))) == "plain: the model is random"
    assert path_of(Wrapped(linear(), before=lambda x: x.view(len(x), -1))).endswith("fused failed with RuntimeError")
    monkeypatch.setattr("explorer.core.rewrite.platform.machine", lambda: "x86_64")
    monkeypatch.setattr("explorer.core.cpu_kernels._ONEDNN", None)
    assert path_of(small_cnn()) == "fused: oneDNN failed with AttributeError"
