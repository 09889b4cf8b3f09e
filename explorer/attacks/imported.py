"""`load_adversarial`: adversarial images that another program made."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.attacks import sanity_checks
from explorer.attacks.attack import read_targets
from explorer.attacks.export import png_names
from explorer.attacks.goal import Goal
from explorer.attacks.judge import judge
from explorer.attacks.result import AttackResult
from explorer.attacks.settings import ImportSettings
from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.core.lazy import as_lazy, select
from explorer.core.options import TARGET_RULES
from explorer.core.progress import Progress, Run, stage
from explorer.data.arrays import opened_numpy
from explorer.data.image_set import ImageSet
from explorer.data.label_table import EXPORT_MARK
from explorer.data.labels import Classes
from explorer.data.lazy_pictures import fit_lazily
from explorer.data.load import ImageSource, load_images
from explorer.data.pixels import ROUNDING
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball, describe_budget
from explorer.threats.threat import per_image

# An attack that forgot to clip stays this near to [0, 1]. Normalised images reach -1, or 2, and bytes 255.
_OVERSHOOT = 0.75


def run_import(
    model: ModelSource,
    images: ImageSource,
    adversarial: ImageSource,
    settings: ImportSettings,
    *,
    target: Classes | None = None,
) -> Run[AttackResult]:
    """The images are judged against their clean images and the budget, as if `attack` had made them."""
    if settings.eps is None:
        raise InputError("Give eps, the budget that the images are meant to keep.")
    if isinstance(target, str) and target in TARGET_RULES:
        raise InputError("target must give the classes themselves: another program's draws cannot be repeated.")
    inputs = yield from open_inputs(model, images).readable()
    targets = read_targets(target, inputs)
    overshoots: list[float] = []
    adversarial = _clipped(adversarial, overshoots)
    outside = f"pixels lie outside 0 to 1, by up to {max(overshoots):.3g}" if overshoots else ""
    if outside and not settings.project:
        raise InputError(f"Some adversarial {outside}. Clip them, or give project=True, which does.")
    # No model=: resizing would destroy the perturbation.
    found, clean = (yield from stage(load_images(adversarial).check_files(), 0, 0)), inputs.images
    exported = _rows_of_export(found, clean)
    given = fit_lazily((found if exported else _paired(found, clean)).images, InputSpec(inputs.runner.shape[0]))
    if given.shape[1:] != clean.images.shape[1:]:
        sizes = ["x".join(map(str, each.shape[2:])) for each in (given, clean.images)]
        raise InputError(
            f"The adversarial images are {sizes[0]} pixels, and the clean ones {sizes[1]} as the model sees them."
        )
    is_given = torch.full((len(clean),), not exported)
    if exported:
        places = torch.zeros(len(clean), dtype=torch.long)
        is_given[exported], places[exported] = True, torch.arange(len(exported))
        given = select(given, places)

    def build(given_distance: Tensor, was_within: Tensor, **fields: Any) -> AttackResult:
        origin = f"{settings.name}, {describe_budget(settings.norm, settings.eps)}" + ", projected" * settings.project
        result = AttackResult(origin=origin, **fields)
        result.warnings += sanity_checks.of_result(result, inputs.runner)
        if exported and (lacking := len(clean) - len(exported)):
            result.warnings.append(
                f"There is no exported PNG for {lacking:,} of the images. Each such image counts as unchanged."
            )
        if outside:
            result.warnings.append(f"As given, some {outside}. They were clipped.")
        if settings.project and (
            excess := sanity_checks.describe_excess(result, inputs.runner, given_distance, was_within)
        ):
            result.warnings.append(f"As given, {excess}. They were projected into the budget.")
        return result

    work, size = partial(_judged, settings), inputs.runner.chunk_size
    return (yield from inputs.walk(work, build, settings, size, given=given, is_given=is_given, targets=targets))


def _clipped(source: Any, overshoots: list[float]) -> Any:
    """The source with its arrays clipped, each of which adds to `overshoots`. Other scales are left to be refused."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.suffix.lower() not in (".npy", ".npz") or not path.is_file():
            return source
        with opened_numpy(path) as content:
            clipped = _clipped(content, overshoots)
        return clipped if overshoots else source
    if isinstance(source, Mapping):
        # Beside the images there may be logits, which have two axes.
        return {
            key: _clipped(each, overshoots) if getattr(each, "ndim", 0) > 2 else each for key, each in source.items()
        }
    if isinstance(source, list | tuple):
        parts = [each if isinstance(each, str | os.PathLike) else _clipped(each, overshoots) for each in source]
        return parts if isinstance(source, list) else tuple(parts)
    is_float = isinstance(source, np.ndarray) and source.dtype.kind == "f"
    if isinstance(source, Tensor) and as_lazy(source) is None:
        source, is_float = source.detach(), source.is_floating_point()
    if is_float and source.ndim > 1 and 0 not in source.shape:
        overshoot = max(-float(source.min()), float(source.max()) - 1)
        if ROUNDING < overshoot <= _OVERSHOOT:
            overshoots.append(overshoot)
            return source.clip(0, 1)
    return source


def _judged(
    settings: ImportSettings,
    inputs: Inputs,
    chunk: Chunk,
    given: Tensor,
    is_given: Tensor,
    targets: Tensor | None = None,
) -> Run[Columns]:
    yield Progress(0)
    threat, given = ball(settings.norm, settings.radius), given.where(per_image(is_given), chunk.images)
    distance, was_within = threat.norm(given - chunk.images), threat.contains(chunk.images, given)
    if settings.project:
        given[~was_within] = threat.project(chunk.images, given)[~was_within]
    verdict = judge(inputs.runner, threat, chunk, Goal(chunk.labels, targets), given)
    return verdict | {"given_distance": distance, "was_within": was_within}


def _rows_of_export(adversarial: ImageSet, clean: ImageSet) -> list[int] | None:
    """Each file's row among the clean images, if `export` wrote them. It writes its successes only."""
    if adversarial.metadata is not None and EXPORT_MARK in adversarial.metadata and len(set(clean.names)) == len(clean):
        # The files of a selection are numbered anew, but its table has the first names.
        wanted, names = clean.names, [str(each) for each in adversarial.metadata["name"]]
    else:
        wanted, names = png_names(clean.names), [f"png/{PurePosixPath(name).name}" for name in adversarial.names]
    rows = {name: row for row, name in enumerate(wanted)}
    return [rows[name] for name in names] if set(names) <= rows.keys() else None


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
