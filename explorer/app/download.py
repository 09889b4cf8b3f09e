"""Exporting a result from the page, as one zip file."""

import io
import shutil
import tempfile
from pathlib import Path

import panel as pn
import panel_material_ui as pmui

from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.workspace import Subject
from explorer.attacks.export import run_export
from explorer.attacks.result import AttackResult
from explorer.core.classifier import Classifier
from explorer.core.progress import Run


class Download(pn.viewable.Viewer):
    """One button prepares the file, off the page's thread; a second then hands it over."""

    def __init__(self) -> None:
        super().__init__()
        self._offered: tuple[Classifier, AttackResult] | None = None
        self.task = Task(Lane.LONG, "Exporting")
        look = {"variant": "outlined", "size": "small", "align": "center", "width": 170}
        self.prepare = pmui.Button(label="Export", disabled=True, on_click=self._prepare, **look)
        self.fetch = pmui.FileDownload(filename="adversarial.zip", visible=False, **look)

    def __panel__(self) -> pn.Row:
        return pn.Row(self.prepare, self.fetch, align="center")

    def offer(self, subject: Subject | None, result: AttackResult | None) -> None:
        self.task.stop()
        self._offered = None if subject is None or result is None else (subject.model, result)
        self.prepare.param.update(disabled=self._offered is None, visible=True)
        self.fetch.visible = False

    def _prepare(self, _: object) -> None:
        if self._offered is not None:
            self.task.start(_zipped(*self._offered), self._ready)

    def _ready(self, made: tuple[bytes, AttackResult]) -> None:
        content, checked = made
        self.prepare.visible = False
        self.fetch.param.update(file=io.BytesIO(content), label=f"Save {int(checked.success.sum())} PNGs", visible=True)
        self.task.show_warnings(checked.warnings)


def saved_bytes(model: Classifier) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return model.save(Path(scratch) / "model").read_bytes()


def _zipped(model: Classifier, result: AttackResult) -> Run[tuple[bytes, AttackResult]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "adversarial"
        checked = yield from run_export(model, result, folder)  # type: ignore[misc]
        return Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes(), checked
