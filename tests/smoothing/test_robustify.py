import numpy as np
import pytest
import torch
from torch.nn import functional as F

import explorer as ex
from explorer.smoothing.denoising import new_defence
from explorer.smoothing.estimators import estimates, queries_an_image
from explorer.smoothing.robustify import classification_task
from explorer.smoothing.settings import EstimatorSettings, RobustifySettings
from explorer.smoothing.zo_ae_ds import queried_losses
from tests.known import linear, pixels


@pytest.mark.parametrize(
    ("options", "error"),
    [({}, 0.01), ({"differences": "forward"}, 0.02), ({"estimator": "rge", "directions": 8000}, 0.12)],
)
def test_estimators_match_autograd_in_direction_and_scale(options, error):
    model, settings = ex.load_model(linear(4), device="cpu"), EstimatorSettings(**options)
    task = classification_task(model, (3, 8, 8), None, has_gradients=True)
    defence, targets = new_defence((3, 8, 8), RobustifySettings(latent=48)), torch.tensor([0, 3])
    latent = defence.encoder(pixels(2)).detach().requires_grad_()
    (truth,) = torch.autograd.grad(F.cross_entropy(model(defence.decoder(latent)), targets, reduction="sum"), latent)

    def loss(points):
        return queried_losses(task, defence.decoder, points, latent.shape[1:], targets)

    *_, (spent, estimate) = estimates(loss, latent.detach().flatten(1), settings, torch.Generator().manual_seed(0), 500)
    assert ((estimate - truth.flatten(1)).norm(dim=1) < error * truth.flatten(1).norm(dim=1)).all()
    assert 2 * spent == 2 * queries_an_image(settings, 48) == task.box.queries


def bright_or_dark(count):
    """Every pixel gives the class, and the black box looks at only one."""
    labels = torch.arange(count) % 2
    return ex.load_images((0.35 + 0.3 * labels).view(-1, 1, 1, 1).repeat(1, 1, 6, 6), labels=labels)


def one_pixel(images):
    logit = 10 * (images.astype(np.float64)[:, 0, 3, 3] - 0.5)
    return np.stack([-logit, logit], axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {"estimator": "mse"},
        {"latent": 9},
        {"latent": 9, "estimator": "rge", "directions": 10},
        {"estimator": "rge", "directions": 30, "autoencoder": False},
    ],
    ids=str,
)
def test_a_numpy_black_box_becomes_certifiable(options):
    result = ex.robustify(one_pixel, bright_or_dark(640), sigma=0.3, epochs=4, denoiser_epochs=0, **options)
    certify = {"images": bright_or_dark(10), "sigma": 0.3, "n": 500}
    # The one pixel is 0.15 from the boundary, so no more can be certified without the others.
    assert ex.certify(result.model, **certify).accuracy_at(0.3) == 1
    assert (result.queries == 0) == (options.get("estimator") == "mse")


def test_queries_are_counted_and_the_budget_holds():
    asked = []

    def in_torch(images):
        assert not images.requires_grad
        asked.append(len(images))
        return torch.from_numpy(one_pixel(images.numpy())).softmax(1)

    result = ex.robustify(in_torch, bright_or_dark(64), latent=9, epochs=100, query_budget=5000)
    assert 4000 < result.queries == sum(asked) <= 5000
    with pytest.raises(ex.InputError, match="more than the budget"):
        ex.robustify(in_torch, bright_or_dark(64), query_budget=10)


def test_what_cannot_work_is_refused():
    with pytest.raises(ex.InputError, match="needs a PyTorch model"):
        ex.robustify(one_pixel, bright_or_dark(8), estimator="first-order")
    with pytest.raises(ex.InputError, match="labels, not scores"):
        ex.robustify(lambda images: np.eye(2)[one_pixel(images).argmax(1)], bright_or_dark(8))


def test_only_the_defence_is_stored_and_it_reopens_with_its_black_box(tmp_path):
    result = ex.robustify(linear(), pixels(16), estimator="first-order", autoencoder=True, latent=16)
    path = result.save(tmp_path / "defence")
    assert all(name.startswith(("denoiser", "encoder", "decoder")) for name in ex.load_result(path).weights)
    for reopened in (ex.load_result(path).defend(linear()), ex.load_model(linear(), weights=path)):
        assert torch.allclose(reopened(pixels()), result.model(pixels()))
    with pytest.raises(ex.InputError, match="without its black box"):
        ex.load_model(path)


def test_the_papers_preset_has_the_papers_networks():
    defence = new_defence((3, 32, 32), RobustifySettings(preset="paper"))
    assert sum(each.numel() for each in defence.denoiser.parameters()) == 558_400
    assert defence.encoder(pixels(2, (3, 32, 32))).shape == (2, 192, 1, 1)
    assert defence(pixels(2, (3, 32, 32))).shape == (2, 3, 32, 32)


def test_a_defended_reconstructor_errs_less_under_attack(monkeypatch, tmp_path):
    monkeypatch.setattr("explorer.smoothing.reconstruction._RECONSTRUCTOR_UPDATES", 150)
    images = F.interpolate(pixels(520, (1, 2, 2)), size=8) > 0.5
    options = {"sigma": 0.1, "eps": 0.4, "autoencoder": False, "epochs": 8, "differences": "forward"}
    result = ex.defend_reconstructor(images[:500].float(), images[500:].float(), **options)
    errors = ex.load_result(result.save(tmp_path / "result")).to_frame().set_index("system")
    assert errors.loc["Undefended", "attacked"] > 2 * errors.loc["Undefended", "clean"]
    assert errors.loc["Defended", "attacked"] < errors.loc["Undefended", "attacked"]
    assert len(result.plot()) == 15
