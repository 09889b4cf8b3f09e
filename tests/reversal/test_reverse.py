import math

import pytest
import torch
from torch.nn import functional as F

import explorer as ex
from explorer.core.ball import Ball
from explorer.core.draws import image_streams
from explorer.reversal.consistency import consistency_loss
from explorer.reversal.views import draw_views, make_views
from tests.known import pixels, small_cnn


def view(images, **changes):
    """One view from chosen draws. With none it is the identity."""
    crop = {"area": 1, "aspect": 0.5, "across": 0, "down": 0, "flip": 1}
    colour = {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.5, "grey": 1}
    return make_views(images, torch.tensor([*(crop | colour | changes).values()]).expand(len(images), 1, -1))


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
    digits = pixels(2, (1, 8, 8))
    assert torch.allclose(view(digits, flip=0, brightness=0), digits, atol=1e-5)


def test_loss_of_hand_computed_embeddings():
    east, north = [1.0, 0.0], [0.0, 1.0]
    loss = consistency_loss(torch.tensor([[east, east], [east, north]]), bank=torch.tensor([north]))
    assert loss.tolist() == pytest.approx([math.log(1 + math.exp(-5)), (math.log(2) + math.log(1 + math.exp(5))) / 2])


@pytest.fixture(scope="module")
def model():
    return ex.load_model("cifar10-robust", device="cpu")


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_reversal_lowers_the_loss_on_fresh_views_within_its_budget(model, norm):
    adversarial = ex.attack(model, ex.load_images("cifar10-sample", limit=8), steps=5)
    result = ex.reverse(model, adversarial, norm=norm)
    draws = draw_views(image_streams(result.given, 99, "fresh"), 16)

    def loss(images):
        embeddings = model.head(model.runner((3, 32, 32)).features(make_views(images, draws)))
        return consistency_loss(embeddings.unflatten(0, (8, 16)), model.head.bank)

    assert (loss(result.images) < loss(result.given)).sum() >= 7
    assert Ball(norm, result.settings["eps"]).contains(adversarial.images, result.images).all()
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
    views = make_views(images.images, draw_views(image_streams(images.images, 5, "fresh"), 2))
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
