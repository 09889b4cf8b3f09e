import numpy as np
import pytest
import torch
from scipy.stats import binom, norm

import explorer as ex
from explorer.smoothing.bounds import anytime_bound, clopper_pearson, radius
from explorer.smoothing.certify import run_certification
from explorer.smoothing.settings import CertifySettings
from tests.known import Wrapped, boundary_distance, linear, pixels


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
    assert clopper_pearson(votes, draws, 0.001) == pytest.approx(share, abs=1e-6)
    assert radius(clopper_pearson(votes, draws, 0.001), 0.25) == pytest.approx(expected, abs=1e-5)


def test_anytime_bounds():
    assert [anytime_bound(each, 1000, 0.001) for each in (990, 1000)] == pytest.approx([0.968035, 0.989125], abs=1e-6)


def test_radii_are_never_rounded_up():
    assert all(radius(share, 0.25) <= 0.25 * norm.ppf(share) for share in np.linspace(0.51, 0.999, 200))


def test_only_the_anytime_bound_survives_repeated_looks():
    share, alpha, looks = 0.8, 0.05, np.arange(1, 31) * 20
    votes = binom.rvs(20, share, size=(4000, len(looks)), random_state=0).cumsum(1)

    def false_rate(bound):
        enough = [next(k for k in range(int(share * n), n + 2) if k > n or bound(k, n, alpha) > share) for n in looks]
        return (votes >= enough).any(1).mean()

    assert false_rate(anytime_bound) <= alpha < false_rate(clopper_pearson) / 2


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


def test_false_certificates_on_the_boundary_stay_within_alpha():
    model, images = linear(), pixels(500)
    normal = (model[1].weight[0] - model[1].weight[1]).detach()
    gap = (model(images) @ torch.tensor([1.0, -1.0])).detach()
    on_boundary = images - (gap[:, None] * normal / normal.dot(normal)).view_as(images)
    result = ex.certify(model, on_boundary, sigma=0.5, n=100, alpha=0.05)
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
    run = run_certification(linear(), pixels(), CertifySettings(n=500))
    partial = [progress.so_far() for progress in run if progress.so_far]
    accuracies = [each.accuracy_at(0) for each in partial]
    assert accuracies == sorted(accuracies)
    assert accuracies[0] <= 1 / 6 < accuracies[-1]
    assert "Stopped after 1 of 6" in partial[0].warnings[0]


def test_too_few_draws_are_refused_with_the_least_that_work():
    with pytest.raises(ex.InputError, match="n >= 10"):
        ex.certify(linear(), pixels(), n=9)
    assert clopper_pearson(9, 9, 0.001) < 0.5 < clopper_pearson(10, 10, 0.001)
