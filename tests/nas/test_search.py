import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import explorer as ex
from explorer.models.operations import OPERATIONS, Gabor, NonLocalMeans
from explorer.nas.bandit import AntiBandit
from explorer.nas.settings import SearchSettings
from explorer.nas.supernet import Supernet


def test_bounds_scores_and_probabilities_by_hand():
    bandit = AntiBandit(1, 2, SearchSettings(exploration=1))
    for operation, reward in [(0, 0.2), (1, 0.6), (1, 0.8)]:
        bandit.update([operation], reward)
    scores, margins = np.array([0.2, 0.3 * 0.6 + 0.7 * 0.8]), np.sqrt(2 * math.log(3) / np.array([1, 2]))
    assert np.allclose(bandit.bounds(), [[scores - margins], [scores + margins]])
    weights = np.exp(margins - scores)
    assert np.allclose(bandit.probabilities(), weights / weights.sum())


def test_the_schedule_is_the_papers():
    bandit = AntiBandit(4, 9, SearchSettings(rounds=3))
    assert bandit.total_evaluations == 9 + 132
    for _ in range(9):
        bandit.update(bandit.sample(), 0.5)
    assert (bandit.counts == 1).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_best_arm_survives(seed):
    bandit, best = AntiBandit(2, 5, SearchSettings(seed=seed, rounds=6, smoothing=0.3)), [3, 1]
    for _ in range(bandit.total_evaluations):
        choice = bandit.sample()
        assert bandit.alive[[0, 1], choice].all()
        bandit.update(choice, np.mean(np.equal(choice, best)))
        bandit.prune_if_due()
    assert bandit.leaders() == best
    assert bandit.alive.sum() == 2


def test_gabor_and_non_local_means_match_their_definitions():
    features, gabor = torch.randn(2, 4, 5, 5), Gabor(4)
    assert torch.allclose(gabor(features), F.conv2d(features, gabor.kernels().expand(4, 4, 3, 3), padding=1), atol=1e-5)
    for parameter in gabor.parameters():
        parameter.data.zero_()
    neighbour = math.exp(-1 / (2 * 0.3**2))
    middle_row = [neighbour * math.cos(2 * math.pi / 0.5005), 1, neighbour * math.cos(2 * math.pi / 0.5005)]
    assert gabor.kernels()[0, 0, 1].tolist() == pytest.approx(middle_row, abs=1e-6)
    flat = features.flatten(2)
    assert torch.allclose(NonLocalMeans()(features).flatten(2), flat @ (flat.mT @ flat) / 100, atol=1e-5)


@pytest.mark.parametrize("operation", range(len(OPERATIONS)), ids=list(OPERATIONS))
def test_only_the_sampled_path_is_trained(operation):
    network = Supernet(1, 10, cells=1, nodes=2, channels=4)
    network(torch.rand(4, 1, 28, 28), [operation] * 3).square().sum().backward()
    for index, candidate in enumerate(network.cells[0].edges[0]):
        assert all((each.grad is not None) == (index == operation) for each in candidate.parameters())


def test_a_short_search_learns_digits_and_prunes_by_the_lowest_ucb():
    result = ex.search("mnist-sample", rounds=1, warmup=60, updates=2, cells=1, validation_count=64, eps=0.05)
    assert len(result.history) == 9 + 44
    assert np.mean([each["reward"] for each in result.history[-5:]]) > 0.4
    prunings = [(step, each["pruned"]) for step, each in enumerate(result.history) if each["pruned"]]
    for column, edge in enumerate(result.edges):
        dropped = [result.operations[np.nanargmin(result.upper[step, column])] for step, _ in prunings]
        assert dropped == [pruned[edge] for _, pruned in prunings]
        assert {*dropped, result.architecture[edge]} == set(OPERATIONS)
