"""Our variant of the reverse attack: pull the image towards mild views of it, and not harsh views to each other."""

import torch
from torch import Tensor

from explorer.reversal.reverse_attack import ReverseAttack, contrastive_loss
from explorer.reversal.views import MILD_VIEWS


class AnchoredReverseAttack(ReverseAttack):
    """The image itself takes the first view's place, and is the only anchor."""

    views = MILD_VIEWS

    def loss(self, x: Tensor, draws: Tensor) -> Tensor:
        return self._loss_towards(x, self.embed_views(x, draws[:, 1:]))

    def step_gradient(self, x: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """The views are held still. They mostly escape the attack, and their gradient would undo that."""
        views = self.without_gradient(self.embed_views, x, draws[:, 1:])
        return self.runner.differentiate(lambda x, rows: (loss := self._loss_towards(x, views[rows]), loss), x)

    def _loss_towards(self, x: Tensor, views: Tensor) -> Tensor:
        anchor = self.embed(x)[:, None]
        return contrastive_loss(anchor, torch.cat([anchor, views], dim=1), self.head.bank)
