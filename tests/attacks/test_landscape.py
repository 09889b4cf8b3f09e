import torch
from torch.nn import functional as F

import explorer as ex
from tests.known import linear, pixels


def test_a_linear_models_margin_is_a_plane_through_the_clean_and_the_attacked_image():
    attack = ex.attack(linear(), pixels(2), eps=0.02)
    result = ex.loss_landscape(linear(), attack, points=5, reach=2)
    assert result.offsets.tolist() == [-2, -1, 0, 1, 2]
    assert torch.allclose(result.losses[:, 2, 2], F.cross_entropy(attack.clean_logits, attack.labels, reduction="none"))
    assert torch.allclose(result.margins[:, 2, 3], attack.margins, atol=1e-4)
    along_attack, along_noise = result.margins.diff(dim=2), result.margins.diff(dim=1)
    assert torch.allclose(along_attack, along_attack[:, :1, :1], atol=1e-4)
    assert along_noise.abs().max() < along_attack.abs().min() / 3
