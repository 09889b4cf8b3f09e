"""A bandit whose arms are known, which answers at once to its sliders."""

import panel as pn

from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page, figures_of
from explorer.app.scheduler import Lane
from explorer.app.script import Source, call, options_of
from explorer.app.task import Task
from explorer.app.widgets import html_pane, menu, option_slider, row
from explorer.app.workspace import Workspace
from explorer.calls import start
from explorer.nas.result import RULE_NAMES, SearchResult
from explorer.nas.settings import SearchSettings
from explorer.nas.toy import MEANS, Toy
from explorer.plots import bandit, cards, cells
from explorer.plots.figure_files import Captioned


class ToySection(Page):
    title = "Known arms"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.sliders = {
            "rule": menu("Rule", {RULE_NAMES[each]: each for each in ("published", "tuned")}, align="center"),
            "rounds": option_slider(SearchSettings, "rounds", "Rounds T", end=10),
            "smoothing": option_slider(SearchSettings, "smoothing", "Lambda", value=0.7, start=0.05, step=0.05),
            "exploration": option_slider(SearchSettings, "exploration", "Exploration", value=1, end=1, step=0.01),
            "noise": option_slider(SearchSettings, "noise", "Reward noise", value=0.05, end=0.2, step=0.01),
            "seed": option_slider(SearchSettings, "seed", "Seed", start=0, end=20),
        }
        self.task = Task(Lane.QUICK, "Searching")
        self.shown: SearchResult | None = None
        self.plots: list[LivePlot] = []
        self.state, self.key, self.table = html_pane(), html_pane(), html_pane(sizing_mode=None, width=470)
        self._rows, widgets = (row(self.table), row()), list(self.sliders.values())
        self.layout = pn.Column(
            row(*widgets[:3]),
            row(*widgets[3:]),
            self.task,
            self.state,
            *self._rows,
            self.key,
            sizing_mode="stretch_width",
        )
        for widget in widgets:
            widget.param.watch(self.refresh, "value")

    def controls(self) -> Controls:
        return values_of(**{f"toy_{name}": each for name, each in self.sliders.items()})

    def code(self) -> list[str]:
        source = call(
            "search",
            Source("reward_of"),
            edges=["arm"],
            operations=Source("list(means)"),
            **options_of(SearchSettings, self._settings()),
        )
        return [f"means = {MEANS}", 'reward_of = lambda found: means[found["arm"]]', f"result = {source}", "result"]

    def figures(self) -> list[Captioned]:
        return figures_of(self.shown)

    def _settings(self) -> SearchSettings:
        options = {name: widget.value for name, widget in self.sliders.items()}
        return SearchSettings.of(
            **options | ({"smoothing": None} if options["rule"] == "tuned" else {}), baselines=True
        )

    def draw(self) -> None:
        settings = self._settings()
        self.sliders["smoothing"].disabled = settings.rule == "tuned"
        self.task.start(start("search", Toy(settings), **settings.as_dict()), self._show)

    def _show(self, result: SearchResult) -> None:
        self.shown = result
        figures = bandit.edge_bands(result, "arm", height=260), bandit.reward_curves(result, height=200)
        for plot, figure in zip(self.plots, figures, strict=False):
            plot.draw(figure)
        if not self.plots:
            self.plots = [LivePlot(each) for each in figures]
            for place, plot in zip(self._rows, self.plots, strict=True):
                place.insert(0, plot)
        self.key.object = cards.legend(bandit.reward_key(result))
        others = (f"{RULE_NAMES[rule]}: {each['true_reward']:.2f}." for rule, each in result.baselines.items())
        outcome = f"{result.rule_name} keeps the arm with mean {result.true_reward:.2f}; the best has 0.60."
        self.state.object = cards.paragraph(outcome, "heading") + cards.paragraph(
            f"With as many evaluations: {' '.join(others)}"
        )
        self.table.object = cells.edge_table(result, "arm")
