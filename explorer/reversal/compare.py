"""`compare_reversal`: the reverse attack beside its controls, and under attacks that know about it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from explorer.attacks.attack import run_attack
from explorer.attacks.evaluate import run_evaluation
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings, EvaluateSettings
from explorer.core.draws import image_streams
from explorer.core.progress import Progress, Run, stage
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.reversal.adaptive import defence_aware, through_reversal
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.result import ReversalResult
from explorer.reversal.reverse import describe, run_reversal
from explorer.reversal.reverser import head_of, reverser_for
from explorer.reversal.settings import ReversalComparisonSettings
from explorer.run.inputs import Chunk, ChunkWork, Columns, Inputs, open_inputs
from explorer.threats.norms import NORMS

# In multiples of the attack's budget. The reversal's own stays as it is, since a defender does not know them.
_OTHER_BUDGETS = (0.25, 0.5, 1.5, 2)


def run_reversal_comparison(
    model: ModelSource, images: ImageSource, settings: ReversalComparisonSettings
) -> Run[ReversalComparison]:
    """Accuracy with the reversal, without it, and with noise in its place."""
    inputs = yield from open_inputs(model, images).readable()
    model, images = inputs.model, inputs.images
    head_of(model, inputs.runner.weights_hash)
    first = replace(inputs, images=images[: settings.adaptive_count])
    reverse = partial(run_reversal, model, settings=settings.reversal)
    pgd = partial(AttackSettings, norm=settings.norm, seed=settings.seed)

    worst = EvaluateSettings(norm=settings.norm, seed=settings.seed)
    attacks: list[AttackResult] = []
    runs: list[Run[Any]] = [
        run_attack(model, images, pgd(eps=0)),
        run_attack(model, images, pgd(eps=settings.eps)),
        run_attack(model, images, pgd(eps=settings.eps, loss="margin")),
        run_evaluation(model, images, worst, eps=settings.eps),
    ]
    for run in runs:
        attacks.append((yield from stage(run, 0.05 * len(attacks), 0.05)))
    reversals: list[ReversalResult] = []
    right = []
    for attack in attacks:
        reversals.append((yield from stage(reverse(attack), 0.2 + 0.05 * len(reversals), 0.04)))
        control = _each(inputs, _noise_instead, settings, 1, given=attack.images, restored=reversals[-1].images)
        noisy = yield from stage(control, 0.19 + 0.05 * len(reversals), 0.01)
        right.append(
            torch.stack([attack.predictions, reversals[-1].predictions, noisy["predictions"]]) == attack.labels
        )
    stages = {"attacked": attacks[1].images, "restored": reversals[1].images}
    losses = yield from stage(_each(inputs, _losses, settings, 3 * 8, **stages), 0.4, 0.03)

    count = len(first.images)
    by_budget = {0.0: right[0][:2, :count], settings.eps: right[1][:2, :count]}
    for place, eps in enumerate(multiple * settings.eps for multiple in _OTHER_BUDGETS):
        if eps <= NORMS[settings.norm].widest:
            attack = yield from stage(run_attack(model, first.images, pgd(eps=eps)), 0.43 + 0.03 * place, 0.01)
            reversal = yield from stage(reverse(attack), 0.44 + 0.03 * place, 0.02)
            by_budget[eps] = torch.stack([attack.predictions, reversal.predictions]) == attack.labels

    adaptive: list[Tensor] = []
    for adaptive_attack, passes, start, width in (
        (defence_aware, 3, 0.55, 0.03),
        (through_reversal, settings.eot * settings.steps, 0.58, 0.4),
    ):
        run = _each(first, partial(_adapt, adaptive_attack), settings, passes, starts=attacks[1].images[:count])
        found = yield from stage(run, start, width)
        # The verdict comes from a reversal with draws that the attack has not seen.
        reversal = yield from stage(reverse(found["images"]), start + width, 0)
        adaptive.append(reversal.predictions == found["labels"])

    cosines, norms_left = reversals[1].cancellation()
    return ReversalComparison(
        settings=settings.as_dict(),
        **inputs.model_fields(),
        **inputs.images.result_fields(),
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


def _each(
    inputs: Inputs, work: ChunkWork, settings: ReversalComparisonSettings, passes: int, **given: Tensor
) -> Run[dict[str, Any]]:
    return inputs.gather(partial(work, settings), settings, max(1, inputs.runner.chunk_size // passes), **given)


def _adapt(
    attack: Callable[..., Run[Tensor]],
    settings: ReversalComparisonSettings,
    inputs: Inputs,
    chunk: Chunk,
    starts: Tensor,
) -> Run[Columns]:
    reverser = inputs.once(reverser_for, inputs.model, inputs.runner, settings.reversal)
    return {"images": (yield from attack(reverser, chunk.images, chunk.labels, starts, settings))}


def _noise_instead(
    settings: ReversalComparisonSettings, inputs: Inputs, chunk: Chunk, given: Tensor, restored: Tensor
) -> Run[Columns]:
    """The reversal's own change with random signs, which has its size in every norm and none of its aim."""
    streams = image_streams(given, settings.seed, "noise control")
    signs = torch.stack([torch.randn(given.shape[1:], generator=each).sign() for each in streams]).to(given)
    yield Progress(0.5)
    return {"predictions": inputs.runner.logits((given + signs * (restored - given)).clamp(0, 1)).argmax(1)}


def _losses(
    settings: ReversalComparisonSettings, inputs: Inputs, chunk: Chunk, attacked: Tensor, restored: Tensor
) -> Run[Columns]:
    yield Progress(0.5)
    reverser = inputs.once(reverser_for, inputs.model, inputs.runner, settings.reversal)
    return {"losses": torch.stack([reverser.reported_loss(each) for each in (chunk.images, attacked, restored)], dim=1)}
