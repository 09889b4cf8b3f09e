"""`compare_reversal`: the reverse attack beside its controls, and under attacks that know about it."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.attacks.attack import run_attack
from explorer.attacks.evaluate import run_evaluation
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings, EvaluateSettings
from explorer.core.draws import image_streams
from explorer.core.progress import Run, finish, stage
from explorer.data.inputs import Chunk, ChunkWork, Inputs, open_inputs
from explorer.models.load import ModelSource
from explorer.reversal.adaptive import defence_aware, through_reversal
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.reversal.reverse import describe, run_reversal
from explorer.reversal.reverser import Reverser
from explorer.reversal.settings import HonestySettings

# In multiples of the attack's budget. The reversal's own stays as it is, since a defender does not know them.
_OTHER_BUDGETS = (0.25, 0.5, 1.5, 2)


def compare_reversal(
    model: ModelSource, images: Any, *, eps: float | str | None = None, **options: Any
) -> ReversalComparison:
    """Accuracy with the reversal, without it, and with noise in its place, under plain and adaptive attacks.

    Args:
        eps: The attacks' budget.
        options: The other fields of `HonestySettings`, such as `preset`, `norm`, `adaptive_count` and `eot`.
    """
    return finish(run_reversal_comparison(model, images, HonestySettings.of(eps=eps, **options)), "Comparing")


def run_reversal_comparison(model: ModelSource, images: Any, settings: HonestySettings) -> Run[ReversalComparison]:
    assert settings.eps is not None
    inputs = open_inputs(model, images)
    model, runner, images = inputs.model, inputs.runner, inputs.images
    reverser = Reverser(model, runner, settings.reversal)
    first = replace(inputs, images=images[: settings.adaptive_count])
    reverse = partial(run_reversal, model, settings=settings.reversal)
    pgd = partial(AttackSettings, norm=settings.norm, seed=settings.seed)

    worst = EvaluateSettings(norm=settings.norm, seed=settings.seed)
    attacks: list[AttackResult] = []
    runs: list[Run[Any]] = [
        run_attack(model, images, pgd(eps=0)),
        run_attack(model, images, pgd(eps=settings.eps)),
        run_attack(model, images, pgd(eps=settings.eps, loss="margin")),
        run_evaluation(model, images, settings.eps, worst),
    ]
    for run in runs:
        attacks.append((yield from stage(run, 0.05 * len(attacks), 0.05)))
    reversals: list[ReversalResult] = []
    right = []
    for attack in attacks:
        reversals.append((yield from stage(reverse(attack), 0.2 + 0.05 * len(reversals), 0.04)))
        noisy = yield from stage(
            _each(inputs, partial(_noise_instead, reverser, reversals[-1])), 0.19 + 0.05 * len(reversals), 0.01
        )
        right.append(
            torch.stack([attack.predictions, reversals[-1].predictions, noisy["predictions"]]) == attack.labels
        )
    stages = attacks[0].images, attacks[1].images, reversals[1].images
    losses = yield from stage(_each(inputs, partial(_losses, reverser, stages), passes=3 * 8), 0.4, 0.03)

    count = len(first.images)
    by_budget = {0.0: right[0][:2, :count], settings.eps: right[1][:2, :count]}
    for place, eps in enumerate(share * settings.eps for share in _OTHER_BUDGETS):
        if eps <= 1 or settings.norm != "linf":
            attack = yield from stage(run_attack(model, first.images, pgd(eps=eps)), 0.43 + 0.03 * place, 0.01)
            reversal = yield from stage(reverse(attack), 0.44 + 0.03 * place, 0.02)
            by_budget[eps] = torch.stack([attack.predictions, reversal.predictions]) == attack.labels

    assert settings.steps is not None
    aware = yield from stage(
        _each(first, partial(defence_aware, reverser, settings, attacks[1].images), passes=3), 0.55, 0.03
    )
    work = partial(through_reversal, reverser, settings, attacks[1].images)
    through = yield from stage(_each(first, work, passes=settings.eot * settings.steps), 0.58, 0.4)
    adaptive: list[Tensor] = []
    for found in (aware, through):
        # The verdict comes from a reversal with draws that the attack has not seen.
        reversal = yield from stage(reverse(found["images"]), 0.98 + 0.01 * len(adaptive), 0.01)
        adaptive.append(reversal.predictions == found["labels"])

    cosines, norms_left = reversals[1].cancellation()
    return ReversalComparison(
        settings=asdict(settings),
        model_name=model.name,
        model_hash=runner.weights_hash,
        warnings=attacks[-1].warnings,
        origin=describe(settings.reversal),
        labelled=attacks[0].labelled,
        right=torch.stack(right),
        right_adaptive=torch.stack(adaptive),
        budgets=sorted(by_budget),
        right_by_budget=torch.stack([by_budget[each] for each in sorted(by_budget)]),
        losses=losses["losses"].T,
        cosines=cosines,
        norms_left=norms_left,
    )


def _each(inputs: Inputs, work: Callable[[Chunk], ChunkWork], passes: int = 1) -> Run[dict[str, Any]]:
    return inputs.gather(work, HonestySettings(), max(1, inputs.runner.chunk_size // passes))


def _noise_instead(reverser: Reverser, reversal: ReversalResult, chunk: Chunk) -> ChunkWork:
    """The reversal's own change with random signs, which has its size in every norm and none of its aim."""
    given = reversal.given[chunk.rows]
    streams = image_streams(given, reverser.settings.seed, "noise control")
    signs = torch.stack([torch.randn(given.shape[1:], generator=each).sign() for each in streams])
    yield 0.5
    noisy = (given + signs * (reversal.images[chunk.rows] - given)).clamp(0, 1)
    return {"predictions": reverser.runner.logits(noisy).argmax(1)}


def _losses(reverser: Reverser, stages: tuple[Tensor, ...], chunk: Chunk) -> ChunkWork:
    yield 0.5
    return {"losses": torch.stack([reverser.loss(each[chunk.rows].to(chunk.images.device)) for each in stages], dim=1)}
