"""`compare_detectors`: the detector beside its baselines, and under an attack that is aimed at it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from explorer.attacks.attack import run_attack
from explorer.attacks.goal import Goal
from explorer.attacks.judge import judge
from explorer.attacks.settings import AttackSettings
from explorer.causal.detect import open_calibration
from explorer.causal.detector_comparison import DetectorComparison
from explorer.causal.groups import Groups, threshold
from explorer.causal.settings import DetectorTrialSettings
from explorer.core.progress import Progress, Run, stage
from explorer.core.runner import Runner
from explorer.core.schedules import annealed
from explorer.core.scores import log_odds, margin
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball
from explorer.threats.threat import per_image

# Xu et al.'s depth for colour images; digits are cut to black and white.
_COLOUR_LEVELS = 31
# The adaptive attack wants a wrong class ahead by this much, and no more: a large lead is what gives attacks away.
_WANTED_LEAD, _LEAD_WEIGHT = 0.5, 0.3


def run_detector_comparison(
    model: ModelSource, images: ImageSource, settings: DetectorTrialSettings, *, calibration: ImageSource
) -> Run[DetectorComparison]:
    """ROC curves of `detect`, confidence alone and feature squeezing, under full, minimal and adaptive attacks."""
    inputs = yield from open_inputs(model, images).readable()
    others = open_calibration(inputs, calibration, settings, settings.calibration_count).images
    model, runner, groups = inputs.model, inputs.runner, Groups(inputs.runner, settings)
    pgd = partial(AttackSettings, eps=settings.eps, norm=settings.norm, seed=settings.seed)
    size = max(1, runner.chunk_size // 3)
    full = yield from stage(run_attack(model, inputs.images, pgd()), 0, 0.2)
    # Short steps, so that it stops close to the boundary.
    short_steps = pgd(stop_early=True, steps=30, step_size=settings.eps / 16)
    stopped = yield from stage(run_attack(model, inputs.images, short_steps), 0.2, 0.1)
    adaptive = yield from stage(inputs.gather(partial(_evade, settings), settings, size), 0.3, 0.55)
    scored: list[dict[str, Any]] = []
    for each in (others, inputs.images, full, stopped, adaptive["images"]):
        walk = open_inputs(model, each).gather(partial(_score, settings), settings, size)
        scored.append((yield from stage(walk, 0.85 + 0.03 * len(scored), 0.03)))
    calibrating, clean, *attacked = scored
    return DetectorComparison(
        settings=settings.as_dict(),
        **inputs.model_fields(),
        **inputs.images.result_fields(),
        warnings=full.warnings,
        intervention=groups.intervention.name,
        thresholds=torch.tensor([threshold(each, settings.false_alarm) for each in calibrating["scores"].T]),
        calibration_count=len(others),
        clean_scores=clean["scores"].T,
        attacked_scores=torch.stack([each["scores"].T for each in attacked]),
        was_right=~full.already_wrong,
        success=torch.stack([full.success, stopped.success, adaptive["success"]]),
        recovered=torch.stack([each["vote"] == full.labels for each in attacked]),
    )


def _score(settings: DetectorTrialSettings, inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    yield Progress(0.5)
    groups = inputs.once(Groups, inputs.runner, settings)
    reading, confidence = groups.read_all(chunk.images), log_odds(chunk.logits, chunk.logits.argmax(1))
    scores = reading.scores, -confidence, confidence, squeezing_score(groups.runner, chunk)
    return {"scores": torch.stack(scores, dim=1), "vote": reading.vote}


def squeezing_score(runner: Runner, chunk: Chunk) -> Tensor:
    """Xu, Evans and Qi (2018): how far fewer bits, or a 2x2 median, move the probabilities."""
    levels = _COLOUR_LEVELS if chunk.images.shape[1] == 3 else 1
    windows = F.pad(chunk.images, (1, 0, 1, 0), mode="replicate").unfold(2, 2, 1).unfold(3, 2, 1).flatten(4)
    squeezed = (chunk.images * levels).round() / levels, windows.sort(4).values[..., 2]
    return torch.stack(
        [(runner.logits(each).softmax(1) - chunk.logits.softmax(1)).abs().sum(1) for each in squeezed]
    ).amax(0)


def _evade(settings: DetectorTrialSettings, inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    """Lower the detector's own score while the answer is only just wrong. The lowest score that fools is kept."""
    runner, groups = inputs.runner, inputs.once(Groups, inputs.runner, settings)
    threat, was_right = ball(settings.norm, settings.eps), chunk.logits.argmax(1) == chunk.labels
    clean, labels, images = chunk.images[was_right], chunk.labels[was_right], chunk.images.clone()
    x, best, lowest = clean, clean, clean.new_full((len(clean),), torch.inf)

    def score_and_loss(points: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
        lead = margin((reading := groups.read(points)).whole, labels[rows])
        loss = _LEAD_WEIGHT * (lead + _WANTED_LEAD).relu() + reading.scores.clamp_min(1e-6).log()
        return reading.scores.where(lead < -1e-3, torch.inf), loss

    for step in range(steps := settings.adaptive_steps if len(x) else 0):
        scores, gradient = runner.differentiate(score_and_loss, x, passes=2)
        best, lowest = x.where(per_image(scores < lowest), best), scores.where(scores < lowest, lowest)
        x = threat.project(clean, threat.step(x, gradient, annealed(0.5, 0.05, step / steps) * settings.eps))
        yield Progress(step + 1, steps)
    images[was_right] = best
    return {"images": images, "success": judge(runner, threat, chunk, Goal(chunk.labels), images)["success"]}
