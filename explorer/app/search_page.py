"""The Search page: the bandit's bounds on every operation, as the search runs."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.widgets import html_pane, introduction, menu, option_slider
from explorer.app.workspace import Workspace
from explorer.nas.result import SearchResult
from explorer.nas.search import run_search
from explorer.nas.settings import SearchSettings
from explorer.plots import bandit, cards

_INTRODUCTION = (
    "Each edge of a network picks one of nine operations (Chen et al., 2020). Those with a low lower bound (LCB) "
    "are trained most, for a fair trial; at intervals the one with the lowest upper bound (UCB, the orange line) "
    "is pruned. The bands are exploration scores, not confidence intervals."
)


class SearchPage(Page):
    title = "Search"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.result = cast(SearchResult, catalog.recorded("search"))
        self.rounds = option_slider(SearchSettings, "rounds", "Rounds T", end=6)
        self.exploration = option_slider(SearchSettings, "exploration", "Exploration", end=1, step=0.05)
        self.seed = option_slider(SearchSettings, "seed", "Seed", start=0, end=20)
        start = pmui.Button(label="Search on MNIST", align="center", on_click=self._start)
        self.task = Task(Lane.LONG, "Searching")
        edges = {bandit.edge_title(each): each for each in self.result.edges}
        self.edge = menu("Edge", edges, align="center")
        self.bands = LivePlot(bandit.edge_bands(self.result, self.edge.value))
        self.latest = LivePlot(bandit.latest_bounds(self.result, self.edge.value), width=250)
        self.rewards = LivePlot(bandit.reward_curve(self.result))
        self.state, self.table = html_pane(), html_pane()
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            pn.Row(self.edge, self.rounds, self.exploration, self.seed, start, sizing_mode="stretch_width"),
            self.task,
            self.state,
            pn.Row(self.bands, self.latest, sizing_mode="stretch_width"),
            self.table,
            self.rewards,
            sizing_mode="stretch_width",
        )
        self.edge.param.watch(self.refresh, "value")

    def _start(self, _: Any) -> None:
        settings = SearchSettings(rounds=self.rounds.value, exploration=self.exploration.value, seed=self.seed.value)
        run = run_search("mnist-sample", settings, self.workspace.view.device)
        self.state.object = cards.paragraph("Warming up the shared weights; the last run is still shown.", "heading")
        self.task.start(run, self._show, on_partial=self._show, on_failure=self.refresh)

    def _show(self, result: SearchResult) -> None:
        self.result = result
        self.refresh()

    def draw(self) -> None:
        result = self.result
        self.bands.draw(bandit.edge_bands(result, self.edge.value))
        self.latest.draw(bandit.latest_bounds(result, self.edge.value))
        self.rewards.draw(bandit.reward_curve(result))
        left, space = (count ** len(result.edges) for count in (result.operations_left, len(result.operations)))
        state = (
            f"{'Recorded' if result.command else 'Live'} run: {len(result.history)} of "
            f"{result.total_evaluations} evaluations; {left:,} of {space:,} architectures left."
        )
        self.state.object = cards.paragraph(state, "heading")
        self.table.object = cards.table(*bandit.bounds_table(result)) + cards.command(result.command)
