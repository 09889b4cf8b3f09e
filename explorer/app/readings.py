"""What the pages compute that the library has no single function for. The copied Python imports it from here."""

from typing import NamedTuple

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.causal.by_hand import run_repair
from explorer.causal.groups import Groups
from explorer.causal.interventions import choose_intervention, pixel_mask
from explorer.causal.settings import DetectSettings
from explorer.core.classifier import Classifier
from explorer.core.draws import image_streams
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.models.denoisers import Defence
from explorer.plots.tiles import Tile, classified
from explorer.smoothing.agreement import Trace, trace_estimators
from explorer.smoothing.robustify import classification_task

ARMS = {f"mean {each:.2f}": each for each in (0.52, 0.40, 0.60, 0.45, 0.56, 0.30, 0.50)}


def arm_mean(found: dict[str, str]) -> float:
    """The reward of a bandit with one edge, whose operations are named by their means."""
    return ARMS[found["arm"]]


def small_repair(model: Classifier, attack: AttackResult) -> Run[list[int]]:
    return (yield from run_repair(choose_intervention(model.runner(attack.images.shape[1:])), attack))


class Votes(NamedTuple):
    """For the clean image and the adversarial one."""

    tiles: list[list[Tile]]
    scores: list[float]
    intervention: str
    model_hash: str
    model_identity: str


def group_votes(model: Classifier, attack: AttackResult) -> Votes:
    """The detector's groups of patches, each classified alone."""
    runner, identity = model.runner_and_identity(attack.images.shape[1:])
    groups, images = Groups(runner, DetectSettings()), torch.cat([attack.clean, attack.images]).to(runner.device)
    whole, alone, scores = (each.cpu() for each in groups.read_all(images))
    masks, rows = pixel_mask(groups.intervention, groups.masks).bool().cpu(), []
    for title, image, logits, parts in zip(("Clean", "Adversarial"), images.cpu(), whole, alone, strict=True):
        shown = zip([image, *image.where(masks, 0.5)], [logits, *parts], strict=True)
        titles = [title, *(f"Group {each + 1}" for each in range(len(masks)))]
        rows.append([classified(name, *each, attack, 0) for name, each in zip(titles, shown, strict=True)])
    return Votes(rows, scores.tolist(), groups.intervention.name, runner.weights_hash, identity)


def through_the_defence(
    defended: Classifier, model: Classifier, image: ImageSet
) -> Run[tuple[list[Tile], dict[str, Trace]]]:
    """One noisy image at each stage of a black box's defence, and how well each estimator finds its gradient."""
    defence, clean = next(each for each in defended.modules() if isinstance(each, Defence)), image.images
    noisy = clean + defended.card["sigma"] * torch.randn(clean.shape, generator=image_streams(clean, 0, "shown")[0])
    clean, noisy = clean.to(model.device), noisy.to(model.device)
    task = classification_task(model, clean.shape[1:], None, has_gradients=True)
    stages: dict[str, Tensor] = {
        "Clean": clean,
        "Noisy": noisy,
        "Denoised": defence.denoiser(noisy),
        "Decoded": defence(noisy),
    }
    tiles = [
        Tile(name, each[0].clamp(0, 1).cpu(), model.classes[task.box(each).argmax()]) for name, each in stages.items()
    ]
    return tiles, (yield from trace_estimators(task, defence, clean, noisy))
