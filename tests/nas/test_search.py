import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import explorer as ex
from explorer.calls import start
from explorer.models.cells import CellNetwork, edge_names
from explorer.models.operations import OPERATIONS, Gabor, NonLocalMeans
from explorer.nas.rules import BANDITS
from explorer.nas.settings import SearchSettings
from tests.known import SHARED_DATA, needs_shared_data, pixels, stop_when


def new_bandit(edges, operations, settings):
    return BANDITS[settings.rule](edges, operations, settings)


def test_bounds_scores_and_probabilities_by_hand():
    bandit = new_bandit(1, 2, SearchSettings(rule="published"))
    for operation, reward in [(0, 0.2), (1, 0.6), (1, 0.8)]:
        bandit.update([operation], reward)
    scores, margins = np.array([0.2, 0.3 * 0.6 + 0.7 * 0.8]), np.sqrt(2 * math.log(3) / np.array([1, 2]))
    assert np.allclose(bandit.bounds(), [[scores - margins], [scores + margins]])
    weights = np.exp(margins - scores)
    assert np.allclose(bandit.probabilities(), weights / weights.sum())


def test_the_schedule_is_the_papers():
    bandit = new_bandit(4, 9, SearchSettings(rounds=3))
    assert bandit.total_evaluations == 9 + 132
    for _ in range(9):
        bandit.update(bandit.sample(), 0.5)
    assert (bandit.counts == 1).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{}, {"rule": "published", "smoothing": 0.3, "exploration": 0.1}], ids=["tuned", "published"]
)
def test_a_planted_best_arm_survives(seed, options):
    bandit, best = new_bandit(2, 5, SearchSettings(seed=seed, rounds=6, **options)), [3, 1]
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
    network = CellNetwork(
        dict.fromkeys(edge_names(1, 2), OPERATIONS), 1, 10, {"width": 3, "stem_stride": 2, "head_grid": 3}
    )
    network(torch.rand(4, 1, 13, 14), [operation] * 3).square().sum().backward()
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


def test_the_papers_preset_is_the_papers_space():
    settings = SearchSettings(preset="paper")
    edges = edge_names(settings.cells, settings.nodes)
    network = CellNetwork(
        {edge: ["identity"] for edge in edges}, 3, 10, {"width": 16, "stem_stride": 1, "head_grid": 1}
    )
    features, shapes = network.stem(pixels(2, (3, 32, 32))), []
    for cell in network.cells:
        shapes.append(tuple((features := cell(features, itertools.repeat(0))).shape[1:3]))
    assert len(edges) == 60
    assert shapes == [(64, 32), (64, 32), (128, 16), (128, 16), (256, 8), (256, 8)]


def test_the_tuned_rule_ignores_units_and_a_drift_in_time():
    def find(scale, drift):
        calls = itertools.count(1)

        def reward(found):
            return scale * (sum(map(int, found.values())) + drift * math.log(next(calls)))

        return ex.search(reward, edges=list("abc"), operations=list("0123"), rounds=6)

    assert find(1, 0).to_frame()[list("abc")].equals(find(100, 0).to_frame()[list("abc")])
    assert find(1, 1).architecture == dict.fromkeys("abc", "3")


TABLE = "edge_0_1,edge_0_2,clean,pgd_8\n" + "".join(
    f"{first},{second},{-i - j},{(i + j) / 10}\n"
    for (i, first), (j, second) in itertools.product(enumerate(["none", "NA", "conv"]), repeat=2)
)


@pytest.mark.parametrize(
    "text", [TABLE, "\ufeff" + TABLE.replace(",", "; ").replace("\n", "\r\n") + "\r\n"], ids=["plain", "spreadsheet"]
)
def test_a_table_is_searched_by_its_column_beside_the_baselines(text, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    result = ex.search(path)
    assert (result.architecture, result.true_reward) == ({"edge_0_1": "conv", "edge_0_2": "conv"}, 0.4)
    assert {rule: len(each["rewards"]) for rule, each in result.baselines.items()} == {"ucb": 18, "random": 18}
    assert result.baselines["random"]["true_reward"] == max(result.baselines["random"]["rewards"])
    assert set(ex.search(path, reward="clean").architecture.values()) == {"none"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("pgd_8", "pgd"), "reward= names another"),
        (TABLE.rpartition("conv,conv")[0], "8 rows"),
        (TABLE.replace("0.4", "n/a"), "decimal point"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ex.InputError, match=message):
        ex.search(tmp_path / "table.csv")


@needs_shared_data
def test_the_published_table_is_searched_in_47_evaluations():
    result = ex.search(next((SHARED_DATA / "nas-table").glob("*.csv")))
    assert len(result.history) == 47
    assert result.true_reward > 0.45


def test_a_killed_search_ends_where_a_whole_one_does_and_its_result_trains(tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.nas.search._SECONDS_BETWEEN_SAVES", 0)
    images, path = ex.load_images(pixels(24), labels=torch.arange(24) % 3), tmp_path / "search"
    options = {"rounds": 1, "warmup": 3, "updates": 1, "cells": 1, "channels": 2, "batch_size": 6}
    stop_when(
        start("search", images, device="cpu", checkpoint=path, **options), lambda so_far: len(so_far.history) == 20
    )
    killed = ex.load_result(path)
    monkeypatch.undo()
    resumed, whole = (ex.search(images, device="cpu", checkpoint=each, **options) for each in (path, None))
    assert (len(killed.history), killed.finished, resumed.finished) == (20, False, True)
    assert resumed.history == whole.history
    assert resumed.after(20).architecture == killed.architecture
    model = ex.train(images, architecture=whole.write_architecture(tmp_path / "found.json"), epochs=1).model
    assert model.blueprint["design"]["operations"] == whole.architecture
    assert torch.equal(ex.load_model(model.save(tmp_path / "model"))(pixels()), model(pixels()))
    assert torch.allclose(model(pixels())[:1], model(pixels()[:1]), atol=1e-5)
