"""A search over networks, with a slider for time."""

import json
from collections.abc import Callable
from typing import Any

import panel_material_ui as pmui

from explorer.app.call import Answer, Call
from explorer.app.controls import Control, Controls
from explorer.app.gallery import Gallery
from explorer.app.page import figure_of
from explorer.app.places import Charts, Place
from explorer.app.runs import Runs, RunSection
from explorer.app.scheduler import Lane
from explorer.app.share import as_download
from explorer.app.state import between, one_of
from explorer.app.widgets import button, choices, column, row
from explorer.app.workspace import Workspace
from explorer.nas.result import SearchResult
from explorer.nas.settings import SearchSettings
from explorer.plots import bandit, cards, cells
from explorer.plots.dispatch import captioned
from explorer.plots.figure_files import Captioned

_RECORDED = {"MNIST": "search-mnist", "CIFAR-10": "search-cifar10"}


class NetworksSection(RunSection):
    title = "Networks"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, "Searching", _RECORDED)
        controls = self.controls
        self.rule = controls.menu("rule", "Rule", choices(SearchSettings, "rule"))
        self.rounds = controls.option("rounds", "Rounds T", SearchSettings, "rounds", end=6, min_width=110)
        self.seed = controls.option("seed", "Seed", SearchSettings, "seed", start=0, end=20, min_width=90)
        self.baselines = Control(
            controls, "baselines", pmui.Checkbox(label="Baselines too", size="small", align="center"), False
        )
        self.time, self.edge = controls.slider("time", "Evaluation", 1, 1, 2), f"{self.title}.edge"
        controls.keys.append(self.edge)
        self.heading, self.overview, self.notes = Place(), Place(Gallery(self._edge_clicked)), Place()
        self.bands, self.curves = Charts(live=True, least=330), Charts(2, live=True, least=200)
        self.table, self.graph = Place(min_width=400, max_width=470), Place(width=270)
        self.layout = column(
            row(self.rule, self.rounds, self.seed, self.baselines, self.running.starter("Search on MNIST")),
            self.running.line,
            row(self.runs, self.time, button("Save as JSON", self._save, outlined=True)),
            self.running.dims(
                self.heading, self.overview, row(self.bands, self.table), row(self.graph, self.curves), self.notes
            ),
        )

    def _edge_clicked(self, index: int) -> None:
        self.workspace.choose({self.edge: index})

    def _save(self) -> None:
        """The architecture on screen, which before the search's end is that of the leaders."""
        result = self.answers[0].value.after(self.time.value)
        name = "architecture" if len(result.history) == result.total_evaluations else f"leaders-after-{self.time.value}"
        self.workspace.send(as_download(f"{name}.json", json.dumps(result.design, indent=2).encode()))

    def draw(self) -> list[Answer]:
        workspace, state = self.workspace, self.workspace.state
        options = {"rule": self.rule.read(), "rounds": self.rounds.read(), "seed": self.seed.read()}
        options |= {
            "baselines": self.baselines.settle(one_of([False, True])),
            "device": workspace.device_option,
        }
        answer = self.offer(Call("search", "mnist-sample", **options))
        whole, count = answer.value, len(answer.value.history)
        time = self.time.read(count, basis=(self.runs.menu.value, self.running.task.answer_count), end=count)
        if time == count:
            # At its end, the slider goes along with a running search.
            state.forget(self.time.key)
        self.overview.widget.selected = state.settle(self.edge, between(0, len(whole.edges) - 1, int), 0)
        edge = whole.edges[state[self.edge]]
        self.heading.draw(_at, whole, time, cells.heading)
        self.overview.draw(_at, whole, time, cells.overview)
        self.bands.draw(_at, whole, time, bandit.edge_bands, edge)
        self.table.draw(_at, whole, time, cells.edge_table, edge)
        self.graph.draw(_at, whole, time, cells.cell_graph, edge)
        self.curves.draw(_at, whole, time, bandit.progress_curves)
        self.notes.draw(_notes, whole)
        return [answer]

    def figures(self) -> list[Captioned]:
        (answer,) = self.answers
        return [
            figure_of(answer, captioned(answer.value.after(self.time.value), rows=[self.workspace.state[self.edge]]))
        ]


def search_runs(controls: Controls, workspace: Workspace) -> Runs:
    """The Search page's own menu of runs, for another page."""
    task = workspace.tasks.get(f"{NetworksSection.title}: Searching", Lane.LONG, "Searching")
    return Runs(controls, task, _RECORDED, f"{NetworksSection.title}.run", "Search")


def _at(whole: SearchResult, time: int, make: Callable[..., Any], *arguments: Any) -> Any:
    return make(whole.after(time), *arguments)


def _notes(result: SearchResult) -> str:
    text = f"The reward is {result.reward_name}. To train this architecture, choose it under Defend, Train."
    return cards.legend(bandit.reward_key(result)) + cards.paragraph(text, "muted") + cards.command(result.command)
