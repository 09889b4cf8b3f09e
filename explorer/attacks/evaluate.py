"""`evaluate`: each image's worst case over a cascade of attacks, at one budget or many."""

import math
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.attacks import masking
from explorer.attacks.attempt import Attempt, Work
from explorer.attacks.cascade import Cascade
from explorer.attacks.doubts import doubts
from explorer.attacks.goal import Goal, judge
from explorer.attacks.result import EvaluationResult
from explorer.attacks.settings import BudgetSettings, EvaluateSettings
from explorer.attacks.standings import STAGES
from explorer.attacks.wrappers import Oracle, averaged, bypassing_preprocessing
from explorer.core.ball import Ball
from explorer.core.cluster import connected
from explorer.core.errors import InputError
from explorer.core.journal import journalling
from explorer.core.options import USUAL_BUDGETS, describe_budget
from explorer.core.progress import Run, finish, within
from explorer.core.runner import Runner
from explorer.core.storage import PathLike
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.models.load import ModelSource

_EOT_PASSES = 8
_HUGE_BUDGET_IMAGES = 4


def evaluate(
    model: ModelSource,
    images: Any,
    *,
    eps: float | str | Sequence[float | str] | None = None,
    norm: str = EvaluateSettings.norm,
    client: Any = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> EvaluationResult:
    """Robust accuracy: an image counts only if it survives every attack. Read the result's `warnings`.

    Args:
        eps: The budget in pixel units, such as 8/255, or a list of budgets for the whole curve.
        norm: "linf" or "l2".
        client: A Dask client or a scheduler's address, whose workers then share the images.
        checkpoint: A folder that keeps each finished batch of images. The same call goes on from it.
        options: The other fields of `EvaluateSettings`: `preset` ("default" or "thorough") and `seed`.
    """
    settings = EvaluateSettings.of(norm=norm, **options)
    with journalling(checkpoint, np.ravel(np.asarray(eps, dtype=object)).tolist()):
        return finish(run_evaluation(model, images, eps, settings, client), "Evaluating")


def run_evaluation(
    model: ModelSource, images: Any, eps: Any, settings: EvaluateSettings, client: Any = None
) -> Run[EvaluationResult]:
    eps = USUAL_BUDGETS[settings.norm] if eps is None else eps
    listed = np.asarray(eps, dtype=object)
    if listed.ndim > 1:
        raise InputError(
            f"eps must be one budget, or a flat list of budgets for a curve, and not of shape {listed.shape}. There "
            "is no budget for each channel: give the model's mean= and std= to load_model, and eps in pixel units."
        )
    given = [BudgetSettings(eps=each, norm=settings.norm).radius for each in listed.ravel()]
    if not given or math.inf in given:
        raise InputError("eps must be a budget, or a list of one or more.")
    inputs = open_inputs(model, images)
    runner = inputs.runner

    def build(found_by: Tensor, blind: Tensor, unmoved: Tensor, **fields: Any) -> EvaluationResult:
        fields["settings"]["eps"] = given if np.ndim(eps) else given[0]
        stages = zip(found_by.tolist(), fields["success"].tolist(), strict=True)
        result = EvaluationResult(
            origin=f"Worst case ({settings.preset}), {describe_budget(settings.norm, max(given))}",
            found_by=[STAGES[stage] if success and stage >= 0 else "" for stage, success in stages],
            pixel_count=math.prod(runner.shape),
            **fields,
        )
        result.notes = masking.overcome(result.found_by)
        result.warnings += doubts(result, runner) + masking.in_doubt(
            result.found_by, blind & result.still_right, unmoved
        )
        return result

    chunk_size = max(1, runner.chunk_size // _passes(runner))
    with connected(client, inputs.model) as cluster:
        work = partial(_worst_cases, given, settings)
        placed = partial(work, runner) if cluster is None else inputs.spread(cluster, work, settings, chunk_size)
        return (yield from inputs.walk(placed, build, settings, chunk_size))


def _worst_cases(budgets: list[float], settings: EvaluateSettings, runner: Runner, chunk: Chunk) -> ChunkWork:
    ladder = Ladder(runner, chunk, sorted({each for each in budgets if each > 0}), settings)
    yield from within(ladder.bisect(), 0, 0.1)
    yield from within(ladder.confirm(), 0.1, 0.9)
    unmoved: Tensor = yield from within(ladder.survive_a_huge_budget(), 1, 0)
    verdict = judge(runner, Ball(settings.norm, max(budgets)), chunk, Goal(chunk.labels), ladder.worst)
    return {**verdict, "found_by": ladder.found_by, "blind": ladder.blind, "unmoved": unmoved}


def oracle_for(runner: Runner) -> Oracle:
    """With gradients averaged, if the model is random."""
    return averaged(runner, _passes(runner))


def _passes(runner: Runner) -> int:
    return _EOT_PASSES if runner.is_random else 1


class Ladder:
    """Finds the lowest budget that breaks each image. Broken at one budget is broken at all above it."""

    def __init__(self, runner: Runner, chunk: Chunk, budgets: list[float], settings: EvaluateSettings) -> None:
        self.runner, self.chunk, self.settings = runner, chunk, settings
        self.budgets = chunk.images.new_tensor(budgets)
        self.oracle, self.bypassing = oracle_for(runner), oracle_for(bypassing_preprocessing(runner))
        self.worst = chunk.images.clone()
        self.unbroken = (chunk.logits.argmax(1) == chunk.labels) * len(budgets)
        """How many budgets, from the lowest up, have not broken each image."""
        self.found_by = torch.full_like(chunk.labels, -1)
        self.blind = torch.zeros_like(chunk.labels, dtype=torch.bool)

    def bisect(self) -> Work:
        """A first guess from the cascade's cheap opening."""
        survived = torch.zeros_like(self.unbroken)
        while len(self.budgets) > 1 and len(rows := (survived < self.unbroken).nonzero()[:, 0]):
            rungs = (survived[rows] + self.unbroken[rows]) // 2
            cascade = self._cascade(rows, rungs)
            yield from within(cascade.opening(), 0, 0)
            broken = self._record(rows, rungs, cascade)
            survived[rows[~broken]] = rungs[~broken] + 1

    def confirm(self) -> Work:
        """The whole cascade at the highest budget still standing, stepping down for as long as it wins."""
        rows, done = self.unbroken.nonzero()[:, 0], 0.0
        while len(rows):
            rungs = self.unbroken[rows] - 1
            cascade = self._cascade(rows, rungs)
            for stage in cascade.run(self.bypassing, thorough=self.settings.preset == "thorough"):
                # How many stages remain is not known, so each counts for a share of the rest.
                yield from within(stage, done, 0)
                done += 0.3 * (1 - done)
            broken = self._record(rows, rungs, cascade)
            on_top = ~broken & (rungs == len(self.budgets) - 1)
            self.worst[rows[on_top]] = cascade.attempt.best[on_top]
            rows = rows[broken & (rungs > 0)]

    def survive_a_huge_budget(self) -> Generator[float, None, Tensor]:
        """Tried on a few of the survivors."""
        unmoved = torch.zeros_like(self.blind)
        if len(self.budgets) and len(rows := self.unbroken.nonzero()[:_HUGE_BUDGET_IMAGES, 0]):
            unmoved[rows] = yield from masking.survive_a_huge_budget(self._attempt(rows, Ball("linf", 1.0)))
        return unmoved

    def _attempt(self, rows: Tensor, ball: Ball) -> Attempt:
        chunk, seed = self.chunk, self.settings.seed
        attempt = Attempt(
            self.oracle, chunk.images[rows], chunk.logits[rows], Goal(chunk.labels[rows]), ball, seed, True
        )
        if self.runner.is_random:
            # A win has to stand clear of the model's noise, or fresh draws would undo it.
            margins = torch.stack([attempt.goal.shortfall(self.oracle.logits(attempt.clean)) for _ in range(4)])
            attempt.slack += 4 * margins.std(0)
        return attempt

    def _cascade(self, rows: Tensor, rungs: Tensor) -> Cascade:
        return Cascade(
            self._attempt(rows, Ball(self.settings.norm, self.budgets[rungs])), is_random=self.runner.is_random
        )

    def _record(self, rows: Tensor, rungs: Tensor, cascade: Cascade) -> Tensor:
        attempt = cascade.attempt
        # A win too narrow for the attack to have stopped at still counts, if it holds on a second look.
        broken = attempt.fooled.clone()
        if (narrow := ~broken & (cascade.margins < 0)).any():
            broken[narrow] = attempt.goal[narrow].is_met(self.runner.verdict(attempt.best[narrow]))
        self.worst[rows[broken]], self.unbroken[rows[broken]] = attempt.best[broken], rungs[broken]
        self.found_by[rows[broken]] = cascade.found_by[broken]
        self.blind[rows] |= cascade.blind & cascade.lost
        return broken
