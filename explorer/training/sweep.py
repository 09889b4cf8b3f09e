"""`sweep_pairing`: what the pairing term buys, under a weak attack and a strong one."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from explorer.core.errors import InputError
from explorer.core.journal import checkpoint_path
from explorer.core.progress import Run, finish, stage
from explorer.core.resume import checkpointed
from explorer.data.load import load_images
from explorer.training.compare import run_comparison
from explorer.training.comparison import DefenceComparison
from explorer.training.result import TrainingResult
from explorer.training.settings import CompareSettings, SweepSettings, TrainSettings
from explorer.training.split import without
from explorer.training.start import Architecture, images_to_learn
from explorer.training.train import run_training

# Near a weight of 1, squeezing's best answer is logits of zero.
_USUAL_WEIGHTS = {"logit-squeezing": (0, 0.1, 0.25, 0.5), "trades": (0, 1, 6, 12)}


def sweep_pairing(
    images: Any,
    test_images: Any,
    method: str = SweepSettings.method,
    *,
    weights: Sequence[float] | None = None,
    architecture: Architecture = "small-cnn",
    device: str | None = None,
    exclude: Any = None,
    **options: Any,
) -> DefenceComparison:
    """Train a model for each pairing weight, from the same seed, and compare them on `test_images`.

    Args:
        method: One with a pairing term: "alp", "clp", "logit-squeezing" or "trades".
        options: As for `train`, and `test_count`. `eps` is also the budget of the comparison.
    """
    settings = SweepSettings.of(method=method, **options)
    return finish(run_sweep(images, test_images, settings, weights, architecture, device, exclude), "Sweeping")


def run_sweep(
    source: Any,
    test_source: Any,
    settings: SweepSettings,
    weights: Sequence[float] | None = None,
    architecture: Architecture = "small-cnn",
    device: str | None = None,
    exclude: Any = None,
) -> Run[DefenceComparison]:
    weights = _USUAL_WEIGHTS.get(settings.method, (0, 0.1, 0.5, 2)) if weights is None else weights
    shared = {name: getattr(settings, name) for name in TrainSettings.options()}
    recipes = {
        each.pairing_weight: each for each in (TrainSettings.of(**shared | {"pairing_weight": w}) for w in weights)
    }
    if not recipes:
        raise InputError("weights must list one or more pairing weights.")
    images, given = images_to_learn(source, architecture, device)
    test_images = load_images(test_source, model=given, limit=settings.test_count)
    images = without(images, test_images)
    models, swept = {}, sorted(each or 0.0 for each in recipes)

    def identity(weight: float) -> object:
        return recipes[weight], images.content_hash(), architecture if given is None else given.identity()

    for place, weight in enumerate(swept):
        start = partial(run_training, images, recipes[weight], given or architecture, device, exclude)
        training = checkpointed(start, TrainingResult, checkpoint_path(partial(identity, weight)))
        trained = yield from stage(training, 0.7 * place / len(swept), 0.7 / len(swept))
        models[f"{settings.method}, weight {weight:g}"] = trained.model
    brief = CompareSettings(eps=settings.eps, norm=settings.norm, steps=1, restarts=0, seed=settings.seed)
    result = yield from stage(run_comparison(models, test_images, brief), 0.7, 0.3)  # type: ignore[arg-type]
    training_settings = {"training": asdict(settings), "training_images": len(images)}
    return replace(result, settings=result.settings | training_settings, pairing_weights=swept)
