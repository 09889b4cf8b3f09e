import pytest
import torch
from torch.nn import functional as F

import explorer as ex
from explorer.reversal.natural_layers import Gaussian, NaturalLinear, NaturalReLU

CHAIN = {"v1": ["x"], "v2": ["x", "v1"]}


def chain(count, seed=0):
    """v1 = 3x + 1 + N(0, 1), and v2 = 2 v1 - x + 1 + N(0, 1)."""
    draws = torch.Generator().manual_seed(seed)
    x = 2 * torch.rand(count, generator=draws) - 1
    v1 = 3 * x + 1 + torch.randn(count, generator=draws)
    return {"x": x, "v1": v1, "v2": 2 * v1 - x + 1 + torch.randn(count, generator=draws)}


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"depth": 0}, 0.05),
        ({"depth": 1, "width": 16}, 0.15),
        ({"factor": "npn", "depth": 1, "width": 16}, 0.2),
        ({"depth": 0, "composite": [["v1"]], "composite_weight": 0.1, "updates": 200}, 0.1),
    ],
)
def test_inference_finds_the_closed_form_posterior_of_a_linear_chain(options, tolerance):
    network, test = ex.fit_bidirectional(CHAIN, chain(5000), **{"updates": 400} | options), chain(200, seed=1)
    prior = 3 * test["x"] + 1
    posterior = (prior + 2 * (test["v2"] + test["x"] - 1)) / 5
    assert (network.infer({"x": test["x"], "v2": test["v2"]})["v1"] - posterior).abs().mean() < tolerance
    assert (network.infer({"x": test["x"]})["v1"] - prior).abs().mean() < 2 * tolerance
    assert (posterior - prior).abs().mean() > 0.6


def test_any_graph_with_vectors_and_roots():
    causes = torch.randn(4000, 3, generator=torch.Generator().manual_seed(0))
    data = {"a": causes[:, :2], "sum": causes.sum(1)}
    network = ex.fit_bidirectional({"sum": ["a"], "a": []}, data, depth=0, updates=300)
    assert torch.allclose(network.infer({"sum": [3.0]})["a"], torch.ones(1, 2), atol=0.1)
    assert network.loss({"a": [[1, 1]], "sum": [2]}) < network.loss({"a": [[1, 1]], "sum": [-2]})


@pytest.mark.parametrize(
    ("parents", "message"),
    [({"x": ["v1"], "v1": ["x"]}, "cycle"), ({"v3": ["x"]}, "no variable 'v3'"), ({"v1": "x"}, "lists of names")],
)
def test_a_bad_graph_is_named(parents, message):
    with pytest.raises(ex.InputError, match=message):
        ex.fit_bidirectional(parents, chain(10))


def test_the_layers_moments_match_sampling():
    torch.manual_seed(0)
    given, layer, count = (
        Gaussian(torch.tensor([-2.0, 0, 1]), torch.tensor([1.0, 0.5, 2])),
        NaturalLinear(3, 2),
        400_000,
    )
    layer.weight_spread.data.zero_()

    def sample(mean, variance):
        return mean + variance.sqrt() * torch.randn(count, *mean.shape)

    inputs, weights = sample(*given), sample(layer.weight, F.softplus(layer.weight_spread))
    outputs = (weights @ inputs[..., None])[..., 0] + sample(layer.bias, F.softplus(layer.bias_spread))
    for moments, samples in [(layer, outputs), (NaturalReLU(), inputs.relu())]:
        mean, variance = moments(given)
        assert torch.allclose(mean, samples.mean(0), atol=0.015)
        assert torch.allclose(variance, samples.var(0), atol=0.015, rtol=0.02)


def test_relu_moments_with_known_values():
    mean, variance = NaturalReLU()(Gaussian(torch.tensor([0.0, 1, -2]), torch.ones(3)))
    assert mean.tolist() == pytest.approx([0.39894, 1.08332, 0.00849], abs=1e-5)
    assert variance[:2].tolist() == pytest.approx([0.34085, 0.75109], abs=1e-5)
