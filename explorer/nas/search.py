"""`search`: a bandit, fed by a weight-sharing network, a table or a function."""

import os
import time
from collections.abc import Generator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.core.device import choose_device
from explorer.core.errors import InputError
from explorer.core.options import TABLE_SUFFIXES
from explorer.core.progress import Progress, Run, finish, reported, stage
from explorer.core.resume import checkpointed, is_same_run
from explorer.core.storage import PathLike
from explorer.data.load import load_for_fitting
from explorer.nas.bandit import Bandit
from explorer.nas.problems import FunctionProblem, Problem, Rewards, TableProblem
from explorer.nas.result import SearchResult
from explorer.nas.settings import BanditSettings, SearchSettings
from explorer.nas.trials import Trials

_BASELINES = ("ucb", "random")
_SECONDS_BETWEEN_SAVES = 5.0


def search(
    images_or_table: Any = "mnist-sample",
    *,
    reward: str | None = None,
    edges: Sequence[str] | None = None,
    operations: Sequence[str] | None = None,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> SearchResult:
    """Choose an operation for each edge, for a high reward.

    Args:
        images_or_table: Labelled images, for which the reward is accuracy under attack; a CSV table of
            architectures; or a function from a dictionary of operations by edge to a reward.
        reward: The table's column of rewards: "pgd_8" by default.
        edges, operations: For a function, their names.
        checkpoint: A file that is written every few seconds. The same call goes on from it.
        options: The fields of `SearchSettings`, such as `seed`, `preset`, `rule` and `baselines`.
    """
    settings, source = SearchSettings.of(**options), images_or_table
    is_table = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in TABLE_SUFFIXES
    if (reward is not None and not is_table) or ((edges, operations) != (None, None) and not callable(source)):
        raise InputError("reward= is for a table, and edges= and operations= are for a function.")
    if is_table:
        source = TableProblem(Rewards(Path(source).expanduser(), reward or "pgd_8"), settings)
    elif callable(source):
        source = FunctionProblem(source, edges, operations, settings)
    return finish(checkpointed(partial(run_search, source, settings, device), SearchResult, checkpoint), "Searching")


def run_search(
    source: Any, settings: SearchSettings, device: str | None = None, earlier: SearchResult | None = None
) -> Run[SearchResult]:
    problem = (
        source if isinstance(source, Problem) else Trials(load_for_fitting(source), settings, choose_device(device))
    )
    shown = asdict(settings) | problem.details
    if earlier and not is_same_run(earlier, shown, problem.source, same_inputs=earlier.identity == problem.identity):
        earlier = None
    wanted = isinstance(problem, TableProblem) if settings.baselines is None else settings.baselines
    others = [each for each in _BASELINES if wanted and each != settings.rule]
    result = yield from _Course(problem, settings, shown, 1 + len(others)).run(earlier)
    for place, rule in enumerate(others, 1):
        if rule not in result.baselines:
            yield Progress(place, 1 + len(others), partial(replace, result), is_milestone=True)
            course = _Course(problem, BanditSettings(rule=rule, rounds=settings.rounds, seed=settings.seed), shown, 1)
            other = yield from stage(course.run(None), place, 1, 1 + len(others), partial(replace, result))
            found = {
                "rewards": course.bandit.rewards,
                "architecture": other.architecture,
                "true_reward": other.true_reward,
            }
            result = replace(result, baselines=result.baselines | {rule: found})
    return replace(result, finished=True)


class _Course:
    """One rule's search. Its progress is the first of `parts` equal parts."""

    def __init__(self, problem: Problem, settings: BanditSettings, shown: dict[str, Any], parts: int) -> None:
        self.problem, self.shown, self.parts = problem, shown, parts
        self.bandit = Bandit(len(problem.edges), len(problem.operations), settings)
        self.history: list[dict[str, Any]] = []
        self.tables: list[Any] = []
        self.started = time.perf_counter()

    def run(self, earlier: SearchResult | None) -> Run[SearchResult]:
        bandit, total, warm_up = self.bandit, self.bandit.total_evaluations, self.problem.warm_up_share
        if earlier is not None and len(earlier.history) == total:
            return earlier
        if earlier is not None:
            self.started -= earlier.seconds
            # The bandit's state is a function of its seed and its rewards.
            for entry in earlier.history:
                self._record(bandit.sample(), entry["reward"])
        yield from self._reporting(self.problem.start({} if earlier is None else earlier.state), 0, warm_up)
        saved_at = time.monotonic()
        while (done := len(self.history)) < total:
            choice, start = bandit.sample(), warm_up + (1 - warm_up) * done / total
            self._record(
                choice, (yield from self._reporting(self.problem.reward(choice, done), start, (1 - warm_up) / total))
            )
            if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES and done + 1 < total:
                so_far = partial(self._result, done + 1, bandit.leaders(), self.problem.state())
                yield Progress(start + (1 - warm_up) / total, self.parts, so_far, is_milestone=True)
                saved_at = time.monotonic()
        return self._result(total, bandit.leaders(), {})

    def _reporting(
        self, work: Generator[float, None, Any], start: float, width: float
    ) -> Generator[Progress[Any], None, Any]:
        so_far = partial(self._result, len(self.history), self.bandit.leaders(), {}) if self.history else None
        return stage(reported(work), start, width, self.parts, so_far)

    def _record(self, choice: list[int], reward: float) -> None:
        bandit, named = self.bandit, self.problem.named
        bandit.update(choice, reward)
        bounds = bandit.bounds()
        self.history.append({"architecture": named(choice), "reward": reward, "pruned": named(bandit.prune_if_due())})
        self.tables.append((*bounds, bandit.probabilities()))

    def _result(self, count: int, leaders: list[int], state: dict[str, Tensor]) -> SearchResult:
        problem = self.problem
        lower, upper, probabilities = torch.from_numpy(np.array(self.tables[:count], dtype=np.float32)).unbind(1)
        return SearchResult(
            settings=self.shown,
            warnings=list(problem.warnings),
            architecture=problem.named(leaders),
            operations=problem.operations,
            history=self.history[:count],
            lower=lower,
            upper=upper,
            probabilities=probabilities,
            total_evaluations=self.bandit.total_evaluations,
            reward_name=problem.reward_name,
            true_reward=problem.true_reward(leaders),
            sizes=problem.sizes,
            seconds=time.perf_counter() - self.started,
            finished=False,
            identity=problem.identity,
            model_identity=problem.source,
            state=state,
        )
