"""`evaluate`: each image's worst case over a cascade of attacks, at one budget or many."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.attacks import masking, sanity_checks
from explorer.attacks.attack import Attacks, attack_chunk, named_attacks
from explorer.attacks.cascade import Cascade
from explorer.attacks.goal import Goal
from explorer.attacks.judge import judge
from explorer.attacks.result import EvaluationResult
from explorer.attacks.settings import AttackSettings, BudgetSettings, EvaluateSettings
from explorer.attacks.standings import STAGES
from explorer.attacks.state import Attack, AttackState
from explorer.attacks.wrappers import bypassing_preprocessing, eot_passes, oracle_for
from explorer.core.errors import InputError
from explorer.core.progress import Run, stage
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.linf import Linf
from explorer.threats.norms import ball, describe_budget, describe_norm, usual_budget
from explorer.threats.threat import Threat

_HUGE_BUDGET_IMAGES = 4
# The norms in which the cascade has been compared with other attacks.
_CHECKED_NORMS = ("linf", "l2")


def run_evaluation(
    model: ModelSource,
    images: ImageSource,
    settings: EvaluateSettings,
    *,
    eps: float | str | Sequence[float | str] | None = None,
    extra: Attacks = (),
) -> Run[EvaluationResult]:
    """An image counts only if it survives every attack. Read the result's `warnings`."""
    eps = usual_budget(settings.norm) if eps is None else eps
    listed = np.asarray(eps, dtype=object)
    if listed.ndim > 1:
        raise InputError(
            f"eps must be one budget, or a flat list of budgets for a curve, and not of shape {listed.shape}. There "
            "is no budget for each channel: give the model's mean= and std= to load_model, and eps in pixel units."
        )
    given = [BudgetSettings(eps=each, norm=settings.norm).radius for each in listed.ravel()]
    if not given or math.inf in given:
        raise InputError("eps must be a budget, or a list of one or more.")
    extras = named_attacks(extra, norm=settings.norm, seed=settings.seed)
    titles, inputs = [each.title for each in extras], open_inputs(model, images)
    runner, names = inputs.runner, [*STAGES, *titles]

    def build(found_by: Tensor, zero_gradient: Tensor, unmoved: Tensor, strayed: Tensor, **fields: Any) -> Any:
        fields["settings"] |= {"eps": given if listed.ndim else given[0]} | ({"extra": titles} if titles else {})
        stages = found_by.where(fields["success"], -1).tolist()
        budget = describe_budget(settings.norm, max(given))
        result = EvaluationResult(
            origin=f"Worst case ({', '.join([settings.preset, *titles])}), {budget}",
            found_by=[names[each] if each >= 0 else "" for each in stages],
            pixel_count=math.prod(runner.shape),
            **fields,
        )
        built_in = [STAGES[each] if 0 <= each < len(STAGES) else "" for each in stages]
        result.notes = masking.overcome(built_in)
        if settings.norm not in _CHECKED_NORMS:
            result.warnings.append(
                f"These attacks were checked only for L∞ and L2. In {describe_norm(settings.norm)} the true robust "
                "accuracy may be far lower: add an attack that is made for that norm, with extra=."
            )
        result.warnings += sanity_checks.of_result(result, runner)
        result.warnings += masking.remaining_signs(built_in, zero_gradient & result.still_right, unmoved)
        result.warnings += [
            f"{title} left the budget or the pixel range on {count} of the images. Those tries do not count."
            for title, count in zip(titles, strayed.sum(0).tolist(), strict=True)
            if count
        ]
        return result

    work = partial(_worst_cases, given, extras, settings)
    return (yield from inputs.walk(work, build, settings, max(1, runner.chunk_size // eot_passes(runner))))


def _worst_cases(
    budgets: list[float], extras: list[AttackSettings], settings: EvaluateSettings, inputs: Inputs, chunk: Chunk
) -> Run[Columns]:
    ladder = Ladder(inputs, chunk, sorted({each for each in budgets if each > 0}), extras, settings)
    yield from stage(ladder.bisect(), 0, 0)
    yield from stage(ladder.confirm(), 0.1, 0.9)
    unmoved = yield from stage(ladder.survive_a_huge_budget(), 1, 0)
    verdict = judge(inputs.runner, ball(settings.norm, max(budgets)), chunk, Goal(chunk.labels), ladder.worst)
    found = {"found_by": ladder.found_by, "zero_gradient": ladder.zero_gradient, "strayed": ladder.strayed}
    return verdict | found | {"unmoved": unmoved}


class Ladder:
    """Finds the lowest budget that breaks each image. Broken at one budget is broken at all above it."""

    def __init__(
        self,
        inputs: Inputs,
        chunk: Chunk,
        budgets: list[float],
        extras: list[AttackSettings],
        settings: EvaluateSettings,
    ) -> None:
        self.inputs, self.chunk, self.budgets, self.extras, self.settings = inputs, chunk, budgets, extras, settings
        self.oracle, self.bypassing = oracle_for(inputs.runner), oracle_for(bypassing_preprocessing(inputs.runner))
        self.worst = chunk.images.clone()
        self.unbroken = (chunk.logits.argmax(1) == chunk.labels) * len(budgets)
        """How many budgets, from the lowest up, have not broken each image."""
        self.found_by = torch.full_like(chunk.labels, -1)
        self.zero_gradient = torch.zeros_like(chunk.labels, dtype=torch.bool)
        self.strayed = self.zero_gradient.new_zeros(len(chunk.labels), len(extras))
        """(images, extra attacks): it returned a point that the threat does not allow."""

    def bisect(self) -> Attack:
        """A first guess from the cascade's cheap opening."""
        survived = torch.zeros_like(self.unbroken)
        while len(self.budgets) > 1 and len(rows := (survived < self.unbroken).nonzero()[:, 0]):
            rungs = (survived[rows] + self.unbroken[rows]) // 2
            cascade = self._cascade(rows, rungs)
            yield from cascade.opening()
            broken = self._record(rows, rungs, cascade)
            survived[rows[~broken]] = rungs[~broken] + 1

    def confirm(self) -> Attack:
        """The whole cascade at the highest budget still standing, stepping down for as long as it wins."""
        rows, done = self.unbroken.nonzero()[:, 0], 0.0
        while len(rows):
            rungs = self.unbroken[rows] - 1
            cascade = self._cascade(rows, rungs)
            for attack in cascade.run(self.bypassing, thorough=self.settings.preset == "thorough"):
                # How many stages remain is not known, so each counts for a part of the rest.
                yield from stage(attack, done, 0)
                done += 0.3 * (1 - done)
            on_top = ~self._record(rows, rungs, cascade) & (rungs == len(self.budgets) - 1)
            self.worst[rows[on_top]] = cascade.state.best[on_top]
            yield from stage(self._extra_attacks(rows, rungs), done, 0)
            rows = rows[(self.unbroken[rows] == rungs) & (rungs > 0)]

    def survive_a_huge_budget(self) -> Run[Tensor]:
        """Tried on a few of the survivors."""
        unmoved = torch.zeros_like(self.zero_gradient)
        if len(rows := self.unbroken.nonzero()[:_HUGE_BUDGET_IMAGES, 0]):
            unmoved[rows] = yield from masking.survive_a_huge_budget(self._state(rows, Linf(1.0)))
        return unmoved

    def _extra_attacks(self, rows: Tensor, rungs: Tensor) -> Attack:
        """On the images that still stand at their rungs."""
        for place, extra in enumerate(self.extras):
            for rung in rungs.unique().tolist():
                if len(left := rows[(rungs == rung) & (self.unbroken[rows] > rung)]):
                    found = yield from attack_chunk(extra.but(eps=self.budgets[rung]), self.inputs, self.chunk[left])
                    broken = left[found["success"]]
                    self.worst[broken], self.unbroken[broken] = found["images"][found["success"]], rung
                    self.found_by[broken] = len(STAGES) + place
                    self.strayed[left, place] |= ~found["within_budget"]

    def _state(self, rows: Tensor, threat: Threat) -> AttackState:
        chunk, seed = self.chunk[rows], self.settings.seed
        state = AttackState(self.oracle, chunk.images, chunk.logits, Goal(chunk.labels), threat, seed, stop_early=True)
        if self.inputs.runner.is_random:
            # A win has to stand clear of the model's noise, or fresh draws would undo it.
            margins = torch.stack([state.goal.margin(self.oracle.logits(state.clean)) for _ in range(4)])
            state.slack += 4 * margins.std(0)
        return state

    def _cascade(self, rows: Tensor, rungs: Tensor) -> Cascade:
        threat = ball(self.settings.norm, self.chunk.images.new_tensor(self.budgets)[rungs])
        return Cascade(self._state(rows, threat), is_random=self.inputs.runner.is_random)

    def _record(self, rows: Tensor, rungs: Tensor, cascade: Cascade) -> Tensor:
        state = cascade.state
        # A win too narrow for the attack to have stopped at still counts, if it holds on a second look.
        broken = state.fooled.clone()
        if (narrow := ~broken & (cascade.margins < 0)).any():
            broken[narrow] = state.goal[narrow].is_met(self.inputs.runner.verdict(state.best[narrow]))
        self.worst[rows[broken]], self.unbroken[rows[broken]] = state.best[broken], rungs[broken]
        self.found_by[rows[broken]] = cascade.found_by[broken]
        self.zero_gradient[rows] |= cascade.zero_gradient & cascade.no_boundary
        return broken
