"""`export`: an attack's images as PNG files and float arrays, with a table."""

import re
import tempfile
import zipfile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from explorer.attacks.goal import Goal
from explorer.attacks.judge import judge
from explorer.attacks.provenance import was_made_with
from explorer.attacks.result import AttackResult
from explorer.attacks.rounding import repair
from explorer.attacks.settings import BudgetSettings
from explorer.attacks.state import AttackState
from explorer.core.errors import InputError, a_kind
from explorer.core.lazy import blocks
from explorer.core.progress import Run, stage
from explorer.core.storage import PathLike
from explorer.data.load import load_images
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.threats.norms import ball


def run_export(model: ModelSource, result: AttackResult, folder: PathLike) -> Run[AttackResult]:
    """png/ has each 8-bit image that still fools the model. The result is the verdict on those files, read back."""
    if not isinstance(result, AttackResult):
        raise InputError(f"export takes the result of an attack or an evaluation, not {a_kind(result)}.")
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
    threat, files = ball(settings.norm, settings.radius), png_names(result.names)

    def work(inputs: Inputs, chunk: Chunk, rows: Tensor) -> Run[Columns]:
        device, part = chunk.images.device, result[rows.cpu()]
        goal = Goal(chunk.labels, None if part.targets is None else part.targets.to(device))
        state = AttackState(inputs.runner, chunk.images, chunk.logits, goal, threat, seed=0, stop_early=True)
        points, state.abandoned = part.images.to(device), ~part.success.to(device)
        state.best = threat.quantise(chunk.images, points)
        yield from repair(batch := state.unfinished(), points[batch.rows])
        paths = [folder / files[row] for row in rows.tolist()]
        for path, pixels in zip(paths, state.best.cpu(), strict=True):
            Image.fromarray((255 * pixels).round().byte().permute(1, 2, 0).squeeze(2).numpy()).save(path)
        verdict = judge(inputs.runner, threat, chunk, goal, load_images(paths).images.to(device))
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

    run = inputs.walk(work, build, settings, inputs.runner.chunk_size, rows=torch.arange(len(result)))
    # An interrupted export leaves no files, so it has no finished part to offer.
    return (yield from stage(run, 0, 1))


def png_names(names: list[str]) -> list[str]:
    stems = (re.sub(r"[^\w-]+", "_", PurePosixPath(name).stem)[:50] for name in names)
    return [f"png/{row:05}-{stem}.png" for row, stem in enumerate(stems)]


def _write_numbers(result: AttackResult, checked: AttackResult, folder: Path) -> None:
    # As `np.savez` would write them, but without holding a large result's pixels in memory.
    with zipfile.ZipFile(folder / "arrays.npz", "w") as archive:
        for name in ("images", "clean", "labels", "success"):
            values = getattr(result, name)
            header = np.lib.format.header_data_from_array_1_0(values[:1].numpy()) | {"shape": tuple(values.shape)}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header | {"fortran_order": False})
                member.writelines(each.numpy().tobytes() for each in blocks(values))
    table = result.to_frame().assign(
        png=np.where(checked.success, png_names(result.names), ""),
        png_success=checked.success.numpy(),
        png_prediction=checked.class_names(checked.predictions),
        png_distance=checked.distance.numpy(),
    )
    # The byte-order mark tells spreadsheets that the text is UTF-8.
    table.map(_inert).to_csv(folder / "table.csv", index=False, encoding="utf-8-sig")


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
