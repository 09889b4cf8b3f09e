"""Exporting a result's images from the page, as one zip file."""

import shutil
import tempfile
from pathlib import Path

from explorer.app.call import Call, Part
from explorer.app.page import Section
from explorer.app.remedies import warnings
from explorer.app.scheduler import Lane
from explorer.app.share import as_download
from explorer.app.widgets import button, column, html_pane
from explorer.attacks.result import AttackResult
from explorer.calls import start
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Run, stage

_MOST_BYTES = 2**30


class Download:
    """One button prepares the file, off the page's thread; a second then hands it over."""

    def __init__(self, section: Section) -> None:
        self.workspace, self.status = section.workspace, section.work(Lane.LONG, "Exporting")
        self.status.is_on_show = False
        self.prepare = self.status.starter("Export", outlined=True, width=130)
        self.fetch, self._notes = button("Save", self._fetch, outlined=True, width=130), html_pane()
        self.lines = column(self.status.line, self._notes)

    def draw(self) -> None:
        source, task = self.workspace.evaluating, self.status.task
        call = None
        if source.answer is not None and not source.is_stale and not source.is_running:
            rows = source.answer.call if source.is_done else Part(source.answer.call, slice(len(source.value)))
            call, source.values[rows] = Call(_zipped, self.workspace.model, rows), source.value
        task.offer(call)
        task.drop_unless(call)
        self.prepare.visible, self.fetch.visible = not task.is_done, task.is_done
        self.fetch.label = f"Save {int(task.value[1].success.sum()) if task.is_done else 0} PNGs"
        self._notes.object = warnings(task.value[1].warnings) if task.is_done else ""

    def _fetch(self) -> None:
        if self.status.task.is_done:
            name = "adversarial.zip" if self.workspace.evaluating.is_done else "adversarial-stopped-early.zip"
            self.workspace.send(as_download(name, self.status.task.value[0]))


def _zipped(model: Classifier, result: AttackResult) -> Run[tuple[bytes, AttackResult]]:
    if result.images.nbytes > _MOST_BYTES:
        raise InputError("That is too much for a browser. Use “Copy as Python”, and export from there.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "adversarial"
        checked = yield from stage(start("export", model, result, folder=folder), 0, 1)
        return Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes(), checked
