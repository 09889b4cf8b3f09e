"""`compare_defences`: the same images and attacks, weak and strong, for several models."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.attacks.attack import run_attack
from explorer.attacks.effort import effort_to_break
from explorer.attacks.evaluate import oracle_for, run_evaluation
from explorer.attacks.landscape import run_landscape
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings, EvaluateSettings, LandscapeSettings
from explorer.core.ball import Ball
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, finish, stage
from explorer.data.inputs import Inputs
from explorer.models.load import ModelSource, load_model
from explorer.training.common_task import open_for_all
from explorer.training.comparison import DefenceComparison
from explorer.training.settings import CompareSettings

Models = Sequence[ModelSource] | Mapping[str, ModelSource]
_PLOTTED_IMAGES = 100


def compare_defences(
    models: Models, images: Any, *, surrogate: ModelSource | None = None, **options: Any
) -> DefenceComparison:
    """Accuracy when clean, and under weak PGD, targeted PGD, a transferred attack and `evaluate`.

    Args:
        models: A list, or a dictionary that names them. They must share their image size and their classes,
            which they may name in different orders. One without names takes the labels of those that have them.
        surrogate: Where transferred attacks are made. By default the first model, and for that one the second.
        options: The fields of `CompareSettings`, such as `eps` and `norm`.
    """
    return finish(run_comparison(models, images, CompareSettings.of(**options), surrogate), "Comparing")


def run_comparison(
    sources: Models, images: Any, settings: CompareSettings, surrogate: ModelSource | None = None
) -> Run[DefenceComparison]:
    models = _named(sources)
    given = None if surrogate is None else load_model(surrogate)
    subjects, stand_in = open_for_all(models, images, given)
    first = subjects[0]
    settings = settings.for_images(first.runner.shape[0])
    rows: list[dict[str, Any]] = []

    def so_far(count: int) -> DefenceComparison:
        columns = {name: [row[name] for row in rows[:count]] for name in rows[0]}
        warnings = [f"{row['models']}: {each}" for row in rows[:count] for each in row["warnings"]]
        named = next((row for row, model in zip(rows[:count], models, strict=False) if model.given_classes), rows[0])
        return DefenceComparison(
            settings=asdict(settings),
            labelled=first.images.labels is not None and not first.images.labels_predicted,
            **{name: torch.stack(each) if isinstance(each[0], Tensor) else each for name, each in columns.items()}  # type: ignore[arg-type]
            | {"warnings": warnings, "landscape_label": named["landscape_label"]},
        )

    transferred: dict[int, AttackResult] = {}
    for place, inputs in enumerate(subjects):
        step = partial(stage, total=len(subjects), so_far=partial(so_far, place) if place else None)
        source = stand_in or next((each for each in subjects if each is not inputs), None)
        if source is not None and id(source) not in transferred:
            strong = AttackSettings(eps=settings.eps, norm=settings.norm, seed=settings.seed)
            transferred[id(source)] = yield from step(run_attack(source.model, source.images, strong), place, 0.05)
        rows.append((yield from step(_measure(inputs, settings, transferred.get(id(source))), place + 0.05, 0.95)))
    return so_far(len(rows))


def _named(sources: Models) -> list[Classifier]:
    if isinstance(sources, str) or not isinstance(sources, Sequence | Mapping) or len(sources) == 0:
        raise InputError("Give a list of one or more models, or a dictionary that names them.")
    if isinstance(sources, Mapping):
        return [load_model(source).but(name=str(name)) for name, source in sources.items()]
    models = [load_model(each) for each in sources]
    names = [each.name for each in models]
    return [
        model.but(name=model.name if names.count(model.name) == 1 else f"{model.name} {place}")
        for place, model in enumerate(models, 1)
    ]


def _measure(inputs: Inputs, settings: CompareSettings, transferred: AttackResult | None) -> Run[dict[str, Any]]:
    assert settings.eps is not None and settings.weak_steps is not None and settings.weak_step_size is not None
    model, images, norm, seed = inputs.model, inputs.images, settings.norm, settings.seed
    weak = partial(
        AttackSettings,
        eps=settings.eps,
        norm=norm,
        steps=settings.weak_steps,
        step_size=settings.weak_step_size,
        seed=seed,
    )
    work = partial(
        effort_to_break,
        oracle_for(inputs.runner),
        ball=Ball(norm, settings.eps),
        steps=max(settings.steps, settings.weak_steps),
        step_size=settings.weak_step_size,
        restarts=settings.restarts,
        seed=seed,
    )
    effort = yield from stage(inputs.gather(work, settings, inputs.runner.chunk_size), 0, 0.4)
    targeted = yield from stage(run_attack(model, images, weak(), "random"), 0.4, 0.1)
    worst = yield from stage(
        run_evaluation(model, images, settings.eps, EvaluateSettings(norm=norm, seed=seed)), 0.5, 0.45
    )
    plotted = yield from stage(run_attack(model, images[:_PLOTTED_IMAGES], weak()), 0.95, 0.03)
    landscape = yield from stage(run_landscape(model, plotted[0], LandscapeSettings(seed=seed)), 0.98, 0.02)
    survives_transfer = ~worst.already_wrong
    if transferred is not None:
        yield Progress(1, 1)
        survives_transfer &= inputs.runner.verdict(transferred.images).argmax(1).cpu() == worst.labels
    return {
        "models": model.name,
        "model_hashes": worst.model_hash,
        "surrogates": None if transferred is None else transferred.model_name,
        "warnings": worst.warnings,
        "first_step": effort["first_step"],
        "first_restart": effort["first_restart"],
        "survives_targeted": targeted.still_right,
        "survives_transfer": survives_transfer,
        "survives_evaluation": worst.still_right,
        "logit_pairs": _logit_pairs(plotted),
        "landscape_label": plotted.classes[plotted.labels[0]],
        "landscape_losses": landscape.losses[0],
        "landscape_margins": landscape.margins[0],
    }


def _logit_pairs(attack: AttackResult) -> Tensor:
    """The label's logit, and that of its strongest rival under attack."""
    labels = attack.labels[:, None]
    classes = torch.cat([labels, attack.logits.scatter(1, labels, -torch.inf).argmax(1, keepdim=True)], dim=1)
    return torch.stack([attack.clean_logits.gather(1, classes), attack.logits.gather(1, classes)], dim=2)
