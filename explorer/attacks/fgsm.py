"""FGSM, the fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015)."""

from explorer.attacks.losses import Loss, cross_entropy
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress


def fgsm(batch: Batch, loss: Loss = cross_entropy) -> Attack:
    """One step that spends the whole budget. It is the answer even where it does no harm."""
    gradient, _ = batch.gradient(batch.clean, loss)
    batch.state.best[batch.rows] = batch.project(batch.threat.step(batch.clean, gradient, batch.threat.radius))
    yield Progress(1)
