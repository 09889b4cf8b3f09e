import pytest
import torch
from scipy.stats import spearmanr
from timm.models.deit import VisionTransformerDistilled
from torch.nn import functional as F

import explorer as ex
from explorer.causal import metrics
from explorer.core.scores import log_odds
from tests.known import Wrapped, linear, pixels, tiny_vit


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("shape", [(3, 8, 8), (3, 10, 15)])
def test_occlusion_of_an_additive_model_is_each_patchs_own_term(shape, exact):
    model, images = linear(shape=shape), pixels(3, shape)
    slope = (model[1].weight[1] - model[1].weight[0]).view(shape).detach()
    terms = (slope * (images - images.mean((2, 3), keepdim=True))).sum(1)
    expected = F.avg_pool2d(terms, 4, ceil_mode=True, divisor_override=1)
    result = ex.causal_effects(model, images, explain=1, exact=exact)
    assert result.intervention == "occlusion"
    assert torch.allclose(result.effects, expected, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"reg_tokens": 2}, {"kind": VisionTransformerDistilled}], ids=["vit", "registers", "deit"]
)
def test_removing_a_token_equals_masking_it_as_a_key(options):
    vit, image = tiny_vit(**options), pixels(1)
    result = ex.causal_effects(Wrapped(vit), image)
    explained, prefix = vit(image).argmax(1), vit.num_prefix_tokens
    masks = torch.zeros(16, prefix + 16)
    masks[:, prefix:].fill_diagonal_(-torch.inf)
    masked = vit(image.expand(16, -1, -1, -1), attn_mask=masks[:, None, None])
    expected = log_odds(vit(image), explained) - log_odds(masked, explained.expand(16))
    assert result.intervention == "token removal"
    assert expected.abs().max() > 0.003
    assert torch.allclose(result.effects.flatten(), expected, atol=1e-5)


def test_the_first_order_map_ranks_patches_like_the_exact_one():
    exact, estimate = (ex.causal_effects(tiny_vit(), pixels(1), exact=each).effects for each in (True, False))
    assert spearmanr(exact.flatten(), estimate.flatten()).statistic > 0.9


def test_the_explained_class_follows_the_option():
    images = ex.load_images(pixels(), labels=[1, 0, 1, 0, 1, 0])
    assert torch.equal(ex.causal_effects(linear(), images).explained, linear()(pixels()).argmax(1))
    assert torch.equal(ex.causal_effects(linear(), images, explain="label").explained, images.labels)


def test_metrics_of_hand_computed_maps():
    maps = torch.tensor([[[2.0, 2], [2, 2]], [[4, 0], [0, -2]], [[3, 4], [0, 0]], [[-1, 0], [0, 0]]])
    assert metrics.sparsity(maps).tolist() == pytest.approx([0, 1, 0.6, float("nan")], nan_ok=True)
    assert metrics.total_variation(maps).tolist() == [0, 3, 2, 0.5]
    assert metrics.scaled_variation(maps).tolist() == [0, 0.75, 0.5, 0.5]
