"""Whether an attack's result is true of a given model."""

import torch

from explorer.attacks.result import AttackResult
from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream

# Devices round differently, and a random model's verdict is a mean of a few draws.
_LOGIT_TOLERANCE, _RANDOM_PROBABILITY = 2e-3, 0.2


def was_made_with(result: AttackResult, model: Classifier) -> bool:
    """The weights must be the same. A model that differs otherwise must give the result's logits for all its images."""
    if model.weights_hash() != result.model_hash:
        return False
    if model.identity() == result.model_identity:
        return True
    runner = model.runner(result.images.shape[1:])
    stored = torch.cat([result.clean_logits, result.logits])
    with global_draws(stream(0, "provenance")):
        found = torch.cat([runner.verdict(each).cpu() for each in (result.clean, result.images)])
    if found.shape != stored.shape:
        return False
    if runner.is_random:
        return bool((found.softmax(1) - stored.softmax(1)).abs().amax(1).nanmean() <= _RANDOM_PROBABILITY)
    tolerance = _LOGIT_TOLERANCE * float(stored.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(found, stored, rtol=0, atol=tolerance, equal_nan=True)
