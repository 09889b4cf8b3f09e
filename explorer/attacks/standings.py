"""Where each image stands while `evaluate`'s stages take their turns."""

import torch
from torch import Tensor

from explorer.attacks.attempt import Attempt
from explorer.attacks.race import Race

STAGES = ("PGD", "targeted PGD", "APGD", "boundary walk", "shaken PGD", "FAB", "BPDA", "Square")


def gap(before: Tensor, after: Tensor) -> Tensor:
    """The margin that is left, over the margin that has been removed."""
    return torch.where(after < before, after / (before - after), torch.inf)


class Standings:
    """`attempt` collects the best point of every stage."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt, self.clean_margins = attempt, attempt.goal.shortfall(attempt.clean_logits)
        self.found_by = torch.full_like(attempt.goal.labels, -1)
        self.blind = torch.zeros_like(attempt.fooled)
        """The first gradients were zero or NaN."""
        self.lost = torch.ones_like(attempt.fooled)
        """No walk from outside the ball has found the boundary."""
        self.aligned = torch.zeros_like(attempt.fooled)
        """The gradient at the boundary points much as it does at the clean image."""
        self.rough = torch.zeros_like(attempt.fooled)
        """Something has shown that gradients within the budget do not tell the whole truth."""

    @property
    def margins(self) -> Tensor:
        return self.attempt.goal.shortfall(self.attempt.best_logits)

    @property
    def gaps(self) -> Tensor:
        return gap(self.clean_margins, self.margins)

    def unbroken(self, where: Tensor | bool = True) -> Tensor:
        return (~self.attempt.finished & where).nonzero()[:, 0]

    def hand_in(self, race: Race, stage: str) -> None:
        before = self.margins < 0
        race.hand_in()
        self.found_by.masked_fill_((self.margins < 0) & ~before, STAGES.index(stage))
