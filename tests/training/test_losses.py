"""Each loss against its formula, on a linear model whose best attack is known."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import explorer as ex
from explorer.training.inner_attack import Batch, perturb
from explorer.training.losses import loss_for
from explorer.training.network import TrainingNetwork
from explorer.training.settings import TrainSettings
from tests.known import linear, pixels

EPS = 0.01
IMAGES, LABELS = pixels(), torch.tensor([0, 1, 1, 0, 1, 0])


def batch(strength=1.0):
    return Batch(IMAGES, LABELS, torch.Generator().manual_seed(0), strength)


def loss(network, method, **options):
    settings = TrainSettings(method=method, eps=EPS, **options)
    learning = TrainingNetwork(ex.load_model(network, device="cpu"), IMAGES.shape[1:], settings)
    return loss_for(settings)(learning, batch(), settings)


def worst_case(network):
    weight = network[1].weight.detach()
    return IMAGES + EPS * (weight[1 - LABELS] - weight[LABELS]).sign().view_as(IMAGES)


@pytest.mark.parametrize(
    ("method", "options", "weights"),
    [
        ("pgd", {}, (0, 1, 0)),
        ("mixed-pgd", {}, (0.5, 0.5, 0)),
        ("alp", {}, (0.5, 0.5, 0.5)),
        ("alp", {"clean_weight": 1, "adversarial_weight": 0, "pairing_weight": 3}, (1, 0, 3)),
        ("alp", {"target": "least-likely"}, (0.5, 0.5, 0.5)),
    ],
)
def test_adversarial_losses_and_their_gradients(method, options, weights):
    network = linear()
    clean, attacked = network(IMAGES), network(worst_case(network))
    terms = F.cross_entropy(clean, LABELS), F.cross_entropy(attacked, LABELS), ((clean - attacked) ** 2).mean()
    expected = sum(weight * term for weight, term in zip(weights, terms, strict=True))
    found = loss(network, method, **options)
    assert torch.allclose(found, expected, atol=1e-4)
    assert torch.allclose(*(torch.autograd.grad(each, network[1].weight)[0] for each in (found, expected)), atol=1e-4)


def test_features_are_paired_in_place_of_logits():
    # A linear model's features are its pixels, and the attack moves each by eps.
    difference = loss(linear(), "alp", pair="features", pairing_weight=1000) - loss(linear(), "mixed-pgd")
    assert difference.item() == pytest.approx(1000 * EPS**2, rel=1e-2)


def test_clean_pairing_and_squeezing():
    logits = linear()(IMAGES)
    plain = F.cross_entropy(logits, LABELS)
    assert torch.allclose(loss(linear(), "clp", sigma=0), plain + 0.5 * ((logits[:3] - logits[3:]) ** 2).mean())
    assert torch.allclose(loss(linear(), "logit-squeezing", sigma=0), plain + 0.5 * (logits**2).sum(1).sqrt().mean())


def test_trades_lies_between_the_two_corners_that_the_divergence_can_reach():
    network = linear()
    clean, offset = network(IMAGES), worst_case(network) - IMAGES
    corners = torch.stack(
        [
            (clean.softmax(1) * (clean.log_softmax(1) - network(IMAGES + each).log_softmax(1))).sum(1)
            for each in (offset, -offset)
        ]
    )
    divergence = (loss(network, "trades") - F.cross_entropy(clean, LABELS)) / 6
    assert 0 < corners.amin(0).mean() - 1e-5 <= divergence <= corners.amax(0).mean() + 1e-5


def test_consistency_adds_only_the_entropy_where_the_copies_agree():
    logits = linear()(IMAGES)
    expected = F.cross_entropy(logits, LABELS) - 0.5 * (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
    assert torch.allclose(loss(linear(), "gaussian", sigma=0, consistency=10), expected, atol=1e-4)
    assert loss(linear(), "gaussian", consistency=10) > loss(linear(), "gaussian", consistency=1)


def test_a_targeted_inner_attack_raises_the_least_likely_class():
    network = linear(classes=5)
    targets = network(IMAGES).scatter(1, LABELS[:, None], torch.inf).argmin(1)
    attacked = perturb(network, batch(), TrainSettings(method="pgd", eps=0.25, target="least-likely"))
    assert torch.equal(network(attacked).argmax(1), targets)


@pytest.mark.parametrize(("options", "strength", "reach"), [({}, 1, 1), ({}, 0.5, 0.5), ({"project": False}, 1, 3)])
def test_how_far_a_single_step_reaches(options, strength, reach):
    attacked = perturb(linear(), batch(strength), TrainSettings(method="fast", eps=EPS, **options))
    assert (attacked - IMAGES).abs().max().item() == pytest.approx(reach * EPS, rel=0.02)


def test_the_inner_attack_leaves_batch_statistics_alone():
    network = nn.Sequential(nn.BatchNorm2d(3), linear()).train()
    loss(network, "pgd")
    assert network[0].num_batches_tracked == 1
    assert network.training


def test_an_option_of_another_method_is_refused():
    with pytest.raises(ex.InputError, match="pairing_weight has no part in standard"):
        TrainSettings(pairing_weight=1)
