"""`loss_landscape`: the loss on a plane through each clean image and its adversarial one."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.result import AttackResult
from explorer.attacks.settings import LandscapeSettings
from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run
from explorer.core.result import PerImageResult
from explorer.core.scores import margin
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball


class LandscapeResult(PerImageResult):
    """Grids are (N, random direction, attack's direction), over `offsets` in both."""

    kind = "landscape"

    losses: Tensor
    """Cross-entropy of the label."""
    margins: Tensor
    """The label's lead; the decision boundary lies where it is 0."""
    origin: str

    @property
    def offsets(self) -> Tensor:
        """In multiples of the attack's perturbation: 0 is the clean image, and 1 the adversarial one."""
        return _offsets(LandscapeSettings(**self.settings))

    def summary(self) -> list[str]:
        return [
            f"Loss landscapes of {self.model_name}, n = {len(self)}",
            f"Along {self.origin}, and a random direction",
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        return {**super()._columns(), "lowest_loss": self.losses.amin((1, 2)), "highest_loss": self.losses.amax((1, 2))}


def run_landscape(model: ModelSource, result: AttackResult, settings: LandscapeSettings) -> Run[LandscapeResult]:
    """Along each perturbation, and along a random one of the same size."""
    if not isinstance(result, AttackResult):
        raise InputError("loss_landscape needs the result of an attack, for its direction.")
    work, build = partial(_plane, result.settings["norm"], settings), partial(LandscapeResult, origin=result.origin)
    inputs = open_inputs(model, result.before_attack())
    return (yield from inputs.walk(work, build, settings, 1, adversarial=result.images))


def _plane(norm: str, settings: LandscapeSettings, inputs: Inputs, chunk: Chunk, adversarial: Tensor) -> Run[Columns]:
    offsets, threat, attack = _offsets(settings).to(adversarial.device), ball(norm), adversarial - chunk.images
    places = torch.cartesian_prod(offsets, offsets)
    (draws,) = image_streams(chunk.images, settings.seed, "landscape")
    random = threat.steepest(torch.randn(attack.shape, generator=draws)).to(attack.device) * threat.norm(attack)
    parts: list[Tensor] = []
    groups = places.split(inputs.runner.chunk_size)
    for group in groups:
        moves = torch.tensordot(group, torch.cat([random, attack]), dims=1)
        parts.append(inputs.runner.logits((chunk.images + moves).clamp(0, 1)))
        yield Progress(len(parts), len(groups))
    logits, labels = torch.cat(parts), chunk.labels.expand(len(places))
    shape = 1, settings.points, settings.points
    return {
        "predictions": chunk.logits.argmax(1),
        "losses": F.cross_entropy(logits, labels, reduction="none").view(shape),
        "margins": margin(logits, labels).view(shape),
    }


def _offsets(settings: LandscapeSettings) -> Tensor:
    return torch.linspace(-settings.reach, settings.reach, settings.points)
