import pytest
import torch

import explorer as ex
from explorer.causal.by_hand import KEEP, REMOVE, REPAIR, edit, run_repair
from explorer.causal.interventions import choose_intervention
from explorer.core.scores import log_odds, margin
from explorer.run.finish import finish
from tests.known import linear, pixels, tiny_vit


def editing(network, eps=0.05, patch_size=None):
    model = ex.load_model(network, device="cpu")
    return choose_intervention(model.runner((3, 8, 8)), patch_size), ex.attack(model, pixels(1), eps=eps)


def test_repairing_and_keeping_split_the_perturbation():
    intervention, attack = editing(linear())
    repaired, kept = (edit(intervention, attack, [1], each)[0] for each in (REPAIR, KEEP))
    assert torch.equal(repaired[:, :4, 4:], attack.clean[0, :, :4, 4:])
    assert torch.equal(kept[:, :4, 4:], attack.images[0, :, :4, 4:])
    assert torch.allclose(repaired + kept, attack.clean[0] + attack.images[0])


def test_removing_one_patch_gives_its_effect():
    intervention, attack = editing(tiny_vit())
    logits = torch.stack([attack.logits[0], edit(intervention, attack, [5], REMOVE)[1]])
    before, after = log_odds(logits, attack.predictions.expand(2))
    assert torch.allclose(before - after, ex.causal_effects(tiny_vit(), attack).effects[0, 1, 1], atol=1e-5)
    with pytest.raises(ex.InputError, match="at least one patch"):
        edit(intervention, attack, range(16), REMOVE)


def test_the_repair_of_a_linear_model_is_as_small_as_can_be():
    intervention, attack = editing(linear(), patch_size=2)

    def lead(patches):
        return margin(edit(intervention, attack, patches, REPAIR)[1][None], attack.labels).item()

    gains = torch.tensor([lead([each]) - lead([]) for each in range(16)])
    fewest = int((lead([]) + gains.sort(descending=True).values.cumsum(0) <= 0).sum()) + 1
    found = finish(run_repair(intervention, attack), "")
    assert 1 < len(found) == fewest < 16
    assert lead(found) > 0
