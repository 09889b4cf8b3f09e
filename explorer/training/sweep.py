"""`sweep_pairing`: what the pairing term buys, under a weak attack and a strong one."""

from collections.abc import Sequence
from dataclasses import replace

from explorer.core.errors import InputError
from explorer.core.progress import Run, stage
from explorer.data.load import ImageSource, load_images
from explorer.training.compare import run_comparison
from explorer.training.comparison import DefenceComparison
from explorer.training.settings import CompareSettings, SweepSettings, TrainSettings
from explorer.training.split import ready_to_learn, without
from explorer.training.start import Architecture, images_to_learn
from explorer.training.train import run_training

# Near a weight of 1, squeezing's best answer is logits of zero.
_USUAL_WEIGHTS = {"logit-squeezing": (0, 0.1, 0.25, 0.5), "trades": (0, 1, 6, 12)}


def run_sweep(
    images: ImageSource,
    test_images: ImageSource,
    settings: SweepSettings,
    *,
    weights: Sequence[float] | None = None,
    architecture: Architecture = "small-cnn",
    device: str | None = None,
    exclude: ImageSource | None = None,
) -> Run[DefenceComparison]:
    """All models start from the same seed. `eps` is also the budget of the comparison."""
    weights = _USUAL_WEIGHTS.get(settings.method, (0, 0.1, 0.5, 2)) if weights is None else weights
    images, given = images_to_learn(images, architecture, device)
    images = yield from ready_to_learn(images)
    settings = settings.but(channels=images.images.shape[1])
    shared = {name: getattr(settings, name) for name in TrainSettings.options()}
    recipes = {each.weights[2]: each for each in (TrainSettings.of(**shared | {"pairing_weight": w}) for w in weights)}
    if not recipes:
        raise InputError("weights must list one or more pairing weights.")
    test_images = load_images(test_images, model=given, limit=settings.test_count)
    images, models, swept = without(images, test_images), {}, sorted(recipes)
    for place, weight in enumerate(swept):
        run = run_training(images, recipes[weight], architecture=given or architecture, device=device, exclude=exclude)
        trained = yield from stage(run, 0.7 * place / len(swept), 0.7 / len(swept))
        models[f"{settings.method}, weight {weight:g}"] = trained.model
    brief = CompareSettings(eps=settings.eps, norm=settings.norm, steps=1, restarts=0, seed=settings.seed)
    result = yield from stage(run_comparison(models, test_images, brief), 0.7, 0.3)  # type: ignore[arg-type]
    training_settings = {"training": settings.as_dict(), "training_images": len(images)}
    return replace(result, settings=result.settings | training_settings, pairing_weights=swept)
