"""The reversal over a whole set, beside its controls and the attacks that are aimed at it."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import code
from explorer.app.live_plot import PlotRow
from explorer.app.run_chooser import RunChooser, RunSection
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.task import Task
from explorer.app.widgets import html_pane, row
from explorer.app.workspace import Workspace
from explorer.core.rates import Mean
from explorer.plots import cards, reversal
from explorer.plots.style import STAGE_COLOURS
from explorer.reversal.compare import run_reversal_comparison
from explorer.reversal.comparison import ReversalComparison
from explorer.reversal.settings import ReversalComparisonSettings

_LIVE_IMAGES = 20


class TableSection(RunSection):
    title = "The honest table"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        recorded = {name: f"reversal-{name}" for name in ("cifar10-robust", "cifar10-standard")}
        self.runs = RunChooser(recorded, self.refresh, first=workspace.view.model)
        start = pmui.Button(
            label=f"Run live on the sidebar's first {_LIVE_IMAGES} images", align="center", on_click=self._start
        )
        self.task = Task(Lane.LONG, "Comparing")
        self.table, self.notes = html_pane(), html_pane()
        self.plots = PlotRow(2, sizing_mode="stretch_width")
        keys = (html_pane(cards.legend(each.items())) for each in (STAGE_COLOURS, reversal.BUDGET_COLOURS))
        self.layout = pn.Column(
            row(self.runs, start),
            self.task,
            self.table,
            row(*keys),
            self.plots,
            self.notes,
            sizing_mode="stretch_width",
        )

    def _start(self, _: Any) -> None:
        subject, view = self.workspace.subject, self.workspace.view
        if subject is None or subject.model.head is None or not view.eps:
            self.task.show_error("This needs a budget above 0, and a model with a head: fit one under Step by step.")
            return
        run = run_reversal_comparison(
            subject.model, subject.images[:_LIVE_IMAGES], ReversalComparisonSettings(eps=view.eps, norm=view.norm)
        )
        source = call("compare_reversal", code.MODEL, code.first_images(_LIVE_IMAGES), eps=view.eps, norm=view.norm)
        lines = [*code.subject_lines(self.workspace, with_head=True), f"result = {source}"]
        self.task.start(run, self.runs.shower(lines))

    def draw(self) -> None:
        result = cast(ReversalComparison, self.runs.result)
        self.table.object = reversal.honest_table(result)
        self.plots.draw([reversal.loss_histograms(result), reversal.budget_curves(result)])
        undone = (
            f"Against PGD-20, the reversal's mean cosine with the attack's opposite is "
            f"{Mean.of(result.cosines):.3f}, and it leaves "
            f"the image {Mean.of(result.norms_left):.3f} times as far from the clean one."
        )
        self.notes.object = cards.paragraph(undone) + cards.warnings(result.warnings) + cards.command(result.command)
