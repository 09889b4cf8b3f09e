"""FGSM, the fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015)."""

from explorer.attacks.losses import Loss, cross_entropy
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress


def fgsm(batch: Batch, loss: Loss = cross_entropy) -> Attack:
    """x + ε * sign(∇J), where J is the cross-entropy: one step that spends the whole budget.

    Our losses fall as J rises, hence the minus. As in the paper, the step is returned even if the clean image had the
    lower loss, so the model need not be asked again.
    """
    x, eps = batch.clean, batch.threat.radius
    gradient, _ = batch.gradient(x, loss)
    sign = batch.threat.steepest(gradient)  # In L∞, gradient.sign(). In L2, the gradient at unit length.
    batch.answer_with(batch.project(x - eps * sign))
    yield Progress(1)
