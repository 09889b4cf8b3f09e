"""The Search page: the bandit's bounds on every operation, as the search runs."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.widgets import html_pane, introduction, option_slider
from explorer.app.workspace import Workspace
from explorer.nas.result import SearchResult
from explorer.nas.search import run_search
from explorer.nas.settings import SearchSettings
from explorer.plots import bandit, cards

_INTRODUCTION = (
    "Each edge of a network must choose one of nine operations (Chen et al., 2020). The search trains most often "
    "those with a low lower bound (LCB), to give them a fair trial, and now and then prunes (×) the one with the "
    "lowest upper bound (UCB). Bands are exploration scores around recent rewards, not confidence intervals."
)


class SearchPage(Page):
    title = "Search"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.result = cast(SearchResult, catalog.recorded("search"))
        self.rounds = option_slider(SearchSettings, "rounds", "Rounds T", end=6)
        self.exploration = option_slider(SearchSettings, "exploration", "Exploration", end=1, step=0.05)
        self.seed = option_slider(SearchSettings, "seed", "Seed", start=0, end=20)
        start = pmui.Button(label="Search on mnist-sample", align="center", on_click=self._start)
        self.task = Task(Lane.LONG, "Searching")
        self.bands = {edge: LivePlot(bandit.edge_bands(self.result, edge)) for edge in self.result.edges}
        self.rewards = LivePlot(bandit.reward_curve(self.result))
        self.source, self.findings = html_pane(), html_pane()
        plots = list(self.bands.values())
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            pn.Row(self.rounds, self.exploration, self.seed, start, sizing_mode="stretch_width"),
            self.task,
            self.source,
            *(
                pn.Row(*plots[first : first + 3], sizing_mode="stretch_width")
                for first in range(0, len(plots), 3)
            ),
            pn.Row(self.rewards, self.findings, sizing_mode="stretch_width"),
            sizing_mode="stretch_width",
        )
        self._drawn = self.result

    def _start(self, _: Any) -> None:
        settings = SearchSettings(
            rounds=self.rounds.value, exploration=self.exploration.value, seed=self.seed.value
        )
        run = run_search("mnist-sample", settings, self.workspace.view.device)
        self.task.start(run, self._show, on_partial=self._show)

    def _show(self, result: SearchResult) -> None:
        self.result = result
        self.refresh()

    def draw(self) -> None:
        result = self.result
        if result is not self._drawn:
            self._drawn = result
            for edge, plot in self.bands.items():
                plot.show(bandit.edge_bands(result, edge))
            self.rewards.show(bandit.reward_curve(result))
        run = "Recorded run" if result.command else "Live run"
        left = result.operations_left ** len(result.edges)
        state = f"{run}: {len(result.history)} of {result.total_evaluations} evaluations, {left:,} left"
        state += f" of {len(result.operations) ** len(result.edges):,} architectures."
        self.source.object = cards.paragraph(state, "heading") + cards.legend(
            bandit.operation_colours(result).items()
        )
        rows = [
            [bandit.edge_title(edge), result.architecture[edge], result.best_visited[edge]]
            for edge in result.edges
        ]
        header = ["Edge", "Kept" if left == 1 else "Leading", "In the best reward"]
        self.findings.object = cards.table(header, rows) + cards.command(result.command)
