import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import explorer as ex
from explorer.core.draws import image_streams
from explorer.models.load import bundled_models
from explorer.reversal.reverse_attack import contrastive_loss
from explorer.reversal.views import PAPER_VIEWS, draw_views, make_views
from explorer.threats.norms import ball
from tests.known import linear, pixels, small_cnn


def view(images, style=PAPER_VIEWS, **changes):
    """One view from chosen draws. With none it is the identity."""
    crop = {"area": 1, "aspect": 0.5, "across": 0, "down": 0, "flip": 1}
    colour = {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.5, "grey": 1}
    return make_views(images, torch.tensor([*(crop | colour | changes).values()]).expand(len(images), 1, -1), style)


def test_views_with_known_results():
    images = pixels(2)
    assert torch.allclose(view(images), images, atol=1e-5)
    assert torch.allclose(view(images, flip=0), images.flip(3), atol=1e-5)
    assert torch.allclose(view(images, brightness=0), 0.2 * images, atol=1e-5)
    luma = (images * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True)
    assert torch.allclose(view(images, grey=0), luma.expand_as(images), atol=1e-5)
    top_left = F.interpolate(images, scale_factor=2, mode="bilinear")[..., :8, :8]
    assert torch.allclose(view(images, area=(0.25 - 0.08) / 0.92), top_left, atol=1e-5)


def test_digits_are_neither_mirrored_nor_recoloured():
    assert torch.allclose(view(pixels(), PAPER_VIEWS.suiting(digits=True), flip=0, hue=0), pixels(), atol=1e-5)
    named = ex.load_model(small_cnn(10), classes=list("0123456789"))
    cases = [(small_cnn(), pixels(8)), (named, pixels(8)), (linear(shape=(1, 8, 8)), pixels(8, (1, 8, 8)))]
    assert [ex.fit_reverser(*each, updates=1).head.blueprint["digits"] for each in cases] == [False, True, True]


def test_loss_of_hand_computed_embeddings():
    east, north = [1.0, 0.0], [0.0, 1.0]
    views = torch.tensor([[east, east], [east, north]])
    loss = contrastive_loss(views, views, bank=torch.tensor([north]))
    assert loss.tolist() == pytest.approx([math.log(1 + math.exp(-5)), (math.log(2) + math.log(1 + math.exp(5))) / 2])


@pytest.fixture(scope="module")
def model():
    return ex.load_model("cifar10-robust", device="cpu")


@pytest.mark.parametrize(("norm", "anchored"), [("linf", True), ("l2", True), ("linf", False)])
def test_reversal_lowers_the_loss_on_fresh_views_within_its_budget(model, norm, anchored):
    adversarial = ex.attack(model, ex.load_images("cifar10-sample", limit=8), steps=5)
    result = ex.reverse(model, adversarial, norm=norm, anchored=anchored, replay=True)
    assert (result.path_losses[:, -1] < result.path_losses[:, 0]).sum() >= 7
    assert torch.equal(result.path[:, 0], adversarial.images)
    assert torch.equal(result.path[:, -1], result.images)
    assert ball(norm, result.settings["eps"]).contains(adversarial.images, result.images).all()
    assert torch.equal(result.labels, adversarial.labels)
    assert torch.equal(result.predictions, model(result.images).argmax(1))


def test_one_image_reverses_as_it_does_in_a_batch(model):
    images = ex.load_images("cifar10-sample", limit=4)
    together, alone = (ex.reverse(model, each, norm="l2", steps=2).images for each in (images, images[2]))
    assert torch.allclose(alone[0], together[2], atol=1e-3)
    assert not torch.allclose(alone, images[2].images, atol=1e-2)


def test_a_fitted_head_tells_images_apart(model):
    images = ex.load_images("cifar10-sample")
    fitted = ex.fit_reverser(model, images, views=32, updates=100)
    views = make_views(images.images, draw_views(image_streams(images.images, 5, "fresh"), 2), PAPER_VIEWS)
    embeddings = fitted.head(fitted.runner((3, 32, 32)).features(views)).unflatten(0, (20, 2))
    partners = (embeddings[:, 0] @ embeddings[:, 1].T).argmax(1)
    assert (partners == torch.arange(20)).sum() >= 5
    assert fitted.head is not model.head


def test_a_head_is_needed_and_belongs_to_its_weights():
    network = small_cnn()
    with pytest.raises(ex.InputError, match="fit_reverser"):
        ex.reverse(network, pixels())
    fitted = ex.fit_reverser(network, pixels(16), updates=3)
    assert torch.equal(ex.reverse(fitted, pixels(), eps=0).images, pixels())
    network[-1].weight.data += 1
    with pytest.raises(ex.InputError, match="other weights"):
        ex.reverse(fitted, pixels())


def test_the_anchored_loss_starts_from_the_first_view_alone():
    east, north = [1.0, 0.0], [0.0, 1.0]
    views = torch.tensor([[east, north, east]])
    loss = contrastive_loss(views[:, :1], views, bank=torch.tensor([north]))
    assert loss.item() == pytest.approx((math.log(2) + math.log(1 + math.exp(-5))) / 2)


def test_a_heavier_prior_holds_the_image_nearer(model):
    images = ex.load_images("cifar10-sample", limit=2)
    distances = [ex.reverse(model, images, norm="l2", eps=2, steps=20, prior=each).distance for each in (0, 1, 100)]
    assert (distances[0] > distances[1]).all()
    assert (distances[1] > distances[2]).all()


def test_cancellation_of_known_reversals(model):
    result = ex.reverse(model, ex.attack(model, ex.load_images("cifar10-sample", limit=2), steps=1), steps=1)
    result.images = torch.stack([result.clean[0], 2 * result.given[1] - result.clean[1]])
    assert torch.allclose(torch.stack(result.cancellation()), torch.tensor([[1.0, -1], [0, 2]]), atol=1e-4)


def test_features_are_found_without_a_linear_layer_and_can_be_named(tmp_path):
    def network():
        return nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU(), nn.Conv2d(5, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())

    first = network()
    runner = ex.load_model(first, device="cpu").runner((3, 8, 8))
    assert torch.allclose(runner.features(pixels()), first[:2](pixels()).mean((2, 3)), atol=1e-5)
    assert torch.allclose(runner.features(pixels(), "0"), first[0](pixels()).mean((2, 3)), atol=1e-5)
    fitted = ex.fit_reverser(first, pixels(8), layer="2", updates=2)
    reopened = ex.load_model(network(), weights=fitted.save(tmp_path / "model"))
    assert torch.equal(ex.reverse(reopened, pixels(), steps=2).images, ex.reverse(fitted, pixels(), steps=2).images)
    with pytest.raises(ex.InputError, match=r"no layer 'pool'\. Its last ones are: 0, 1"):
        ex.fit_reverser(first, pixels(8), layer="pool")


@pytest.mark.parametrize("name", bundled_models())
def test_every_bundled_model_has_its_head(name):
    model = ex.load_model(name)
    assert model.head.blueprint["model_hash"] == model.weights_hash()
