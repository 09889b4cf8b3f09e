"""What all attacks share: the best point seen for each image, and the batch of those still being worked on."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.attacks.losses import Loss, margin_loss
from explorer.attacks.wrappers import Oracle
from explorer.core.draws import image_streams
from explorer.core.progress import Run
from explorer.threats.threat import PIXELS, Threat, per_image

Attack = Run[None]
"""An attack at work. It returns nothing: every allowed point that it shows the model is a candidate for the best."""

# Asking which images are finished makes the host wait for an accelerator, so there it is asked rarely.
_STEPS_BETWEEN_CHECKS = 5


@dataclass(eq=False)
class AttackState:
    """A point that fools beats one that does not; among equals, the lower loss wins."""

    oracle: Oracle
    clean: Tensor
    clean_logits: Tensor
    goal: Goal
    threat: Threat
    seed: int
    stop_early: bool
    is_minimal: bool = False
    """Among points that fool, prefer the nearest."""
    near_enough: float | Tensor | None = None
    """In that case, the distance within which a point that fools lets its image stop early. None is any."""

    def __post_init__(self) -> None:
        self.best, self.best_logits = self.clean.clone(), self.clean_logits.clone()
        self.best_score = self.clean.new_full((len(self.clean),), torch.inf)
        self.fooled = torch.zeros_like(self.best_score, dtype=torch.bool)
        self.abandoned = torch.zeros_like(self.fooled)
        self.zero_gradient = torch.zeros_like(self.fooled)
        """The last gradient was zero or NaN."""
        low, high = self.clean_logits.nan_to_num(neginf=0.0).aminmax(dim=1)
        self.slack = 1e-4 * (high - low) + 1e-5 * torch.maximum(high.abs(), low.abs())
        """By how much a win must lead. One by a rounding error would not survive another batch size or device."""

    @property
    def won(self) -> Tensor:
        return self.fooled if self.near_enough is None else self.fooled & (self.best_score <= self.near_enough)

    @property
    def finished(self) -> Tensor:
        return self.abandoned | self.won if self.stop_early else self.abandoned

    def unfinished(self, draws: str = "") -> "Batch":
        return Batch(self, (~self.finished).nonzero()[:, 0], draws)


class Observation(NamedTuple):
    """What the model made of some points."""

    logits: Tensor
    loss: Tensor
    fools: Tensor
    is_best: Tensor


class Batch:
    """Some rows of a state, as an attack sees them. `draws` names their random streams.

    The model may be asked about any point, but only one within the budget and the pixel range can become the best.
    """

    def __init__(self, state: AttackState, rows: Tensor, draws: str = "") -> None:
        self.state, self.rows, self.draws, self._checks = state, rows, draws, 0
        self.clean, self.slack = state.clean[rows], state.slack[rows]
        self.goal, self.threat = state.goal[rows], state.threat[rows]
        self.vouch_for(self.clean)

    def __len__(self) -> int:
        return len(self.rows)

    def steps(self, count: int) -> Iterator[int]:
        """As `range`, but it ends once no image is left."""
        for step in range(count):
            if not self:
                return
            yield step

    def gradient(self, points: Tensor, loss: Loss = margin_loss) -> tuple[Tensor, Observation]:
        """The gradient of the loss in the pixels. The points are remembered where they are the best so far."""
        logits, gradient = self.state.oracle.gradient(points, lambda logits, rows: loss(logits, self.goal[rows]))
        self.state.zero_gradient[self.rows] = ~(gradient.abs().amax(PIXELS) > 0)
        return gradient, self.remember(points, logits, loss)

    def query(self, points: Tensor, loss: Loss = margin_loss) -> Observation:
        """Likewise, from the model's scores alone."""
        logits = self.state.oracle.logits(points) if self else self.state.clean_logits[:0]
        return self.remember(points, logits, loss)

    def remember(self, points: Tensor, logits: Tensor, loss: Loss = margin_loss) -> Observation:
        state, rows = self.state, self.rows
        losses, fools, fooled = loss(logits, self.goal), self.goal.margin(logits) < -self.slack, state.fooled[rows]
        score = torch.where(fools, self.distance(points), losses) if state.is_minimal else losses
        better = torch.where(fools == fooled, score < state.best_score[rows], fools)
        counts = fools
        if not self._is_vouched_for(points):
            allowed = self.threat.contains(self.clean, points)
            better, counts = better & allowed, fools & allowed
        state.best[rows] = torch.where(per_image(better), points, state.best[rows])
        state.best_logits[rows] = torch.where(better[:, None], logits, state.best_logits[rows])
        state.best_score[rows] = torch.where(better, score, state.best_score[rows])
        state.fooled[rows] = fooled | counts
        return Observation(logits, losses, fools, better)

    def answer_with(self, points: Tensor) -> None:
        """End an attack on these points, where they are allowed, without asking the model if they are the best."""
        if not self._is_vouched_for(points):
            points = points.where(per_image(self.threat.contains(self.clean, points)), self.best)
        self.state.best[self.rows] = points

    def vouch_for(self, points: Tensor) -> Tensor:
        """Mark points that are allowed by construction, to save measuring them. Only the latest mark holds."""
        self._vouched, self._vouched_version = points, points._version
        return points

    def _is_vouched_for(self, points: Tensor) -> bool:
        # PyTorch raises a tensor's version with each change in place.
        return points is self._vouched and points._version == self._vouched_version

    def drop_finished(self, *values: Any) -> tuple[Any, ...]:
        """With `stop_early`, leave the images that are fooled. Returns the attack's own per-image values, cut alike."""
        self._checks += 1
        if not self.state.stop_early or not (self.clean.is_cpu or self._checks % _STEPS_BETWEEN_CHECKS == 2):
            return values
        if len(kept := (~self.state.finished[self.rows]).nonzero()[:, 0]) == len(self):
            return values
        self.rows, self.clean, self.slack = self.rows[kept], self.clean[kept], self.slack[kept]
        self.goal, self.threat = self.goal[kept], self.threat[kept]
        return tuple(self.vouch_for(each[kept]) if self._is_vouched_for(each) else each[kept] for each in values)

    def project(self, points: Tensor) -> Tensor:
        return self.vouch_for(self.threat.project(self.clean, points))

    def distance(self, points: Tensor) -> Tensor:
        return self.threat.norm(points - self.clean)

    def streams(self, draws: str | None = None) -> list[torch.Generator]:
        """A generator for each row. Rows that hold the same image draw apart if they aim at different classes."""
        draws, seed = draws or self.draws, self.state.seed
        if self.goal.aims is None:
            return image_streams(self.clean, seed, draws)
        pairs = zip(self.clean.cpu(), self.goal.aims.tolist(), strict=True)
        return [image_streams(image[None], seed, f"{draws} {aim}")[0] for image, aim in pairs]

    def random_start(self, draws: str | None = None, *, extreme: bool = False) -> Tensor:
        if not self:
            return self.clean
        return self.vouch_for(self.threat.sample(self.clean, self.streams(draws), extreme=extreme))

    @property
    def best(self) -> Tensor:
        return self.state.best[self.rows]

    @property
    def smallest_distance(self) -> Tensor:
        """For a minimal attack: that of the nearest point that has fooled, and infinity until one has."""
        return torch.where(self.state.fooled[self.rows], self.state.best_score[self.rows], torch.inf)
