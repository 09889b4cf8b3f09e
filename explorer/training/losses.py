"""One small batch loss for each defence."""

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.training.inner_attack import Batch, perturb
from explorer.training.settings import TrainSettings
from explorer.training.trainee import Trainee

# Jeong and Shin's weight on the entropy of the mean prediction.
_ENTROPY_WEIGHT = 0.5


def standard(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    return F.cross_entropy(network(batch.images), batch.labels)


def gaussian(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """Cohen et al. (2019); with `consistency`, Jeong and Shin (2020)."""
    if not settings.consistency:
        return F.cross_entropy(network(batch.noisy(settings.sigma)), batch.labels)
    logits = network(torch.cat([batch.noisy(settings.sigma), batch.noisy(settings.sigma)]))
    mean = logits.softmax(1).unflatten(0, (2, -1)).mean(0).clamp_min(1e-20)
    disagreement = _divergence(mean.log().repeat(2, 1), logits).mean()
    entropy = -(mean * mean.log()).sum(1).mean()
    agreement = settings.consistency * disagreement + _ENTROPY_WEIGHT * entropy
    return F.cross_entropy(logits, batch.labels.repeat(2)) + agreement


def fast(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """Wong et al. (2020): one step, a little longer than the budget, taken in training mode."""
    return _paired_with_attacked(network, batch, perturb(network, batch, settings), settings)


def adversarial(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """Madry et al. (2018), and Kannan et al.'s (2018) M-PGD and ALP. The three differ in their weights alone."""
    with network.as_deployed():
        attacked = perturb(network, batch, settings)
    return _paired_with_attacked(network, batch, attacked, settings)


def trades(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """Zhang et al. (2019): the attack moves the prediction as far as it can, and the loss holds it still."""
    with network.as_deployed():
        with torch.no_grad():
            before = network(batch.images)
        # The divergence has no gradient at the image itself.
        start = batch.noisy(0.001).clamp(0, 1)
        attacked = perturb(network, batch, settings, loss=lambda logits: -_divergence(before, logits), start=start)
    clean, moved = network(torch.cat([batch.images, attacked])).chunk(2)
    terms = F.cross_entropy(clean, batch.labels), F.cross_entropy(moved, batch.labels), _divergence(clean, moved).mean()
    return _weighted(settings, *terms)


def clean_pairing(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """CLP (Kannan et al., 2018): the batch's two halves are paired, whatever their classes."""
    logits, paired = network.with_paired(batch.noisy(settings.sigma).clamp(0, 1))
    half = len(paired) // 2
    return _weighted(settings, F.cross_entropy(logits, batch.labels), None, F.mse_loss(paired[:half], paired[-half:]))


def squeezing(network: Trainee, batch: Batch, settings: TrainSettings) -> Tensor:
    """Logit squeezing (Kannan et al., 2018): the length of the logits, not its square."""
    logits, paired = network.with_paired(batch.noisy(settings.sigma).clamp(0, 1))
    return _weighted(settings, F.cross_entropy(logits, batch.labels), None, paired.norm(dim=1).mean())


def _paired_with_attacked(network: Trainee, batch: Batch, attacked: Tensor, settings: TrainSettings) -> Tensor:
    if not settings.clean_weight and not settings.pairing_weight:
        return _weighted(settings, None, F.cross_entropy(network(attacked), batch.labels), None)
    logits, paired = network.with_paired(torch.cat([batch.images, attacked]))
    clean, moved = (F.cross_entropy(each, batch.labels) for each in logits.chunk(2))
    return _weighted(settings, clean, moved, F.mse_loss(paired[: len(attacked)], paired[len(attacked) :]))


def _weighted(settings: TrainSettings, clean: Tensor | None, attacked: Tensor | None, pairing: Tensor | None) -> Tensor:
    terms = (settings.clean_weight, clean), (settings.adversarial_weight, attacked), (settings.pairing_weight, pairing)
    return torch.stack([weight * term for weight, term in terms if weight and term is not None]).sum()


def _divergence(reference: Tensor, logits: Tensor) -> Tensor:
    """KL(softmax(reference) || softmax(logits)), for each row."""
    return F.kl_div(logits.log_softmax(1), reference.log_softmax(1), reduction="none", log_target=True).sum(1)


LOSSES = {
    "standard": standard,
    "gaussian": gaussian,
    "fast": fast,
    "pgd": adversarial,
    "trades": trades,
    "mixed-pgd": adversarial,
    "alp": adversarial,
    "clp": clean_pairing,
    "logit-squeezing": squeezing,
}
