"""`attack`: run one attack on a set of images."""

from typing import Any

from torch import Tensor

from explorer.attacks.goal import TARGET_RULES, choose_goal, judge
from explorer.attacks.gradient import METHODS, Attempt
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import AttackSettings
from explorer.core.errors import InputError
from explorer.core.options import describe_budget
from explorer.core.progress import Run, finish
from explorer.core.rates import Rate
from explorer.data.inputs import Chunk, ChunkWork, Inputs, open_inputs
from explorer.data.labels import read_classes
from explorer.models.load import ModelSource, load_model


def attack(
    model: ModelSource,
    images: Any,
    method: str = AttackSettings.method,
    *,
    eps: float | str | None = AttackSettings.eps,
    norm: str = AttackSettings.norm,
    target: Any = None,
    surrogate: ModelSource | None = None,
    **options: Any,
) -> AttackResult:
    """Look for adversarial images within `eps` of `images`.

    Args:
        method: "pgd" or "fgsm".
        eps: The budget in pixel units, such as 8/255.
        norm: "linf" or "l2".
        target: A class index or name, one for each image, "random" or "least-likely". None is untargeted.
        surrogate: Another model, on which the images are made before `model` is judged on them.
        options: The other fields of `AttackSettings`: `steps`, `step_size`, `restarts`, `eot`,
            `stop_early` and `seed`.
    """
    settings = AttackSettings.of(method=method, eps=eps, norm=norm, **options)
    return finish(run_attack(model, images, settings, target, surrogate), "Attacking")


def run_attack(
    model: ModelSource,
    images: Any,
    settings: AttackSettings,
    target: Any = None,
    surrogate: ModelSource | None = None,
) -> Run[AttackResult]:
    inputs = open_inputs(model, images)
    attacked = inputs.runner
    if surrogate is not None:
        attacked = load_model(surrogate, device=attacked.device).runner(attacked.shape)
        if attacked.class_count != inputs.runner.class_count:
            raise InputError("The surrogate must have the same classes as the model.")
    origin = _describe(settings, target, transferred=surrogate is not None)
    if target is not None and not (isinstance(target, str) and target in TARGET_RULES):
        target = read_classes("target", target, inputs.model.classes, len(inputs.images))

    def work(chunk: Chunk) -> ChunkWork:
        goal = choose_goal(chunk, target, settings.seed)
        attempt = Attempt(attacked, chunk.images, goal, settings)
        if settings.stop_early:
            attempt.fooled |= chunk.logits.argmax(1) != goal.labels
        if settings.eps:
            yield from METHODS[settings.method](attempt)
        verdict = judge(inputs.runner, attempt.ball, chunk, goal, attempt.best)
        targets = {} if goal.targets is None else {"targets": goal.targets}
        return {
            **verdict,
            **targets,
            "clean": chunk.images,
            "clean_logits": chunk.logits,
            "blind": attempt.blind,
        }

    def build(blind: Tensor, **fields: Any) -> AttackResult:
        result = AttackResult(origin=origin, **fields)
        result.warnings += _doubts(result, inputs, blind)
        return result

    return (yield from inputs.walk(work, build, settings, max(1, attacked.chunk_size // settings.eot)))


def _describe(settings: AttackSettings, target: Any, *, transferred: bool) -> str:
    assert settings.eps is not None
    parts = [
        settings.method.upper() + ("" if settings.method == "fgsm" else f"-{settings.steps}"),
        describe_budget(settings.norm, settings.eps),
        "untargeted" if target is None else "targeted",
        f"{settings.restarts} restarts" if settings.restarts > 1 else "",
        "stopped at the first flip" if settings.stop_early else "",
        "transferred" if transferred else "",
    ]
    return ", ".join(filter(None, parts))


def _doubts(result: AttackResult, inputs: Inputs, blind: Tensor) -> list[str]:
    """Reasons not to believe the numbers."""
    doubts = []
    if count := int((blind & result.still_right).sum()):
        doubts.append(
            f"The gradient is zero or NaN on {count} of the images. That is not robustness: the attack is blind."
        )
    if inputs.runner.is_random:
        doubts.append("The model's output is random. Set eot= to average gradients; each verdict is one draw.")
    if inputs.runner.plain.gives_probabilities:
        doubts.append("The model returns probabilities, so the attack uses their logarithm, which can saturate.")
    if result.targets is not None and (count := int((result.targets == result.labels).sum())):
        doubts.append(f"The target is the label itself for {count} of the images; they count as failures.")
    clean = Rate.of(~result.already_wrong)
    if result.labelled and len(result) >= 20 and clean.interval[0] <= 1 / len(result.classes) and clean.value < 0.6:
        doubts.append("Clean accuracy is at chance level. Check the labels, the class order, and mean= and std=.")
    return doubts
