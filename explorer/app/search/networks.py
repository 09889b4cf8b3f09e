"""A search over networks, with a slider for time."""

import io
import json
from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.gallery import Gallery
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.run_chooser import RunChooser
from explorer.app.scheduler import Lane
from explorer.app.script import call, options_of
from explorer.app.task import Task
from explorer.app.widgets import html_pane, option_menu, option_slider, row
from explorer.app.workspace import Workspace
from explorer.nas.result import SearchResult
from explorer.nas.search import run_search
from explorer.nas.settings import SearchSettings
from explorer.plots import bandit, cards, cells
from explorer.plots.dispatch import captioned
from explorer.plots.figure_files import Captioned


class NetworksSection(Page):
    title = "Networks"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.runs = RunChooser({"MNIST": "search-mnist", "CIFAR-10": "search-cifar10"}, self._run_changed)
        result = cast(SearchResult, self.runs.result)
        self.edge, count = result.edges[0], len(result.history)
        self.time = pmui.IntSlider(
            label="Evaluation",
            start=1,
            end=count,
            value=count,
            size="small",
            sizing_mode="stretch_width",
            margin=(2, 14),
        )
        self.rule = option_menu(SearchSettings, "rule", "Rule")
        self.rounds = option_slider(SearchSettings, "rounds", "Rounds T", end=6)
        self.seed = option_slider(SearchSettings, "seed", "Seed", start=0, end=20)
        self.baselines = pmui.Checkbox(label="Baselines too", size="small", align="center")
        start = pmui.Button(label="Search on MNIST", align="center", on_click=self._start)
        self.save = pmui.FileDownload(
            callback=self._as_json,
            filename="architecture.json",
            label="Save as JSON",
            variant="outlined",
            size="small",
            align="center",
        )
        self.task = Task(Lane.LONG, "Searching")
        self.overview = Gallery(sizing_mode="stretch_width", margin=(0, 10))
        self.bands = LivePlot(bandit.edge_bands(result, self.edge))
        self.rewards, self.space = LivePlot(bandit.reward_curves(result)), LivePlot(bandit.space_curve(result))
        self.state, self.key, self.notes = html_pane(), html_pane(), html_pane()
        self.table, self.graph = html_pane(sizing_mode=None, width=470), html_pane(sizing_mode=None, width=310)
        self.layout = pn.Column(
            row(self.rule, self.rounds, self.seed, self.baselines, start),
            self.task,
            row(self.runs, self.time, self.save),
            self.state,
            self.overview,
            row(self.bands, self.table),
            row(self.graph, self.rewards, self.space),
            self.key,
            self.notes,
            sizing_mode="stretch_width",
        )
        self.time.param.watch(self.refresh, "value")
        self.overview.param.watch(self._edge_chosen, "selected")

    def _start(self, _: Any) -> None:
        settings = SearchSettings(
            rule=self.rule.value, rounds=self.rounds.value, seed=self.seed.value, baselines=self.baselines.value
        )
        device = self.workspace.view.device
        run = catalog.resumed(run_search("mnist-sample", settings=settings, device=device), settings, device)
        show = self.runs.shower([f"result = {call('search', 'mnist-sample', **options_of(SearchSettings, settings))}"])
        self.task.start(run, show, on_partial=show)

    def _as_json(self) -> io.BytesIO:
        return io.BytesIO(json.dumps(self.workspace.design, indent=2).encode())

    def _run_changed(self) -> None:
        count = len(cast(SearchResult, self.runs.result).history)
        if self.time.value == count:
            self.refresh()
        self.time.param.update(end=max(count, 2), value=count)

    def _edge_chosen(self, event: Any) -> None:
        edges = cast(SearchResult, self.runs.result).edges
        if 0 <= event.new < len(edges) and edges[event.new] != self.edge:
            self.edge = edges[event.new]
            self.refresh()

    def controls(self) -> Controls:
        return values_of(run=self.runs.menu, time=self.time) | {"edge": self.overview.param.selected}

    def code(self) -> list[str]:
        row = self._shown().edges.index(self.edge)
        return [*self.runs.code(), f"result.after({self.time.value}).plot(rows=[{row}])"]

    def figures(self) -> list[Captioned]:
        result = self._shown()
        return [captioned(result, rows=[result.edges.index(self.edge)])]

    def _shown(self) -> SearchResult:
        whole = cast(SearchResult, self.runs.result)
        return whole.after(min(self.time.value or 1, len(whole.history)))

    def draw(self) -> None:
        result = self._shown()
        self.edge = self.edge if self.edge in result.edges else result.edges[0]
        self.workspace.design = cast(SearchResult, self.runs.result).design
        power = str(len(result.edges)).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
        left = f"{result.operations_left}{power * (result.operations_left > 1)} of {len(result.operations)}{power}"
        self.state.object = cards.paragraph(f"{result.summary()[0]}; {left} architectures left.", "heading")
        self.overview.param.update(markup=cells.overview(result), selected=result.edges.index(self.edge))
        self.bands.draw(bandit.edge_bands(result, self.edge))
        self.table.object, self.graph.object = cells.edge_table(result, self.edge), cells.cell_graph(result, self.edge)
        self.rewards.draw(bandit.reward_curves(result))
        self.space.draw(bandit.space_curve(result))
        self.key.object = cards.legend(bandit.reward_key(result)) + cards.paragraph(
            f"The reward is {result.reward_name}.", "muted"
        )
        self.notes.object = cards.paragraph(
            "To train this architecture, choose it under Defend, Train.", "muted"
        ) + cards.command(result.command)
