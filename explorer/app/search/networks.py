"""A search over networks, with a slider for time."""

import json
from functools import lru_cache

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
# The same object each time, so that it is not drawn again.
_after = lru_cache(maxsize=8)(SearchResult.after)


class NetworksSection(RunSection):
    title = "Networks"
    activity, recorded = "Searching", _RECORDED

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        controls = self.controls
        self.rule = controls.menu("rule", "Rule", choices(SearchSettings, "rule"))
        self.rounds = controls.option(SearchSettings, "rounds", "rounds", "Rounds T", end=6, min_width=110)
        self.seed = controls.option(SearchSettings, "seed", "seed", "Seed", start=0, end=20, min_width=90)
        tick = pmui.Checkbox(label="Baselines too", size="small", align="center")
        self.baselines = Control(controls, "baselines", tick, False)
        self.time, self.edge = controls.slider("time", "Evaluation", 1, 1, 2), f"{self.title}.edge"
        controls.keys.append(self.edge)
        self.overview = Place(Gallery(lambda index: workspace.choose({self.edge: index})))
        self.heading, self.notes = Place(), Place()
        self.bands, self.curves = Charts(live=True, least=330), Charts(2, live=True, least=200)
        self.table, self.graph = Place(min_width=400, max_width=470), Place(width=270)
        charts = row(self.bands, self.table), row(self.graph, self.curves)
        self.layout = column(
            row(self.rule, self.rounds, self.seed, self.baselines, self.running.starter("Search on MNIST")),
            self.running.line,
            row(self.runs, self.time, button("Save as JSON", self._save, outlined=True)),
            self.running.dims(self.heading, self.overview, *charts, self.notes),
        )

    def _save(self) -> None:
        """The architecture on screen, which before the search's end is that of the leaders."""
        result = self.answers[0].value
        name = "architecture" if len(result.history) == result.total_evaluations else f"leaders-after-{self.time.value}"
        self.workspace.send(as_download(f"{name}.json", json.dumps(result.design, indent=2).encode()))

    def draw(self) -> list[Answer]:
        workspace, state = self.workspace, self.workspace.state
        options = {"rule": self.rule.read(), "rounds": self.rounds.read(), "seed": self.seed.read()}
        options["baselines"] = self.baselines.settle(one_of([False, True]))
        answer = self.offer(Call("search", "mnist-sample", **options, device=workspace.device_option))
        whole, count = answer.value, len(answer.value.history)
        time = self.time.read(count, basis=(self.runs.menu.value, self.running.task.answer_count), end=count)
        if time == count:
            # At its end, the slider goes along with a running search.
            state.forget(self.time.key)
        self.overview.widget.selected = state.settle(self.edge, between(0, len(whole.edges) - 1, int), 0)
        edge = whole.edges[state[self.edge]]
        result = _after(whole, time)
        self.heading.draw(cells.heading, result)
        self.overview.draw(cells.overview, result)
        self.bands.draw(bandit.edge_bands, result, edge)
        self.table.draw(cells.edge_table, result, edge)
        self.graph.draw(cells.cell_graph, result, edge)
        self.curves.draw(bandit.progress_curves, result)
        self.notes.draw(_notes, whole)
        replayed = Call(SearchResult.after, answer.call, time).called("replayed")
        return [answer if time == count else Answer(replayed, result, answer.mark)]

    def figures(self) -> list[Captioned]:
        return [
            figure_of(each, *captioned(each.value, rows=[self.workspace.state[self.edge]])) for each in self.answers
        ]


def search_runs(controls: Controls, workspace: Workspace) -> Runs:
    """The Search page's own menu of runs, for another page."""
    task = workspace.tasks.get(f"{NetworksSection.title}: Searching", Lane.LONG, "Searching")
    return Runs(controls, task, _RECORDED, f"{NetworksSection.title}.run", "Search")


def _notes(result: SearchResult) -> str:
    text = f"The reward is {result.reward_name}. To train this architecture, choose it under Defend, Train."
    return cards.legend(bandit.reward_key(result)) + cards.paragraph(text, "muted") + cards.command(result.command)
