"""Certified accuracy against radius: recorded runs, live ones and published logs together."""

from functools import partial
from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog, code, uploads
from explorer.app.certify.controls import SmoothingControls
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.task import Task, in_one_step
from explorer.app.widgets import html_pane, row, upload_button
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.plots import cards, certificates
from explorer.plots.figure_files import Captioned
from explorer.smoothing.certify import run_certification
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.settings import CertifySettings

_MOST_CURVES = 5
_RADII = (0, 0.25, 0.5, 0.75)
_HOW_TO_READ = (
    "Bands are 95% intervals, and dotted lines the most that n draws can certify. The dashed envelope takes the best "
    "whole curve at each radius. A live run stops drawing once 0, σ, 2σ and 3σ are decided, so its curve is a lower "
    "bound that only rises."
)


class CurvesSection(Page):
    title = "Curves"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.results: dict[str, CertificationResult] = {}
        self._code: dict[str, list[str]] = {}
        for file in catalog.recorded_names("certify-"):
            each = cast(CertificationResult, catalog.recorded(file))
            name = f"Recorded: {each.model_name}, σ = {each.settings['sigma']:g}"
            self.results[name], self._code[name] = each, [f"curves.append({catalog.recorded_source(file)})"]
        first = [name for name in self.results if "cifar10" in name]
        self.shown: Any = pmui.MultiChoice(
            label="Curves",
            options=list(self.results),
            value=first,
            max_items=_MOST_CURVES,
            sizing_mode="stretch_width",
        )
        self.smoothing = SmoothingControls(workspace, draws=10_000)
        start = pmui.Button(label="Certify the images", align="center", on_click=self._start)
        self.upload = upload_button("Add a published log")
        self.task, self.reading = Task(Lane.LONG, "Certifying"), Task(Lane.LOADING, "Reading")
        self.plot = LivePlot(certificates.certified_curves([], slots=_MOST_CURVES, height=280))
        self.table, self.notes = html_pane(), html_pane()
        self.layout = pn.Column(
            row(self.smoothing, start),
            self.task,
            self.plot,
            self.table,
            row(self.shown, self.upload),
            self.reading,
            self.notes,
            sizing_mode="stretch_width",
        )
        self.shown.param.watch(self.refresh, "value")
        self.upload.param.watch(self._uploaded, "value")

    def _start(self, _: Any) -> None:
        def show(result: CertificationResult) -> None:
            self._add(f"Live: {result.model_name}, σ = {result.settings['sigma']:g}, {images}", result, lines)

        images = self.workspace.view.images
        source = self.smoothing.source("certify", "images", decide_at=_decided(self.smoothing.sigma.value))
        lines = [*code.subject_lines(self.workspace), f"curves.append({source})"]
        self.task.start(self.smoothing.run(_sequentially, slice(None)), show, on_partial=show)

    def _uploaded(self, _: Any) -> None:
        if self.upload.value:
            read = partial(uploads.open_log, (self.upload.filename, self.upload.value))
            lines = [f"curves.append({call('load_result', self.upload.filename)})"]
            self.reading.start(in_one_step(read), lambda log: self._add(f"Log: {log.model_name}", log, lines))

    def _add(self, name: str, result: CertificationResult, lines: list[str]) -> None:
        self.results[name], self._code[name] = result, lines
        if name in self.shown.value:
            self.refresh()
        else:
            self.shown.param.update(options=list(self.results), value=[*self.shown.value, name][-_MOST_CURVES:])

    def controls(self) -> Controls:
        return self.smoothing.controls() | values_of(curves=self.shown)

    def code(self) -> list[str]:
        lines = ["curves = []", *(line for name in self._names() for line in self._code[name])]
        return [*lines, "curves[0].plot(beside=curves[1:])"] if self._names() else lines

    def figures(self) -> list[Captioned]:
        results = [self.results[each] for each in self._names()]
        return [Captioned("Certified accuracy in L2", results[0].plot(beside=results[1:]))] if results else []

    def _names(self) -> list[str]:
        return [each for each in self.shown.value if each in self.results][:_MOST_CURVES]

    def draw(self) -> None:
        names = self._names()
        results = [self.results[each] for each in names]
        self.plot.draw(certificates.certified_curves(results, slots=_MOST_CURVES, height=280))
        self.table.object = certificates.certificate_table(results, _RADII, names)
        notes = [_HOW_TO_READ, *(f"{each.description}." for each in results)]
        if not all(each.labelled for each in results):
            notes.append("Without labels, a curve is agreement with the model's own clean prediction.")
        self.notes.object = cards.paragraph(" ".join(notes), "muted") + "".join(
            cards.command(each.command) for each in results
        )


def _sequentially(model: Classifier, images: ImageSet, settings: CertifySettings) -> Run[CertificationResult]:
    run = run_certification(model, images, settings, decide_at=_decided(settings.sigma))
    return catalog.resumed(run, model.identity(), images.content_hash(), settings)


def _decided(sigma: float) -> list[float]:
    return [each * sigma for each in range(4)]
