"""Accuracy against the pairing weight, on MNIST."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import PlotRow
from explorer.app.page import Page, figures_of
from explorer.app.scheduler import Lane
from explorer.app.script import call, options_of
from explorer.app.task import Task
from explorer.app.widgets import html_pane, menu, option_slider, row
from explorer.app.workspace import Workspace
from explorer.plots import cards, defences
from explorer.plots.figure_files import Captioned
from explorer.training.comparison import DefenceComparison
from explorer.training.settings import SweepSettings
from explorer.training.sweep import run_sweep

_METHODS = ("alp", "clp", "logit-squeezing")
_HOW_TO_READ = (
    "Each point is a model trained from the same seed; bands are 95% intervals over images, not over seeds. "
    "What lies between the blue line and the orange one is robustness that only a weak attack reports."
)


class SweepSection(Page):
    title = "Pairing weight"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.results = {each: cast(DefenceComparison, catalog.recorded(f"sweep-{each}")) for each in _METHODS}
        self._sources = {each: catalog.recorded_source(f"sweep-{each}") for each in _METHODS}
        self.method = menu("Method", list(_METHODS), value=_METHODS[-1], align="center")
        self.epochs = option_slider(SweepSettings, "epochs", "Epochs", value=5, end=20)
        start = pmui.Button(label="Sweep live on mnist-sample", align="center", on_click=self._start)
        self.task = Task(Lane.LONG, "Sweeping")
        self.plots, self.table = PlotRow(len(_METHODS), sizing_mode="stretch_width"), html_pane()
        key = cards.legend(defences.SWEEP_COLOURS.items()) + cards.paragraph(_HOW_TO_READ, "muted")
        self.layout = pn.Column(
            self.plots,
            html_pane(key),
            row(self.method, self.epochs, start),
            self.task,
            self.table,
            sizing_mode="stretch_width",
        )
        self.method.param.watch(self._draw_table, "value")

    def _start(self, _: Any) -> None:
        settings = SweepSettings(
            method=self.method.value, eps=0.3, epochs=self.epochs.value, batch_size=64, test_count=100
        )
        run = run_sweep("mnist-sample", "mnist-sample", settings, device=self.workspace.view.device)
        self.task.start(catalog.resumed(run, settings), lambda result: self._show(result, settings))

    def _show(self, result: DefenceComparison, settings: SweepSettings) -> None:
        self.results[settings.method] = result
        options = options_of(SweepSettings, settings)
        self._sources[settings.method] = call("sweep_pairing", "mnist-sample", "mnist-sample", **options)
        self.refresh()

    def controls(self) -> Controls:
        return values_of(method=self.method)

    def code(self) -> list[str]:
        return [
            *(f"{name.replace('-', '_')} = {each}" for name, each in self._sources.items()),
            self.method.value.replace("-", "_"),
        ]

    def figures(self) -> list[Captioned]:
        return figures_of(*self.results.values())

    def draw(self) -> None:
        self.plots.draw(
            defences.sweep_curves(each).opts(title=f"{name}, {'recorded' if each.command else 'live'}", backend="bokeh")
            for name, each in self.results.items()
        )
        self._draw_table()

    def _draw_table(self, *_: Any) -> None:
        result = self.results[self.method.value]
        self.table.object = defences.attack_table(result) + cards.command(result.command)
