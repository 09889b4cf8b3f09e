"""`compare_defences`: the same images and attacks, weak and strong, for several models."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.attacks.attack import Attacks, named_attacks, run_attack, told_apart
from explorer.attacks.evaluate import run_evaluation
from explorer.attacks.landscape import run_landscape
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings, EvaluateSettings, LandscapeSettings
from explorer.attacks.steps_to_break import steps_to_break
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, stage
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource, load_model
from explorer.run.inputs import Inputs
from explorer.training.common_task import open_for_all
from explorer.training.comparison import RESERVED_COLUMNS, DefenceComparison
from explorer.training.settings import CompareSettings

Models = Sequence[ModelSource] | Mapping[str, ModelSource]
_PLOTTED_IMAGES = 100


def run_comparison(
    models: Models,
    images: ImageSource,
    settings: CompareSettings,
    *,
    attacks: Attacks = (),
    surrogate: ModelSource | None = None,
) -> Run[DefenceComparison]:
    """The models must share their image size and their classes, which they may name in different orders."""
    classifiers = _named(models)
    chosen = named_attacks(attacks, eps=settings.eps, norm=settings.norm, seed=settings.seed)
    if taken := [each.title for each in chosen if each.title in RESERVED_COLUMNS]:
        raise InputError(f"The table has a column {taken[0]!r} of its own. Give that attack another name.")
    subjects, stand_in = yield from open_for_all(
        classifiers, images, None if surrogate is None else load_model(surrogate)
    )
    first = subjects[0]
    settings = settings.but(channels=first.runner.shape[0])
    rows: list[dict[str, Any]] = []

    def so_far(count: int) -> DefenceComparison:
        columns = {name: [row[name] for row in rows[:count]] for name in rows[0]}
        warnings = [f"{row['models']}: {each}" for row in rows[:count] for each in row["warnings"]]
        named = next((rows[place] for place in range(count) if classifiers[place].given_classes), rows[0])
        return DefenceComparison(
            settings=settings.as_dict(),
            **first.images.result_fields(),
            labelled=first.images.labels is not None and not first.images.labels_predicted,
            **{name: torch.stack(each) if isinstance(each[0], Tensor) else each for name, each in columns.items()}  # type: ignore[arg-type]
            | {"warnings": warnings, "landscape_label": named["landscape_label"]}
            | {"fast_path": "; ".join(dict.fromkeys(columns["fast_path"]))},
            attack_names=[each.title for each in chosen],
        )

    transferred: dict[int, AttackResult] = {}
    for place, inputs in enumerate(subjects):
        start, width, earlier = place / len(subjects), 1 / len(subjects), partial(so_far, place) if place else None
        source = stand_in or next((each for each in subjects if each is not inputs and not chosen), None)
        if source is not None and id(source) not in transferred:
            strong = AttackSettings(eps=settings.eps, norm=settings.norm, seed=settings.seed)
            run = run_attack(source.model, source.images, strong)
            transferred[id(source)] = yield from stage(run, start, 0, earlier)
        measuring = _measure(inputs, settings, chosen, transferred.get(id(source)))
        rows.append((yield from stage(measuring, start, width, earlier)))
    return so_far(len(rows))


def _named(sources: Models) -> list[Classifier]:
    if isinstance(sources, str) or not isinstance(sources, Sequence | Mapping) or len(sources) == 0:
        raise InputError("Give a list of one or more models, or a dictionary that names them.")
    if isinstance(sources, Mapping):
        return [load_model(source).but(name=str(name)) for name, source in sources.items()]
    models = [load_model(each) for each in sources]
    return [each.but(name=name) for each, name in zip(models, told_apart([each.name for each in models]), strict=True)]


def _measure(
    inputs: Inputs, settings: CompareSettings, chosen: list[AttackSettings], transferred: AttackResult | None
) -> Run[dict[str, Any]]:
    model, images, norm, seed = inputs.model, inputs.images, settings.norm, settings.seed
    shared: dict[str, Any] = {"eps": settings.eps, "norm": norm, "step_size": settings.weak_step_size, "seed": seed}
    weak = AttackSettings(steps=settings.weak_steps, **shared)
    work = partial(steps_to_break, steps=max(settings.steps, settings.weak_steps), restarts=settings.restarts, **shared)
    counted = yield from stage(inputs.gather(work, settings, inputs.runner.chunk_size), 0, 0.4)
    targeted = yield from stage(run_attack(model, images, weak, target="random"), 0.4, 0.1)
    evaluation = run_evaluation(model, images, EvaluateSettings(norm=norm, seed=seed), eps=settings.eps)
    worst = yield from stage(evaluation, 0.5, 0.45)
    survives_chosen, warnings = torch.zeros(len(chosen), len(images), dtype=torch.bool), list(worst.warnings)
    for place, each in enumerate(chosen):
        result = yield from stage(run_attack(model, images, each), 0.95, 0)
        survives_chosen[place] = result.still_right
        warnings += [f"{each.title}: {warning}" for warning in result.warnings if warning not in worst.warnings]
    plotted = yield from stage(run_attack(model, images[:_PLOTTED_IMAGES], weak), 0.95, 0.03)
    landscape = yield from stage(run_landscape(model, plotted[0], LandscapeSettings(seed=seed)), 0.98, 0.02)
    survives_transfer = ~worst.already_wrong
    if transferred is not None:
        yield Progress(1, 1)
        survives_transfer &= inputs.runner.verdict(transferred.images).argmax(1).cpu() == worst.labels
    return {
        "models": model.name,
        "model_hashes": worst.model_hash,
        "surrogates": None if transferred is None else transferred.model_name,
        "warnings": warnings,
        "fast_path": worst.fast_path,
        "survives_attacks": survives_chosen,
        **{name: counted[name] for name in ("first_step", "first_restart")},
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
