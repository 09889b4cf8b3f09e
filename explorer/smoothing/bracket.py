"""`bracket`: the smoothed classifier's true robust radius, between a certificate and an attack."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from explorer.core.ball import Ball
from explorer.core.descent import Position, Step, annealed, descend
from explorer.core.draws import image_streams
from explorer.core.progress import Run, finish, stage, within
from explorer.core.runner import Runner
from explorer.core.scores import margin
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource
from explorer.smoothing.ballot import Ballot
from explorer.smoothing.certify import run_certification
from explorer.smoothing.predict import clear_winner
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.settings import CertifySettings

_STEPS, _NOISES, _CHECKING_DRAWS = 40, 32, 1000
# The search ends on the boundary, where PREDICT abstains, so these multiples of its perturbation are tried in turn.
_STRETCHES = (1.0, 1.05, 1.1, 1.2, 1.35, 1.6, 2.0, 3.0)


@dataclass(kw_only=True, repr=False, eq=False)
class BracketResult(CertificationResult):
    kind = "bracket"

    attacked: Tensor
    attack_distances: Tensor
    """The L2 length of the attack. NaN where the classifier abstains, or no attack was confirmed."""
    attack_predictions: Tensor
    """What PREDICT says of `attacked`, on fresh draws."""

    def summary(self) -> list[str]:
        found = ~self.attack_distances.isnan()
        ratio = (self.attack_distances / self.radii)[found]
        line = f"Attacks confirmed on {int(found.sum())} of {int((self.predictions >= 0).sum())} certified images"
        return [*super().summary(), line + (f", at a median of {ratio.median():.1f} radii" if found.any() else "")]

    def _columns(self) -> dict[str, Any]:
        attack = {
            "attack_distance": self.attack_distances,
            "attack_prediction": self.class_names(self.attack_predictions),
        }
        return super()._columns() | attack


def bracket(model: ModelSource, images: Any, **options: Any) -> BracketResult:
    """Certify each image, and look for the smallest L2 attack on the same smoothed classifier.

    An attack counts only if PREDICT, on fresh draws, returns another class.

    Args:
        options: As for `certify`: `sigma`, `n`, `n0`, `alpha` and `seed`.
    """
    return finish(run_bracket(model, images, CertifySettings.of(**options)), "Bracketing")


def run_bracket(
    model: ModelSource, images: Any, settings: CertifySettings, certified: CertificationResult | None = None
) -> Run[BracketResult]:
    inputs = open_inputs(model, images)
    certificates = certified or (yield from stage(run_certification(inputs.model, inputs.images, settings), 0, 0.5))
    ballot = Ballot(inputs.runner, settings.sigma, settings.seed, inputs.seeding(settings))

    def work(chunk: Chunk) -> ChunkWork:
        answer = int(certificates.predictions[chunk.rows])
        attacked, verdict = chunk.images, -1
        if answer >= 0:
            offset = yield from within(_to_the_boundary(inputs.runner, chunk.images, answer, settings), 0, 0.5)
            for stretch in _STRETCHES:
                point = (chunk.images + stretch * offset).clamp(0, 1)
                poll = ballot.poll(point[0], "confirming").up_to(_CHECKING_DRAWS)
                yield from (0.75 for _ in ballot.count([poll]))
                if (winner := clear_winner(poll.counts, settings.alpha / len(_STRETCHES))) not in (-1, answer):
                    attacked, verdict = point, winner
                    break
        distance = Ball("l2", 0).length(attacked - chunk.images) * (1 if verdict >= 0 else torch.nan)
        return {"attacked": attacked, "attack_distances": distance, "attack_predictions": torch.tensor([verdict])}

    found = yield from stage(inputs.gather(work, settings, chunk_size=1), 0.5, 0.5)
    return BracketResult(
        **vars(certificates), **{name: each for name, each in found.items() if name.startswith("attack")}
    )


def _to_the_boundary(
    runner: Runner, image: Tensor, answer: int, settings: CertifySettings
) -> Generator[float, None, Tensor]:
    """Follow the margin's gradient under noise, in a ball that grows while the answer wins, and else shrinks."""
    (noise,) = image_streams(image, settings.seed, "bracket", image.device)
    answers = torch.full((_NOISES,), answer, device=image.device)
    size, still_wins = settings.sigma, True

    def objective(position: Position) -> Tensor:
        nonlocal still_wins
        noisy = position.points + settings.sigma * torch.randn(
            _NOISES, *image.shape[1:], generator=noise, device=image.device
        )
        logits, gradient = runner.gradient(noisy, lambda logits, rows: margin(logits, answers[rows]))
        still_wins = int(logits.argmax(1).cpu().mode().values) == answer
        return gradient.mean(0, keepdim=True)

    def rule(step: Step) -> Tensor:
        nonlocal size
        size *= (1 + annealed(0.3, 0.01, step.number / _STEPS)) ** (1 if still_wins else -1)
        moved = step.downhill(annealed(1, 0.1, step.number / _STEPS) * size)
        return Ball("l2", size).project(step.centres, moved)

    position = Position.of_all(image)
    path = descend(objective, Ball("l2", torch.inf), image, position, steps=_STEPS, rule=rule)
    for done, position in enumerate(path, 1):  # noqa: B007 (the last position is the result)
        yield done / _STEPS
    return position.points - image
