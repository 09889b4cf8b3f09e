import bisect
from functools import partial

import numpy as np
import pytest
import torch
from scipy.stats import binom, norm

import explorer as ex
from explorer.calls import start
from explorer.core.storage import read_stored, write_stored
from explorer.smoothing.cohen import lower_confidence_bound, predict, radius
from explorer.smoothing.rule import Rule, anytime_bound
from tests.known import Wrapped, boundary_distance, linear, pixels, stop_when


@pytest.mark.parametrize(
    ("votes", "draws", "share", "expected"),
    [
        (990, 1000, 0.976036, 0.49450),
        (99_000, 100_000, 0.988989, 0.57250),
        (60, 100, 0.440984, 0),
        (0, 9, 0, 0),
    ],
)
def test_clopper_pearson_radii(votes, draws, share, expected):
    assert lower_confidence_bound(votes, draws, 0.001) == pytest.approx(share, abs=1e-6)
    assert radius(lower_confidence_bound(votes, draws, 0.001), 0.25) == pytest.approx(expected, abs=1e-5)


def test_anytime_bounds():
    assert [anytime_bound(each, 1000, 0.001) for each in (990, 1000)] == pytest.approx([0.968035, 0.989125], abs=1e-6)


def test_radii_are_never_rounded_up():
    assert all(radius(share, 0.25) <= 0.25 * norm.ppf(share) for share in np.linspace(0.51, 0.999, 200))


@pytest.mark.parametrize("r", [0, 1, 2])
def test_every_rule_stays_within_alpha_on_the_boundary_and_rechecked_clopper_pearson_does_not(r):
    share, alpha, runs = norm.cdf(r), 0.05, 20_000
    fixed, sequential = Rule(1, 5000, alpha), Rule(1, 5000, alpha, radii=[r])
    votes = binom.rvs(
        np.diff([0, *sequential.looks]), share, size=(runs, len(sequential.looks)), random_state=0
    ).cumsum(1)

    def false_rate(bound, looks):
        # No run gives up here, which can only add to the false certificates.
        enough = [bisect.bisect(range(n + 1), share, key=lambda k, n=n: bound(k, n)) for n in looks]
        return (votes[:, -len(looks) :] >= enough).any(1).mean()

    allowed = binom.ppf(0.999, runs, alpha) / runs
    assert alpha / 2 < false_rate(fixed.bound, fixed.looks) <= allowed
    assert alpha / 4 < false_rate(sequential.bound, sequential.looks) <= allowed
    assert false_rate(partial(lower_confidence_bound, alpha=alpha), sequential.looks) > 2 * allowed


def test_a_linear_model_is_certified_up_to_its_true_margin():
    model, images = linear(), pixels(20)
    margin = boundary_distance(model, images, "l2")
    result = ex.certify(model, images, sigma=0.25, n=20_000, n0=5000, alpha=1e-4)
    certified = result.predictions >= 0
    assert torch.equal(result.predictions[certified], model(images).argmax(1)[certified])
    assert (result.radii <= margin).all()
    assert (result.radii > 0.95 * margin - 0.02).all()
    assert result.accuracy_at(0.1) == (result.radii >= 0.1).sum().item() / 20
    assert (result.samples == 20_000).all()


@pytest.mark.parametrize("decide_at", [None, [0, 0.1]])
def test_false_certificates_on_the_boundary_stay_within_alpha(decide_at):
    model, images = linear(), pixels(500)
    normal = (model[1].weight[0] - model[1].weight[1]).detach()
    gap = (model(images) @ torch.tensor([1.0, -1.0])).detach()
    on_boundary = images - (gap[:, None] * normal / normal.dot(normal)).view_as(images)
    result = ex.certify(model, on_boundary, sigma=0.5, n=300, alpha=0.05, decide_at=decide_at)
    assert 0 < (result.predictions >= 0).sum() <= binom.ppf(0.999, 500, 0.05)
    assert (result.radii[result.predictions < 0] == 0).all()


def test_a_unanimous_vote_reaches_the_ceiling():
    constant = Wrapped(linear(), after=lambda z: 0 * z + torch.tensor([0.0, 5.0]))
    result = ex.certify(constant, pixels(1), sigma=0.5, n=1000)
    assert result.radii.item() == result.ceiling == pytest.approx(0.5 * 2.4633, abs=1e-4)


def test_deciding_takes_fewer_draws_and_stays_sound():
    model, images = linear(), pixels(20)
    margin = boundary_distance(model, images, "l2")
    result = ex.certify(model, images, sigma=0.25, n=30_000, decide_at=[0.1])
    assert (result.radii <= margin).all()
    assert (result.radii[margin > 0.12] >= 0.1).all()
    assert result.samples.median() < 5000


def test_votes_depend_on_the_seed_and_the_image_alone():
    model = ex.load_model(linear())
    together = ex.certify(model, pixels(), n=777, seed=1).votes
    runner = model.runner((3, 8, 8))
    runner.batch_size, runner.chunk_size = 7, 130
    assert torch.equal(ex.certify(model, pixels()[[5, 2]], n=777, seed=1).votes, together[[5, 2]])
    assert not torch.equal(ex.certify(model, pixels(), n=777, seed=2).votes, together)


def test_the_curve_only_grows_as_images_finish():
    run = start("certify", linear(), pixels(), n=5000)
    stages = [progress.so_far() for progress in run if progress.so_far]
    accuracies = [each.accuracy_at(0) for each in stages]
    assert accuracies == sorted(accuracies)
    assert accuracies[0] <= 1 / 6 < accuracies[-1]
    assert "Stopped after 1 of 6" in stages[0].warnings[0]


def test_too_few_draws_are_refused_with_the_least_that_work():
    with pytest.raises(ex.InputError, match="n >= 10"):
        ex.certify(linear(), pixels(), n=9)
    assert lower_confidence_bound(9, 9, 0.001) < 0.5 < lower_confidence_bound(10, 10, 0.001)


def test_the_sequential_curve_only_rises_and_ends_near_the_fixed_one():
    model, images, radii = linear(), pixels(30), [0, 0.05, 0.1]
    run = start("certify", model, images, n=3000, decide_at=radii)
    stages = [progress.so_far() for progress in run if progress.so_far]
    curves = torch.tensor([[each.accuracy_at(r) for r in radii] for each in stages])
    fixed = ex.certify(model, images, n=3000)
    assert (curves.diff(dim=0) >= 0).all()
    assert curves[-1].tolist() == pytest.approx([fixed.accuracy_at(r) for r in radii], abs=0.04)
    assert (stages[-1].mean_radius, fixed.mean_radius > 0) == (None, True)
    assert torch.equal(ex.certify(model, images[[7, 3]], n=3000, decide_at=radii).radii, stages[-1].radii[[7, 3]])


@pytest.mark.parametrize("decide_at", [None, [0.1]])
def test_an_interrupted_run_resumes_from_its_finished_rows(decide_at, tmp_path):
    path, options = tmp_path / "rows", {"n": 5000, "decide_at": decide_at}
    stop_when(start("certify", linear(), pixels(12), checkpoint=path, **options), lambda so_far: so_far.settled.any())
    kept = ex.load_result(path)
    assert 0 < kept.settled.sum() < 12
    row = int(kept.settled.nonzero()[0])
    description, tensors = read_stored(path)
    tensors["votes"][row] = -7
    write_stored(path, "certification", description, tensors)
    resumed, whole = (ex.certify(linear(), pixels(12), checkpoint=each, **options) for each in (path, None))
    assert resumed.finished
    assert resumed.votes[row] == -7
    assert torch.equal(resumed.radii, whole.radii)
    assert torch.equal(resumed.vote_history, whole.vote_history)


def test_predict_abstains_unless_the_binomial_test_is_clear():
    # Two-sided, 11 of 11 has a chance of 0.00098, and 10 of 10 of 0.00195.
    assert [predict(torch.tensor(each), 0.001) for each in ([0, 11, 0], [0, 10, 0], [0, 0, 0])] == [1, -1, -1]
    model, images = linear(), pixels(30)
    result, margin = ex.predict(model, images, n=2000), boundary_distance(model, images, "l2")
    assert (result.predictions[margin > 0.05] == model(images).argmax(1)[margin > 0.05]).all()
    assert (result.predictions[margin < 0.005] == -1).all()


def test_certificate_and_attack_bracket_a_linear_models_margin():
    model, images = linear(), pixels(12)
    result = ex.bracket(model, images, sigma=0.05, n=3000, alpha=1e-6)
    found, margin = result.attack_predictions >= 0, boundary_distance(model, images, "l2")
    assert found.sum() >= 9
    assert (result.radii <= margin).all()
    assert (result.attack_distances[found] >= margin[found]).all()
    assert (result.attack_distances / margin)[found].median() < 1.3


def test_no_confirmed_attack_lies_inside_a_certificate_of_the_bundled_model():
    result = ex.bracket("mnist-smooth", ex.load_images("mnist-sample", limit=4), sigma=0.5, n=2000, alpha=1e-6)
    assert (result.radii > 0).sum() >= 3
    assert (result.attack_distances > result.radii)[result.radii > 0].all()
