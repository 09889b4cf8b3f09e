"""`search`: a bandit, fed by a weight-sharing network, a table or a function."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from explorer.core.device import choose_device
from explorer.core.errors import InputError
from explorer.core.options import TABLE_SUFFIXES
from explorer.core.progress import Progress, Run, relay, stage
from explorer.core.storage import prefixed, under
from explorer.data.load import ImageSource, load_for_fitting
from explorer.nas.problems import FunctionProblem, Problem, Rewards, TableProblem
from explorer.nas.result import SearchResult
from explorer.nas.rules import BANDITS
from explorer.nas.settings import BanditSettings, SearchSettings
from explorer.nas.trials import Trials
from explorer.run.checkpoint import Slot, State
from explorer.training.split import ready_to_learn

_BASELINES = ("ucb", "random")
# Keeping copies the shared weights, so it is not done after every trial.
_SECONDS_BETWEEN_SAVES, _STATE = 5.0, "state."


def run_search(
    images_or_table: ImageSource | Callable[[dict[str, str]], float] = "mnist-sample",
    *,
    settings: SearchSettings,
    reward: str | None = None,
    edges: Sequence[str] | None = None,
    operations: Sequence[str] | None = None,
    device: str | None = None,
) -> Run[SearchResult]:
    source: Any = images_or_table
    is_table = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in TABLE_SUFFIXES
    if (reward is not None and not is_table) or ((edges, operations) != (None, None) and not callable(source)):
        raise InputError("reward= is for a table, and edges= and operations= are for a function.")
    if is_table:
        source = TableProblem(Rewards(Path(source).expanduser(), reward or "pgd_8"), settings)
    elif callable(source):
        source = FunctionProblem(source, edges, operations, settings)
    elif not isinstance(source, Problem):
        source = Trials((yield from ready_to_learn(load_for_fitting(source))), settings, choose_device(device))
    shown, wanted = settings.as_dict() | source.details, is_table if settings.baselines is None else settings.baselines
    others = [each for each in _BASELINES if wanted and each != settings.rule]
    width = 1 / (1 + len(others))
    main = _Search(source, settings, shown).run()
    result = yield from relay(main, lambda progress: Progress(width * progress.fraction, 1, progress.so_far))
    for place, rule in enumerate(others, 1):
        search = _Search(source, BanditSettings(rule=rule, rounds=settings.rounds, seed=settings.seed), shown)
        other = yield from stage(search.run(), width * place, width, partial(replace, result))
        found = {"rewards": search.bandit.rewards, "architecture": other.architecture, "true_reward": other.true_reward}
        result = replace(result, baselines=result.baselines | {rule: found})
    return replace(result, finished=True)


class _Search:
    """One rule's search."""

    def __init__(self, problem: Problem, settings: BanditSettings, shown: dict[str, Any]) -> None:
        self.problem, self.shown = problem, shown
        self.bandit = BANDITS[settings.rule](len(problem.edges), len(problem.operations), settings)
        self.slot = Slot(lambda: (problem.source, problem.identity, settings, shown))
        self.history: list[dict[str, Any]] = []
        self.tables: list[Any] = []
        self.started = time.perf_counter() - self.slot.earlier.get("seconds", 0)

    def run(self) -> Run[SearchResult]:
        bandit, problem, earlier = self.bandit, self.problem, self.slot.earlier
        total, warm_up = bandit.total_evaluations, problem.warm_up_fraction
        # The bandit's state is a function of its seed and its rewards.
        for reward in earlier.get("rewards", []):
            self._record(bandit.sample(), reward)
        if len(self.history) < total:
            yield from stage(problem.start(under(_STATE, earlier)), 0, warm_up, self._so_far())
        saved_at, width = time.monotonic(), (1 - warm_up) / total
        while (done := len(self.history)) < total:
            choice = bandit.sample()
            reward = yield from stage(problem.reward(choice, done), warm_up + done * width, width, self._so_far())
            self._record(choice, reward)
            if done + 1 == total or time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                self.slot.keep(self._state)
                saved_at = time.monotonic()
        return self._result(total, bandit.leaders())

    def _state(self) -> State:
        weights = self.problem.state() if len(self.history) < self.bandit.total_evaluations else {}
        seconds = time.perf_counter() - self.started
        return prefixed(_STATE, weights) | {"rewards": [*self.bandit.rewards], "seconds": seconds}

    def _so_far(self) -> Callable[[], SearchResult] | None:
        return partial(self._result, len(self.history), self.bandit.leaders()) if self.history else None

    def _record(self, choice: list[int], reward: float) -> None:
        bandit, named = self.bandit, self.problem.named
        bandit.update(choice, reward)
        bounds = bandit.bounds()
        self.history.append({"architecture": named(choice), "reward": reward, "pruned": named(bandit.prune_if_due())})
        self.tables.append((*bounds, bandit.probabilities()))

    def _result(self, count: int, leaders: list[int]) -> SearchResult:
        problem = self.problem
        lower, upper, probabilities = torch.from_numpy(np.array(self.tables[:count], dtype=np.float32)).unbind(1)
        return SearchResult(
            settings=self.shown,
            **problem.data_fields,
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
        )
