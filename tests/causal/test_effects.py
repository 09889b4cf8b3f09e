from functools import partial

import pytest
import torch
from scipy.stats import spearmanr
from timm.models.deit import VisionTransformerDistilled
from torch.nn import functional as F

import explorer as ex
from explorer.causal import metrics
from explorer.causal.effects import run_refinement
from explorer.core.scores import log_odds
from explorer.run.finish import finish
from tests.known import Wrapped, jolted, linear, pixels, tiny_vit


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


class OwnPooling(torch.nn.Module):
    """Its ViT is set to read the class token, and it pools the patches all the same."""

    def __init__(self):
        super().__init__()
        self.vit = tiny_vit()

    def forward(self, images):
        return self.vit.head(self.vit.forward_features(images)[:, 1:].logsumexp(1))


POOLINGS = [
    {"global_pool": "avg"},
    {"global_pool": "avg", "fc_norm": False, "reg_tokens": 2},
    {"global_pool": "avg", "class_token": False},
    {"global_pool": "max"},
    {"global_pool": "avgmax"},
    {"global_pool": "map"},
    {"global_pool": "map", "class_token": False},
    None,
]


@pytest.mark.parametrize("options", POOLINGS, ids=str)
def test_the_estimate_follows_the_pooling(options):
    model = OwnPooling() if options is None else tiny_vit(**options)
    exact, estimate = (ex.causal_effects(model, pixels(3), exact=each).effects for each in (True, False))
    assert (estimate - exact).norm() < 0.15 * exact.norm()
    # Without attention in the blocks a patch acts through the pooling alone, and nothing is left to estimate.
    for block in getattr(model, "vit", model).blocks:
        torch.nn.init.zeros_(block.attn.proj.weight)
    exact, estimate = (ex.causal_effects(model, pixels(1), exact=each, region=3).effects for each in (True, False))
    assert exact.abs().max() > 0.001
    assert torch.allclose(estimate, exact, atol=1e-5)


def test_a_head_that_pools_by_itself_gets_the_whole_last_block():
    model, image = OwnPooling(), pixels(1)
    tokens = model.vit._pos_embed(model.vit.patch_embed(image))
    outputs = [model.vit.norm(model.vit.blocks(tokens[:, torch.arange(17) != each])) for each in (-1, *range(1, 17))]
    odds = log_odds(torch.cat([model.vit.head(each[:, 1:].logsumexp(1)) for each in outputs]), torch.zeros(17).long())
    assert torch.allclose(ex.causal_effects(model, image, explain=0).effects.flatten(), odds[0] - odds[1:], atol=1e-5)


def test_a_head_that_needs_every_token_gets_occlusion():
    model = torch.nn.Sequential(tiny_vit(global_pool=""), torch.nn.Flatten(), torch.nn.Linear(17 * 3, 3))
    assert ex.causal_effects(model, pixels(1), exact=False).intervention == "occlusion"


def test_the_explained_class_follows_the_option():
    images = ex.load_images(pixels(), labels=[1, 0, 1, 0, 1, 0])
    assert torch.equal(ex.causal_effects(linear(), images).explained, linear()(pixels()).argmax(1))
    assert torch.equal(ex.causal_effects(linear(), images, explain="label").explained, images.labels)


def test_metrics_of_hand_computed_maps():
    maps = torch.tensor([[[2.0, 2], [2, 2]], [[4, 0], [0, -2]], [[3, 4], [0, 0]], [[-1, 0], [0, 0]]])
    assert metrics.sparsity(maps).tolist() == pytest.approx([0, 1, 0.6, float("nan")], nan_ok=True)
    assert metrics.total_variation(maps).tolist() == [0, 3, 2, 0.5]
    assert metrics.scaled_variation(maps).tolist() == [0, 0.75, 0.5, 0.5]


def torchvision_vit():
    from torchvision.models import VisionTransformer

    return jolted(VisionTransformer(8, 2, num_layers=2, num_heads=2, hidden_dim=16, mlp_dim=32, num_classes=3))


def hugging_face_vit(attention):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = ViTConfig(image_size=8, patch_size=2, num_labels=3, attn_implementation=attention, **sizes)
    return jolted(ViTForImageClassification(config))


def masked_in_torchvision(vit, image, mask):
    for block in vit.encoder.layers:
        block.self_attention.forward = partial(type(block.self_attention).forward, block.self_attention, attn_mask=mask)
    return vit(image)


def masked_in_hugging_face(vit, image, mask):
    hidden = vit.vit.embeddings(image)
    for layer in (each for each in vit.modules() if type(each).__name__ == "ViTLayer"):
        hidden = layer(hidden, mask[None, None])
    return vit.classifier(vit.vit.layernorm(hidden)[:, 0])


@pytest.mark.parametrize(
    ("make", "masked"),
    [
        (torchvision_vit, masked_in_torchvision),
        (partial(hugging_face_vit, "sdpa"), masked_in_hugging_face),
        (partial(hugging_face_vit, "eager"), masked_in_hugging_face),
        (partial(tiny_vit, global_pool="avg"), None),
    ],
    ids=["torchvision", "hugging face", "hugging face, eager", "mean pooling"],
)
def test_other_vits_lose_tokens_exactly_and_have_a_preview(make, masked):
    vit, image = make(), pixels(1)
    exact, preview = (ex.causal_effects(vit, image, exact=each) for each in (True, False))
    if masked is None:
        tokens = vit._pos_embed(vit.patch_embed(image))
        kept = [tokens[:, torch.arange(17) != each] for each in (-1, *range(1, 17))]
        logits = torch.cat([vit.forward_head(vit.norm(vit.blocks(each))) for each in kept])
    else:
        keys = [torch.zeros(17, 17).masked_fill(torch.arange(17) == each, -torch.inf) for each in (-1, *range(1, 17))]
        logits = torch.cat([masked(vit, image, each) for each in keys])
        assert spearmanr(exact.effects.flatten(), preview.effects.flatten()).statistic > 0.9
    odds = log_odds(logits, exact.explained.expand(17))
    assert exact.intervention == "token removal"
    assert exact.effects.abs().max() > 0.002
    assert torch.allclose(exact.effects.flatten(), odds[0] - odds[1:], atol=1e-5)


def test_regions_and_probabilities():
    vit, image = tiny_vit(), pixels(1)
    result = ex.causal_effects(vit, image, region=3, measure="probability", explain=2)
    patches = torch.zeros(4, 4)
    patches[:3, 3:] = -torch.inf
    masked = vit(image, attn_mask=F.pad(patches.flatten(), (1, 0)).view(1, 1, 1, -1))
    assert (result.effects.shape, result.patch_size) == ((1, 2, 2), [6, 6])
    assert torch.allclose(result.effects[0, 0, 1], (vit(image).softmax(1) - masked.softmax(1))[0, 2], atol=1e-6)
    whole, parts = (ex.causal_effects(linear(), image, patch_size=2, region=each).effects for each in (2, 1))
    assert torch.allclose(whole, F.avg_pool2d(parts, 2, divisor_override=1), atol=1e-4)


def test_refinement_takes_the_strongest_patches_first_and_ends_exact():
    model = ex.load_model(tiny_vit(), device="cpu")
    model.runner((3, 8, 8)).chunk_size = 4
    preview = ex.causal_effects(model, pixels(2), exact=False)
    run = run_refinement(model, preview)
    first = next(run).so_far()
    sizes = preview.effects[0].abs()
    assert first.measured.sum() == 4
    assert sizes[first.measured[0]].min() >= sizes[~first.measured[0]].max()
    assert torch.allclose(finish(run, "").effects, ex.causal_effects(model, pixels(2)).effects, atol=1e-6)


def test_texture_measures_of_hand_computed_maps():
    image = torch.zeros(1, 1, 4, 4)
    image[..., 0, 0] = 1
    textures = metrics.texture(image, (2, 2), (2, 2))
    assert textures.tolist() == [[[0.25, 0], [0, 0]]]
    maps = torch.tensor([[[1.0, -1], [-1, -1]], [[1, 1], [1, 1]]])
    assert metrics.texture_of_support(maps, textures.expand(2, -1, -1)).tolist() == [0.875, 0.5]
    assert metrics.sign_changes(maps).tolist() == [0.5, 0]


def test_a_comparison_holds_the_exact_maps_of_the_successes():
    attack = ex.attack(linear(), pixels(20), eps=0.008)
    result = ex.compare_effects(linear(), attack)
    assert 2 < attack.success.sum() < 20
    assert torch.equal(result.effects[1], ex.causal_effects(linear(), attack.failures).effects)
    result.effects[1] = 3 * result.effects[0]
    assert result.verdict("Total variation (mTV)") == "rougher: holds"
    assert result.verdict("Neighbours of opposite sign") == "rougher: not shown"
    result.effects[1] /= 9
    assert result.verdict("Total variation (mTV)") == "rougher: the opposite"
