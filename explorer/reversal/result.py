"""What `reverse` returns."""

from typing import Any

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.lazy import block_rows
from explorer.core.rates import Rate
from explorer.core.result import ImageResult

UNAWARE_ATTACKER = (
    "The attack did not know about the reversal. One that is aimed at it can remove the gain: see compare_reversal."
)


class ReversalResult(ImageResult):
    kind = "reversal"

    given: Tensor
    """The images before the reversal."""
    given_logits: Tensor
    given_origin: str
    logits: Tensor
    distance: Tensor
    losses: Tensor
    """(N, steps): the contrastive loss before each step, on that step's views."""
    clean: Tensor | None = None
    """The images before the attack, if an attack's result was reversed."""
    path: Tensor | None = None
    """With `replay`, (N, steps + 1, C, H, W), starting from the given image."""
    path_logits: Tensor | None = None
    path_losses: Tensor | None = None
    """On fixed views, so that they compare with each other and with `clean_losses`."""
    clean_losses: Tensor | None = None

    def cancellation(self, step: int | None = None) -> tuple[Tensor, Tensor]:
        """For each image: the cosine between the reversal and the attack's opposite, and the L2 norm of their sum
        over the attack's. An exact undoing gives 1 and 0. NaN where the attack left the image alone.
        """
        if self.clean is None or (step is not None and self.path is None):
            raise InputError("This needs the reversal of an attack's result, and for one step, replay=True.")
        found = []
        for rows in block_rows(self.images):
            given, clean = self.given[rows], self.clean[rows]
            points = self.images[rows] if step is None or self.path is None else self.path[rows][:, step]
            attack, reversal = (given - clean).flatten(1), (points - given).flatten(1)
            size = attack.norm(dim=1).where(attack.any(1), torch.nan)
            cosine = -(attack * reversal).sum(1) / (size * reversal.norm(dim=1).clamp_min(1e-12))
            found.append(torch.stack([cosine, (attack + reversal).norm(dim=1) / size]))
        cosines, norms_left = torch.cat(found, dim=1)
        return cosines, norms_left

    def summary(self) -> list[str]:
        rate_name = self.rate_name.capitalize()
        return [
            f"{self.origin}, for {self.model_name}",
            *([f"After {self.given_origin}"] if self.given_origin else []),
            f"{rate_name} before: {Rate.of(self.given_logits.argmax(1) == self.labels)}",
            f"{rate_name} after: {Rate.of(self.predictions == self.labels)}",
            *([UNAWARE_ATTACKER] if self.given_origin else []),
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        return {
            **super()._columns(),
            "prediction_before": self.class_names(self.given_logits.argmax(1)),
            "distance": self.distance,
            "first_loss": self.losses[:, 0],
            "last_loss": self.losses[:, -1],
            **({} if self.clean is None else dict(zip(("cosine", "norm_left"), self.cancellation(), strict=True))),
        }
