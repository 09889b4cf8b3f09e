"""`attack`: run one attack on a set of images."""

import inspect
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import torch
from torch import Tensor

from explorer.attacks import sanity_checks
from explorer.attacks.goal import Goal, targets_by_rule
from explorer.attacks.judge import judge
from explorer.attacks.losses import LOSSES, dlr_ranks
from explorer.attacks.methods import METHODS
from explorer.attacks.own import own_attack
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackFunction, AttackSettings
from explorer.attacks.state import AttackState
from explorer.attacks.wrappers import averaged
from explorer.core.classifier import Classifier
from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.options import TARGET_RULES
from explorer.core.progress import Run, stage
from explorer.core.runner import Runner
from explorer.data.labels import Classes, read_classes
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource, load_model
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball, describe_budget

Attacks = Mapping[str, str | AttackFunction] | Sequence[str | AttackFunction]
"""Methods or the user's own functions, as a list or by the names to show."""


def run_attack(
    model: ModelSource,
    images: ImageSource,
    settings: AttackSettings,
    *,
    target: Classes | None = None,
    surrogate: ModelSource | None = None,
) -> Run[AttackResult]:
    inputs = open_inputs(model, images)
    surrogate = None if surrogate is None else load_model(surrogate)
    attacked = inputs.once(_attacked_runner, inputs.runner, surrogate)
    rule = target if isinstance(target, str) and target in TARGET_RULES else None
    targets = None if rule else read_targets(target, inputs)
    if settings.loss == "dlr" and attacked.class_count < dlr_ranks(targeted=target is not None):
        settings = settings.but(loss="margin")

    def build(zero_gradient: Tensor, **fields: Any) -> AttackResult:
        result = AttackResult(origin=_describe(settings, target is not None, surrogate is not None), **fields)
        advice = "try evaluate, which works around it."
        result.warnings += sanity_checks.of_gradients(zero_gradient & result.still_right, advice)
        result.warnings += sanity_checks.of_result(result, inputs.runner)
        return result

    work = partial(attack_chunk, settings, rule=rule, surrogate=surrogate)
    return (yield from inputs.walk(work, build, settings, max(1, attacked.chunk_size // settings.eot), targets=targets))


def read_targets(target: Classes | None, inputs: Inputs) -> Tensor | None:
    return None if target is None else read_classes("target", target, inputs.model.classes, len(inputs.images))


def attack_chunk(
    settings: AttackSettings,
    inputs: Inputs,
    chunk: Chunk,
    *,
    targets: Tensor | None = None,
    rule: str | None = None,
    surrogate: Classifier | None = None,
) -> Run[Columns]:
    if rule is not None:
        streams = image_streams(chunk.images, settings.seed, "target")
        targets = targets_by_rule(rule, chunk.logits, chunk.labels, streams)
    goal, threat = Goal(chunk.labels, targets), ball(settings.norm, settings.radius)
    attacked = inputs.once(_attacked_runner, inputs.runner, surrogate)
    if callable(settings.method):
        classes, zero_gradient = chunk.labels if targets is None else targets, torch.zeros_like(chunk.labels).bool()
        found = yield from own_attack(settings.method, attacked, chunk.images, classes, settings)
    else:
        logits = chunk.logits if surrogate is None else attacked.logits(chunk.images)
        oracle, is_minimal = averaged(attacked, settings.eot), METHODS[settings.method].is_minimal
        state = AttackState(oracle, chunk.images, logits, goal, threat, settings.seed, settings.stop_early, is_minimal)
        if settings.stop_early:
            state.abandoned |= chunk.logits.argmax(1) != goal.labels
        found, zero_gradient = (yield from _with_restarts(settings.method, state, settings)), state.zero_gradient
    return {**judge(inputs.runner, threat, chunk, goal, found), "zero_gradient": zero_gradient}


def _with_restarts(name: str, state: AttackState, settings: AttackSettings) -> Run[Tensor]:
    function = resolve_name(f"explorer.attacks.{METHODS[name].function}")
    wanted = inspect.signature(function).parameters
    for restart in range(settings.restarts):
        if settings.radius > 0 and (batch := state.unfinished(f"{METHODS[name].draws} {restart}")):
            offered = {"steps": settings.steps, "step_size": settings.step_size, "loss": LOSSES[settings.loss]}
            arguments = {key: each for key, each in (offered | {"restart": restart}).items() if key in wanted}
            yield from stage(function(batch, **arguments), restart / settings.restarts, 1 / settings.restarts)
    if math.isinf(settings.radius):
        # With no budget, a search that failed may have wandered anywhere.
        state.best[~state.fooled] = state.clean[~state.fooled]
    return state.best


def _attacked_runner(runner: Runner, surrogate: Classifier | None) -> Runner:
    if surrogate is None:
        return runner
    attacked = load_model(surrogate, device=runner.device).runner(runner.shape)
    if attacked.class_count != runner.class_count:
        raise InputError("The surrogate must have the same classes as the model.")
    return attacked


def named_attacks(attacks: Attacks, **shared: Any) -> list[AttackSettings]:
    """The settings of each, with these options, and with titles that differ."""
    if isinstance(attacks, str) or not isinstance(attacks, Mapping | Sequence):
        raise InputError("Give a list of attacks, or a dictionary that names them. Each is a function or a method.")
    pairs = attacks.items() if isinstance(attacks, Mapping) else [(None, each) for each in attacks]
    found = [AttackSettings(method=method, name=name, **shared) for name, method in pairs]
    return [each.but(name=name) for each, name in zip(found, told_apart([each.title for each in found]), strict=True)]


def told_apart(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} {place}" for place, name in enumerate(names, 1)]


def _describe(settings: AttackSettings, targeted: bool, transferred: bool) -> str:
    parts = [
        settings.title,
        f"{settings.loss} loss" if settings.loss != AttackSettings(method=settings.method).loss else "",
        describe_budget(settings.norm, settings.eps),
        "targeted" if targeted else "untargeted",
        f"{settings.restarts} restarts" if settings.restarts > 1 else "",
        f"EOT {settings.eot}" if settings.eot > 1 else "",
        "stopped at the first flip" if settings.stop_early else "",
        "transferred" if transferred else "",
    ]
    return ", ".join(filter(None, parts))
