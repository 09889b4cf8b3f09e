"""What each of the detector's groups makes of one image, before and after its attack."""

from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.causal.groups import Groups
from explorer.causal.interventions import pixel_mask
from explorer.causal.settings import DetectSettings
from explorer.core.classifier import Classifier


@dataclass(frozen=True, eq=False)
class Votes:
    attack: AttackResult
    pixels: Tensor
    """(2, 1 + groups, C, H, W): for the clean image and the adversarial one, the whole and then each group."""
    logits: Tensor
    scores: list[float]
    intervention: str
    model_hash: str
    model_identity: str


def group_votes(model: Classifier, attack: AttackResult) -> Votes:
    runner, identity = model.runner_and_identity(attack.images.shape[1:])
    groups, images = Groups(runner, DetectSettings()), torch.cat([attack.clean[:1], attack.images[:1]])
    whole, alone, scores = (each.cpu() for each in groups.read_all(images.to(runner.device)))
    masks = pixel_mask(groups.intervention, groups.masks).bool().cpu()
    pixels = torch.stack([torch.cat([image[None], image.where(masks, 0.5)]) for image in images])
    logits = torch.cat([whole[:, None], alone], dim=1)
    return Votes(attack, pixels, logits, scores.tolist(), groups.intervention.name, runner.weights_hash, identity)
