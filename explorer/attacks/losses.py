"""What attacks descend: a value for each image, and lower is better for the attacker."""

from collections.abc import Callable

from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.core.scores import log_odds

Loss = Callable[[Tensor, Goal], Tensor]


def cross_entropy(logits: Tensor, goal: Goal) -> Tensor:
    """As log-odds, whose gradient has the direction of cross-entropy's and does not vanish on a confident model."""
    return log_odds(logits, goal.labels) if goal.targets is None else -log_odds(logits, goal.targets)


def margin_loss(logits: Tensor, goal: Goal) -> Tensor:
    """Carlini and Wagner's: the label's lead over the best other class, or over the one that is aimed at."""
    if goal.aims is None:
        return goal.margin(logits)
    return (logits.gather(1, goal.labels[:, None]) - logits.gather(1, goal.aims[:, None]))[:, 0]


def dlr(logits: Tensor, goal: Goal) -> Tensor:
    """Croce and Hein's difference of logits ratio: the margin over the spread of the top logits, so free of scale."""
    ranks = dlr_ranks(targeted=goal.targets is not None or goal.aims is not None)
    if logits.shape[1] < ranks:
        return margin_loss(logits, goal)
    top = logits.topk(ranks).values
    return margin_loss(logits, goal) / (top[:, 0] - top[:, 2:].mean(1) + 1e-12)


def dlr_ranks(*, targeted: bool) -> int:
    """How many top logits DLR needs. With fewer classes, it is the margin."""
    return 4 if targeted else 3


LOSSES: dict[str, Loss] = {"ce": cross_entropy, "dlr": dlr, "margin": margin_loss}
