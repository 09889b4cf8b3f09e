"""`load_adversarial`: adversarial images that another program made."""

from pathlib import PurePosixPath
from typing import Any

from explorer.attacks.doubts import doubts
from explorer.attacks.goal import Goal, choose_targets, judge, read_target
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import BudgetSettings
from explorer.core.ball import Ball
from explorer.core.errors import InputError
from explorer.core.options import describe_budget
from explorer.core.progress import Run, finish
from explorer.data.image_set import ImageSet
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.data.load import load_images
from explorer.data.pixels import with_channels
from explorer.models.load import ModelSource


def load_adversarial(
    model: ModelSource,
    images: Any,
    adversarial: Any,
    *,
    eps: float | str | None = None,
    norm: str = "linf",
    target: Any = None,
) -> AttackResult:
    """Judge adversarial images against their clean ones and a budget, as if `attack` had made them.

    Args:
        images: The clean images, with their labels.
        adversarial: Any source of `load_images`, at the size that the model sees. Files pair with the clean
            ones by name; arrays pair by position.
        target: The classes that the attack aimed at, if it was targeted.
    """
    settings = BudgetSettings(eps=eps, norm=norm)  # type: ignore[arg-type]
    return finish(_run(model, images, adversarial, settings, target), "Checking")


def _run(model: ModelSource, images: Any, source: Any, settings: BudgetSettings, target: Any) -> Run[AttackResult]:
    if settings.eps is None:
        raise InputError("Give eps, the budget that the images are meant to keep.")
    inputs = open_inputs(model, images)
    target = read_target(target, inputs)
    if isinstance(target, str):
        raise InputError("target must give the classes themselves: another program's draws cannot be repeated.")
    # No model=: resizing would destroy the perturbation.
    adversarial = with_channels(_paired(load_images(source), inputs.images).images, inputs.runner.shape[0])
    if adversarial.shape != inputs.images.images.shape:
        sizes = ["x".join(map(str, each.shape[2:])) for each in (adversarial, inputs.images.images)]
        raise InputError(
            f"The adversarial images are {sizes[0]} pixels, and the clean ones {sizes[1]} as the model sees them."
        )

    def work(chunk: Chunk) -> ChunkWork:
        yield 0
        goal = Goal(chunk.labels, choose_targets(chunk, target, 0))
        given = adversarial[chunk.rows].to(chunk.images.device)
        return judge(inputs.runner, Ball(settings.norm, settings.radius), chunk, goal, given)

    def build(**fields: Any) -> AttackResult:
        result = AttackResult(origin=f"Imported images, {describe_budget(settings.norm, settings.eps)}", **fields)
        result.warnings += doubts(result, inputs.runner)
        return result

    return (yield from inputs.walk(work, build, settings, inputs.runner.chunk_size))


def _paired(adversarial: ImageSet, clean: ImageSet) -> ImageSet:
    """The adversarial images in the order of the clean ones."""
    if len(adversarial) != len(clean):
        problem = " ".join(adversarial.warnings)
        raise InputError(
            f"There are {len(adversarial)} adversarial images for {len(clean)} clean ones. {problem}".strip()
        )
    if adversarial.names == [str(row) for row in range(len(clean))]:
        return adversarial
    for key in (lambda name: name.with_suffix(""), lambda name: name.stem, lambda name: name.stem.lstrip("0")):
        rows = {key(PurePosixPath(name)): row for row, name in enumerate(adversarial.names)}
        wanted = [key(PurePosixPath(name)) for name in clean.names]
        if len(rows) == len(clean) and set(wanted) == rows.keys():
            return adversarial[[rows[each] for each in wanted]]
    raise InputError(
        f"The files do not pair up by name (for one, {adversarial.names[0]!r} and {clean.names[0]!r}). "
        "To pair them by position, pass load_images(files).images."
    )
