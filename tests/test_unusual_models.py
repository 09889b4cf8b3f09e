"""Every method takes the models that need special handling, or refuses them at the start."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import explorer as ex
from tests.core.test_traits import by_grad_alone
from tests.known import Wrapped, linear, pixels, small_cnn


class Served(Wrapped):
    forward = torch.inference_mode()(Wrapped.forward)


class Differentiating(Wrapped):
    def forward(self, images):
        return self.inner(images + 0 * by_grad_alone(self.inner, images))


def slope_of_features(model):
    images = pixels(3).requires_grad_()
    return torch.autograd.grad(ex.load_model(model).runner((3, 8, 8)).features(images).sum(), images)[0]


ALIKE = {
    "served": Served,
    "takes a gradient": Differentiating,
    "fails on one image": lambda inner: Wrapped(inner, after=lambda z: z.squeeze().narrow(1, 0, 4)),
    "sigmoid": lambda inner: Wrapped(inner, after=torch.sigmoid),
    "with features": lambda inner: Wrapped(inner, after=lambda z: (z.repeat(1, 32), z)),
    "parallel": lambda inner: Wrapped(nn.DataParallel(inner)),
    "one by one": lambda inner: Wrapped(inner, before=lambda x: x / 255 if x.max() > 1.0005 else x),
}
METHODS = {
    "attack": lambda model: ex.attack(model, pixels(3), steps=2).logits,
    "features": lambda model: torch.cat([ex.load_model(model).runner((3, 8, 8)).features(pixels(n)) for n in (1, 3)]),
    "gradients": lambda model: ex.attributions(model, pixels(1)).maps,
    "effects": lambda model: ex.causal_effects(model, pixels(2)).effects,
    "slope of the features": slope_of_features,
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_the_same_function_gives_the_same_results(method):
    expected = method(Wrapped(small_cnn()))
    for name, disguise in ALIKE.items():
        assert torch.allclose(method(disguise(small_cnn())), expected, atol=1e-4), name


@pytest.mark.parametrize("method", [ex.certify, ex.predict, ex.bracket])
def test_smoothing_refuses_a_model_that_depends_on_the_batch(method):
    with pytest.raises(ex.InputError, match="rest of the batch"):
        method(Wrapped(linear(), before=lambda x: x - x.mean() + 0.5), pixels(1), sigma=0.25)


def test_a_coin_that_is_tossed_once_a_batch_certifies_nothing():
    coin = Wrapped(linear(), after=lambda z: 0 * z + torch.randn(2))
    assert not (ex.certify(coin, pixels(4), sigma=0.25, n=200).radii > 0).any()


def test_numpys_and_pythons_draws_follow_the_seed_and_are_put_back():
    network = Wrapped(linear(), before=lambda x: x + 0.1 * (np.random.rand() - random.random()))
    results = []
    for seed in (1, 2):
        np.random.seed(seed), random.seed(seed)
        results.append(ex.attack(network, pixels(), steps=2).logits)
        assert (np.random.rand(), random.random()) == (np.random.RandomState(seed).rand(), random.Random(seed).random())
    assert torch.equal(*results)


def test_noise_of_zero_leaves_torchs_generator_alone():
    network = Wrapped(linear(), before=lambda x: x + 0 * torch.randn_like(x))
    state = torch.get_rng_state()
    ex.attack(network, pixels(), steps=2)
    assert torch.equal(torch.get_rng_state(), state)


def test_grad_cam_of_a_model_that_fails_on_one_image_is_that_of_its_network():
    fussy = Wrapped(small_cnn(), after=lambda logits: logits.squeeze().log_softmax(1))
    plain = Wrapped(small_cnn(), after=lambda logits: logits.log_softmax(1))
    found, expected = (ex.attributions(each, pixels(2), "grad-cam") for each in (fussy, plain))
    assert found.layer == expected.layer
    assert expected.maps.any()
    assert torch.allclose(found.maps, expected.maps, atol=1e-6)


def test_a_model_may_hold_a_scripted_function():
    model = Wrapped(linear(), before=torch.jit.trace(lambda images: 1 - images, pixels()))
    assert torch.allclose(ex.attack(model, pixels(), eps=0).clean_logits, linear()(1 - pixels()), atol=1e-5)


def test_a_model_may_keep_activations_with_a_graph_anywhere():
    network = small_cnn().eval()
    network.kept = {"features": []}
    network.kept["features"].append(network[0](pixels()))
    assert torch.allclose(ex.attack(network, pixels(), eps=0).clean_logits, network(pixels()), atol=1e-5)
    assert network.kept["features"][0].grad_fn is not None


def test_grad_cam_says_that_it_cannot_read_torchscript():
    with pytest.raises(ex.InputError, match="TorchScript"):
        ex.attributions(torch.jit.trace(small_cnn().eval(), pixels()), pixels(1), "grad-cam", layer="2")
