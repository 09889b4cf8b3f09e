"""The batch loss of each paper's defence."""

from collections.abc import Callable
from contextlib import nullcontext

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.training.inner_attack import Batch, perturb
from explorer.training.network import TrainingNetwork
from explorer.training.settings import TrainSettings

# Jeong and Shin's η, the weight on the entropy of the mean prediction.
_ENTROPY_WEIGHT = 0.5


def standard(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    return F.cross_entropy(network(batch.images), batch.labels)


def madry(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Adversarial training (Madry et al., 2018): learn from the attacked images alone."""
    _, adversarial_weight, _ = settings.weights
    return adversarial_weight * F.cross_entropy(network(_attacked(network, batch, settings)), batch.labels)


def mixed_pgd(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """M-PGD (Kannan et al., 2018): learn from the clean and the attacked images together."""
    logits = network(torch.cat([batch.images, _attacked(network, batch, settings)]))
    return _mixed_cross_entropy(logits, batch.labels, settings)


def alp(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Adversarial logit pairing (Kannan et al., 2018): M-PGD, with each image's two sets of logits pulled together."""
    _, _, pairing_weight = settings.weights
    logits, paired = network.with_paired(torch.cat([batch.images, _attacked(network, batch, settings)]))
    clean, attacked = paired.chunk(2)
    return _mixed_cross_entropy(logits, batch.labels, settings) + pairing_weight * F.mse_loss(clean, attacked)


def clp(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Clean logit pairing (Kannan et al., 2018): the batch's two halves are paired, whatever their classes."""
    clean_weight, _, pairing_weight = settings.weights
    logits, paired = network.with_paired(batch.noisy(settings.sigma).clamp(0, 1))
    half = len(paired) // 2
    pairing = F.mse_loss(paired[:half], paired[-half:])
    return clean_weight * F.cross_entropy(logits, batch.labels) + pairing_weight * pairing


def logit_squeezing(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Kannan et al. (2018): a penalty on the length of the logits, not on its square."""
    clean_weight, _, squeezing_weight = settings.weights
    logits, paired = network.with_paired(batch.noisy(settings.sigma).clamp(0, 1))
    return clean_weight * F.cross_entropy(logits, batch.labels) + squeezing_weight * paired.norm(dim=1).mean()


def trades(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """TRADES (Zhang et al., 2019): cross_entropy(f(x), y) + β * KL(f(x) || f(x')), where x' maximises that KL.

    β is the setting `pairing_weight`. The other two weights default to the paper's loss: 1 on the clean images'
    cross-entropy, and 0 on the attacked ones'.
    """
    clean_weight, adversarial_weight, beta = settings.weights
    with network.as_deployed():
        with torch.no_grad():
            before = network(batch.images)
        # The divergence has no gradient at the image itself.
        start = batch.noisy(0.001).clamp(0, 1)
        attacked = perturb(network, batch, settings, loss=lambda logits: -_divergence(before, logits), start=start)
    clean_logits, attacked_logits = network(torch.cat([batch.images, attacked])).chunk(2)
    return (
        clean_weight * F.cross_entropy(clean_logits, batch.labels)
        + adversarial_weight * F.cross_entropy(attacked_logits, batch.labels)
        + beta * _divergence(clean_logits, attacked_logits).mean()
    )


def gaussian(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Cohen et al. (2019): learn under the noise that smoothing will add."""
    return F.cross_entropy(network(batch.noisy(settings.sigma)), batch.labels)


def consistency(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Jeong and Shin (2020): cross-entropy + λ * KL(mean || each copy) + η * entropy(mean), on two noisy copies.

    `mean` is the copies' mean prediction. The KL makes them agree, and the entropy stops them from agreeing by giving
    every class the same probability. λ is the setting `consistency`.
    """
    logits = network(torch.cat([batch.noisy(settings.sigma), batch.noisy(settings.sigma)]))
    mean = logits.softmax(1).unflatten(0, (2, -1)).mean(0).clamp_min(1e-20)
    disagreement = _divergence(mean.log().repeat(2, 1), logits).mean()
    entropy = -(mean * mean.log()).sum(1).mean()
    agreement = (settings.consistency or 0) * disagreement + _ENTROPY_WEIGHT * entropy
    return F.cross_entropy(logits, batch.labels.repeat(2)) + agreement


def loss_for(settings: TrainSettings) -> Callable[[TrainingNetwork, Batch, TrainSettings], Tensor]:
    """The methods that attack with PGD differ in their default weights alone, so their weights choose the loss."""
    clean_weight, _, pairing_weight = settings.weights
    others = {"standard": standard, "trades": trades, "clp": clp, "logit-squeezing": logit_squeezing}
    others["gaussian"] = consistency if settings.consistency else gaussian
    return others.get(settings.method, alp if pairing_weight else mixed_pgd if clean_weight else madry)


def _attacked(network: TrainingNetwork, batch: Batch, settings: TrainSettings) -> Tensor:
    """Fast training (Wong et al., 2020) takes its one step in training mode."""
    with nullcontext() if settings.method == "fast" else network.as_deployed():
        return perturb(network, batch, settings)


def _mixed_cross_entropy(logits: Tensor, labels: Tensor, settings: TrainSettings) -> Tensor:
    """Weighted cross-entropy, for logits of the clean images and then of the attacked ones."""
    (clean, attacked), (clean_weight, adversarial_weight, _) = logits.chunk(2), settings.weights
    return clean_weight * F.cross_entropy(clean, labels) + adversarial_weight * F.cross_entropy(attacked, labels)


def _divergence(reference: Tensor, logits: Tensor) -> Tensor:
    """KL(softmax(reference) || softmax(logits)), for each row."""
    return F.kl_div(logits.log_softmax(1), reference.log_softmax(1), reduction="none", log_target=True).sum(1)
