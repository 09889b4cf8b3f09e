import pytest
import torch
from torch import nn

import explorer as ex
from tests.known import Wrapped, linear, pixels, small_cnn


def test_integrated_gradients_of_a_linear_model_are_weight_times_pixel():
    attack = ex.attack(linear(), pixels(2), eps=0.1)
    result, weight = ex.attributions(linear(), attack), linear()[1].weight.view(2, 3, 8, 8)
    assert torch.allclose(result.clean_maps, (weight[attack.labels] * attack.clean).sum(1), atol=1e-4)
    assert torch.allclose(result.maps, (weight[attack.predictions] * attack.images).sum(1), atol=1e-4)


def test_grad_cam_before_global_pooling_is_the_class_activation_map():
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 6, 3, padding=1), nn.ReLU(True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3)
    )
    result = ex.attributions(network, pixels(2), "grad-cam")
    expected = torch.einsum("nc,nchw->nhw", network[4].weight[result.predictions], network[:2](pixels(2))).relu() / 64
    assert expected.max() > 0
    assert torch.allclose(result.maps, expected, atol=1e-7)


def test_grad_cam_refuses_a_model_without_feature_maps():
    with pytest.raises(ex.InputError, match="convolutional"):
        ex.attributions(linear(), pixels(1), "grad-cam")


@pytest.mark.parametrize("method", ["integrated-gradients", "grad-cam"])
def test_logits_without_a_gradient_are_refused(method):
    with pytest.raises(ex.InputError, match="gradient"):
        ex.attributions(Wrapped(small_cnn(), after=lambda logits: torch.tensor(logits.tolist())), pixels(1), method)
