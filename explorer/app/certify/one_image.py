"""One image's votes and its bound closing in, and its certificate beside an attack."""

from typing import Any

import panel as pn
import panel_material_ui as pmui

from explorer.app import code
from explorer.app.certify.controls import SmoothingControls
from explorer.app.link import Controls
from explorer.app.live_plot import LivePlot, PlotRow
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.script import Source
from explorer.app.strip import image_strip
from explorer.app.task import Task
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Workspace
from explorer.core.classifier import Classifier
from explorer.core.progress import Run, stage
from explorer.data.image_set import ImageSet
from explorer.plots import cards, certificates
from explorer.plots.figure_files import Captioned
from explorer.run.inputs import open_inputs
from explorer.smoothing.bracket import BracketResult, attack_certified, run_bracket
from explorer.smoothing.certify import run_certification
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.settings import CertifySettings

_BRACKETED_IMAGES = 20


class OneImageSection(Page):
    title = "One image"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.smoothing = SmoothingControls(workspace, draws=2000, on_change=self.refresh)
        self.task, self.bracketing = Task(Lane.FOLLOWING, "Voting"), Task(Lane.LONG, "Certifying and attacking")
        self.shown: CertificationResult | None = None
        self.bound = LivePlot(certificates.closing_bound(None))
        self.about = html_pane(sizing_mode=None, width=280)
        start = pmui.Button(label=f"Bracket the first {_BRACKETED_IMAGES}", align="center", on_click=self._bracket_all)
        self.brackets = PlotRow(1, sizing_mode="stretch_width")
        self.layout = pn.Column(
            image_strip(workspace),
            row(self.smoothing, start),
            self.bracketing,
            self.brackets,
            row(self.bound, self.about),
            self.task,
            sizing_mode="stretch_width",
        )
        workspace.param.watch(self.refresh, "subject")
        workspace.view.param.watch(self.refresh, "index")

    def controls(self) -> Controls:
        return self.smoothing.controls()

    def code(self) -> list[str]:
        image, radii = (
            f"images[{self.workspace.view.index}]",
            Source(f"[{self.smoothing.sigma.value} * each / 50 for each in range(250)]"),
        )
        return [
            *code.subject_lines(self.workspace),
            f"result = {self.smoothing.source('certify', image, decide_at=radii)}",
            f"attacked = {self.smoothing.source('bracket', image)}  # draws all n votes first",
        ]

    def figures(self) -> list[Captioned]:
        return [] if self.shown is None else [Captioned(self.shown.description, certificates.closing_bound(self.shown))]

    def draw(self) -> None:
        self.task.stop()
        if self.workspace.subject is not None:
            index = self.workspace.view.index
            self.task.start(self.smoothing.run(_closing_in, slice(index, index + 1)), self._show, on_partial=self._show)

    def _bracket_all(self, _: Any) -> None:
        run = self.smoothing.run(run_bracket, slice(_BRACKETED_IMAGES))
        self.bracketing.start(run, lambda result: self.brackets.draw([certificates.brackets(result)]))

    def _show(self, result: CertificationResult) -> None:
        self.shown = result
        self.bound.draw(certificates.closing_bound(result))
        self.about.object = cards.paragraph(result.description, "heading") + "".join(
            map(cards.paragraph, _findings(result))
        )


def _closing_in(model: Classifier, image: ImageSet, settings: CertifySettings) -> Run[BracketResult]:
    # With radii this close together, sampling goes on for as long as the bound can still rise.
    certified = yield from run_certification(
        model, image, settings, decide_at=[settings.sigma * each / 50 for each in range(250)]
    )
    return (
        yield from stage(
            attack_certified(open_inputs(model, image), certified, settings), 0.9, 0.1, so_far=lambda: certified
        )
    )


def _findings(result: CertificationResult) -> list[str]:
    if result.votes is None or result.samples is None:
        return []
    votes, label = f"{int(result.votes[0]):,} of {int(result.samples[0]):,} votes", result.classes[result.labels[0]]
    if result.predictions[0] < 0:
        return [f"The leading class has {votes}, which proves no majority: the smoothed classifier abstains."]
    answer = result.classes[result.predictions[0]]
    lines = [
        f"{answer} has {votes}{'' if answer == label else f', though the label is {label}'}.",
        f"No attack shorter than {float(result.radii[0]):.3f} in L2 changes that answer.",
    ]
    if isinstance(result, BracketResult):
        other = result.class_names(result.attack_predictions)[0]
        found = f"One of length {float(result.attack_distances[0]):.3f} changes it to {other}, on fresh draws."
        lines.append("No attack was confirmed." if other is None else f"{found} The truth lies between.")
    return lines
