"""`export`: an attack's images as PNG files and float arrays, with a table."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from explorer.attacks.attempt import Attempt
from explorer.attacks.goal import Goal, judge
from explorer.attacks.provenance import was_made_with
from explorer.attacks.result import AttackResult
from explorer.attacks.rounding import repair, rounded
from explorer.attacks.settings import BudgetSettings
from explorer.core.ball import Ball
from explorer.core.errors import InputError
from explorer.core.progress import Run, finish
from explorer.core.storage import PathLike
from explorer.data.inputs import Chunk, ChunkWork, open_inputs
from explorer.data.load import load_images
from explorer.models.load import ModelSource


def export(model: ModelSource, result: AttackResult, folder: PathLike) -> AttackResult:
    """Write a new folder: png/ with each 8-bit image that still fools the model, arrays.npz and table.csv.

    Returns the verdict on the PNG files, as they were read back from the disk.
    """
    return finish(run_export(model, result, folder), "Exporting")


def run_export(model: ModelSource, result: AttackResult, folder: PathLike) -> Run[AttackResult]:
    if not isinstance(result, AttackResult):
        raise InputError(f"export takes the result of an attack or an evaluation, not a {type(result).__name__}.")
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something. Export to a new folder.")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The folder appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".export-") as scratch:
            draft = Path(scratch) / "export"
            (draft / "png").mkdir(parents=True)
            checked = yield from _write_pictures(model, result, draft)
            _write_numbers(result, checked, draft)
            if folder.exists():
                folder.rmdir()
            draft.rename(folder)
    except OSError as error:
        raise InputError(f"Could not write {folder}: {error.strerror}.") from error
    return checked


def _write_pictures(model: ModelSource, result: AttackResult, folder: Path) -> Run[AttackResult]:
    inputs = open_inputs(model, result.before_attack())
    if not was_made_with(result, inputs.model):
        raise InputError(f"The result was made with other weights, settings or code ({result.model_name}) than these.")
    if inputs.runner.shape[0] not in (1, 3):
        raise InputError(f"A PNG file cannot hold {inputs.runner.shape[0]} channels. result.save keeps the floats.")
    eps = result.settings["eps"]
    settings = BudgetSettings(norm=result.settings["norm"], eps=max(eps) if isinstance(eps, list) else eps)
    ball, files = Ball(settings.norm, settings.radius), _file_names(result)

    def work(chunk: Chunk) -> ChunkWork:
        device = chunk.images.device
        goal = Goal(chunk.labels, None if result.targets is None else result.targets[chunk.rows].to(device))
        attempt = Attempt(inputs.runner, chunk.images, chunk.logits, goal, ball, seed=0, stop_early=True)
        points, attempt.abandoned = result.images[chunk.rows].to(device), ~result.success[chunk.rows].to(device)
        attempt.best = rounded(ball, chunk.images, points)
        if len(attempt.unfinished()):
            yield from repair(attempt, points)
        paths = [folder / name for name in files[chunk.rows]]
        for path, pixels in zip(paths, attempt.best.cpu(), strict=True):
            Image.fromarray((255 * pixels).round().byte().permute(1, 2, 0).squeeze(2).numpy()).save(path)
        verdict = judge(inputs.runner, ball, chunk, goal, load_images(paths).images.to(device))
        for path, fools in zip(paths, verdict["success"].tolist(), strict=True):
            if not fools:
                path.unlink()
        return verdict

    def build(**fields: Any) -> AttackResult:
        checked = AttackResult(origin=f"{result.origin}, as 8-bit PNG", indices=result.indices, **fields)
        if lost := int((result.success & ~checked.success).sum()):
            checked.warnings.append(
                f"For {lost} of the successes, no 8-bit image within the budget was found that fools the model."
            )
        return checked

    run = inputs.walk(work, build, settings, inputs.runner.chunk_size)
    try:
        while True:
            # An interrupted export leaves no files, so it has no finished part to offer.
            yield replace(next(run), so_far=None)
    except StopIteration as end:
        return end.value


def _file_names(result: AttackResult) -> list[str]:
    stems = (re.sub(r"[^\w-]+", "_", PurePosixPath(name).stem)[:50] for name in result.names)
    return [f"png/{row:05}-{stem}.png" for row, stem in enumerate(stems)]


def _write_numbers(result: AttackResult, checked: AttackResult, folder: Path) -> None:
    arrays: dict[str, Any] = {name: getattr(result, name).numpy() for name in ("images", "clean", "labels", "success")}
    np.savez(folder / "arrays.npz", **arrays)
    table = result.to_frame().assign(
        png=np.where(checked.success, _file_names(result), ""),
        png_success=checked.success.numpy(),
        png_prediction=checked.class_names(checked.predictions),
        png_distance=checked.distance.numpy(),
    )
    # The byte-order mark tells spreadsheets that the text is UTF-8.
    table.map(_inert).to_csv(folder / "table.csv", index=False, encoding="utf-8-sig")


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
