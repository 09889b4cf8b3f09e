"""Where each image stands while `evaluate`'s stages take their turns."""

import torch
from torch import Tensor

from explorer.attacks.race import Race
from explorer.attacks.state import Attack, AttackState

STAGES = ("PGD", "targeted PGD", "APGD", "boundary walk", "shaken PGD", "FAB", "BPDA", "Square")


def gap(before: Tensor, after: Tensor) -> Tensor:
    """The margin that is left, over the margin that has been removed."""
    return torch.where(after < before, after / (before - after), torch.inf)


class Standings:
    """`state` collects the best point of every stage."""

    def __init__(self, state: AttackState) -> None:
        self.state, self.clean_margins = state, state.goal.margin(state.clean_logits)
        self.found_by = torch.full_like(state.goal.labels, -1)
        self.zero_gradient = torch.zeros_like(state.fooled)
        """The first gradients were zero or NaN."""
        self.no_boundary = torch.ones_like(state.fooled)
        """No walk from outside the budget has found the decision boundary."""
        self.aligned = torch.zeros_like(state.fooled)
        """The gradient at the boundary points much as it does at the clean image."""
        self.rough = torch.zeros_like(state.fooled)
        """Gradients within the budget have been shown to mislead."""

    @property
    def margins(self) -> Tensor:
        return self.state.goal.margin(self.state.best_logits)

    @property
    def gaps(self) -> Tensor:
        return gap(self.clean_margins, self.margins)

    def unbroken(self, where: Tensor | bool = True) -> Tensor:
        return (~self.state.finished & where).nonzero()[:, 0]

    def play(self, race: Race, attack: Attack, stage: str) -> Attack:
        """Run an attack on the race's runs, and credit the stage with the images that it breaks."""
        if race:
            yield from race.run(attack)
            before = self.margins < 0
            race.merge()
            self.found_by.masked_fill_((self.margins < 0) & ~before, STAGES.index(stage))
