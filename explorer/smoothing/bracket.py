"""`bracket`: the smoothed classifier's true robust radius, between a certificate and an attack."""

import math
from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.core.draws import image_streams
from explorer.core.progress import Progress, Run, stage
from explorer.core.runner import Runner
from explorer.core.schedules import annealed
from explorer.core.scores import margin
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.smoothing.certify import run_certification
from explorer.smoothing.cohen import ABSTAIN, predict
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.sampling import NoiseSampler
from explorer.smoothing.settings import CertifySettings
from explorer.threats.l2 import L2

_STEPS, _NOISES, _CHECKING_DRAWS = 40, 32, 1000
# The search ends on the boundary, where PREDICT abstains, so these multiples of its perturbation are tried in turn.
_STRETCHES = (1.0, 1.05, 1.1, 1.2, 1.35, 1.6, 2.0, 3.0)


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


def run_bracket(model: ModelSource, images: ImageSource, settings: CertifySettings) -> Run[BracketResult]:
    """The smallest L2 attack is sought, and counts only if PREDICT, on fresh draws, returns another class."""
    inputs = yield from open_inputs(model, images).readable()
    certified = yield from stage(run_certification(inputs.model, inputs.images, settings), 0, 0.5)
    return (yield from stage(attack_certified(inputs, certified, settings), 0.5, 0.5))


def attack_certified(inputs: Inputs, certified: CertificationResult, settings: CertifySettings) -> Run[BracketResult]:
    found = yield from inputs.gather(partial(_attack, settings), settings, 1, answers=certified.predictions)
    return BracketResult(**vars(certified), **{name: each for name, each in found.items() if name.startswith("attack")})


def _attack(settings: CertifySettings, inputs: Inputs, chunk: Chunk, answers: Tensor) -> Run[Columns]:
    sampler, answer = NoiseSampler(inputs.runner, settings.sigma, settings.seed), int(answers)
    attacked, verdict = chunk.images, ABSTAIN
    if answer != ABSTAIN:
        offset = yield from stage(_to_the_boundary(inputs.runner, chunk.images, answer, settings), 0, 0.5)
        for stretch in _STRETCHES:
            point = (chunk.images + stretch * offset).clamp(0, 1)
            (counts,) = yield from stage(sampler.counts(point, _CHECKING_DRAWS, "confirming"), 0.75, 0)
            if (winner := predict(counts, settings.alpha / len(_STRETCHES))) not in (ABSTAIN, answer):
                attacked, verdict = point, winner
                break
    distance = L2(math.inf).norm(attacked - chunk.images) * (math.nan if verdict == ABSTAIN else 1)
    return {"attacked": attacked, "attack_distances": distance, "attack_predictions": torch.tensor([verdict])}


def _to_the_boundary(runner: Runner, image: Tensor, answer: int, settings: CertifySettings) -> Run[Tensor]:
    """Follow the margin's gradient under noise, in a ball that grows while the answer wins, and else shrinks."""
    (draws,) = image_streams(image, settings.seed, "bracket", image.device)
    x, eps, answers = image, settings.sigma, torch.full((_NOISES,), answer, device=image.device)
    for step in range(_STEPS):
        noise = settings.sigma * torch.randn(_NOISES, *image.shape[1:], generator=draws, device=image.device)
        logits, gradient = runner.gradient(x + noise, lambda logits, rows: margin(logits, answers[rows]))
        still_wins = int(logits.argmax(1).cpu().mode().values) == answer
        eps *= (1 + annealed(0.3, 0.01, step / _STEPS)) ** (1 if still_wins else -1)
        threat = L2(eps)
        x = threat.project(image, threat.step(x, gradient.mean(0, keepdim=True), annealed(1, 0.1, step / _STEPS) * eps))
        yield Progress(step + 1, _STEPS)
    return x - image
