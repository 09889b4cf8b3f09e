"""Setting up the reverse attack for a classifier that has a contrastive head."""

from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.pipeline import private_copy
from explorer.core.runner import Runner
from explorer.models.contrastive_head import ContrastiveHead
from explorer.reversal.anchored import AnchoredReverseAttack
from explorer.reversal.reverse_attack import ReverseAttack
from explorer.reversal.settings import ReverseSettings


def head_of(model: Classifier, weights_hash: str) -> ContrastiveHead:
    head, fix = model.head, "Fit one with model = fit_reverser(model, clean_images)."
    if not isinstance(head, ContrastiveHead):
        raise InputError(f"{model.name} has no contrastive head. {fix}")
    if head.blueprint["model_hash"] != weights_hash:
        raise InputError(f"The contrastive head was fitted to other weights or another normalisation. {fix}")
    return head


def reverser_for(model: Classifier, runner: Runner, settings: ReverseSettings) -> ReverseAttack:
    head = private_copy(head_of(model, runner.weights_hash)).eval().requires_grad_(False).to(runner.device)
    return (AnchoredReverseAttack if settings.anchored else ReverseAttack)(runner, head, settings)
