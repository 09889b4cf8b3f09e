"""Models side by side, under weak and strong attacks."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import code
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import PlotRow
from explorer.app.run_chooser import RunChooser, RunSection
from explorer.app.scheduler import Lane
from explorer.app.script import Source, call
from explorer.app.task import Task
from explorer.app.widgets import html_pane, menu, number_field, row
from explorer.app.workspace import Workspace
from explorer.core.progress import Run
from explorer.plots import cards, defences
from explorer.threats.norms import describe_distance
from explorer.training.compare import run_comparison
from explorer.training.comparison import DefenceComparison
from explorer.training.settings import CompareSettings

_RECORDED = {"MNIST": "defences-mnist", "CIFAR-10": "defences-cifar10"}
_LIVE_IMAGES = 100
_HOW_TO_READ = (
    "Logits of the label (blue) and its strongest rival (orange): pairing holds them to the diagonal, and squeezing "
    "shrinks the axes. Beside them, the loss around the first image, where bumps are what stalls a weak attack."
)


class CompareSection(RunSection):
    title = "Side by side"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._drawn: DefenceComparison | None = None
        self._live_code: list[str] = []
        self.runs = RunChooser(_RECORDED, self.refresh)
        self.models = pmui.MultiChoice(label="Models to compare live", sizing_mode="stretch_width", margin=(7, 10))
        self.eps = number_field(CompareSettings, "eps", "Budget ε", width=100)
        start = pmui.Button(label="Compare", align="center", on_click=self._start)
        self.task = Task(Lane.LONG, "Comparing")
        self.table, self.key, self.notes = html_pane(), html_pane(), html_pane()
        self.efforts = PlotRow(2, sizing_mode="stretch_width")
        self.chosen = [menu(label, []) for label in ("Look closer at", "Beside")]
        self.looks = [PlotRow(2) for _ in self.chosen]
        self.layout = pn.Column(
            row(self.runs, self.models, self.eps, start),
            self.task,
            self.table,
            self.key,
            self.efforts,
            row(*self.chosen),
            pn.Row(*self.looks),
            html_pane(cards.paragraph(_HOW_TO_READ, "muted")),
            self.notes,
            sizing_mode="stretch_width",
        )
        for each in self.chosen:
            each.param.watch(self._draw_looks, "value")
        workspace.param.watch(self._list_models, "own_models")
        self._list_models()

    def _list_models(self, *_: Any) -> None:
        self.models.options = self.workspace.model_names()

    def _start(self, _: Any) -> None:
        if not self.models.value:
            self.task.show_error("Choose the models to compare.")
            return
        self.task.start(self._run(list(self.models.value), self.eps.value), self._show, on_partial=self._show)

    def _run(self, names: list[str], eps: str) -> Run[DefenceComparison]:
        settings = CompareSettings.of(eps=eps or None, norm=self.workspace.view.norm)
        models = {name: self.workspace.open_model(name) for name in names}
        images_name = self.workspace.images_to_suit(models[names[0]])
        images = self.workspace.open_images(images_name, models[names[0]])
        sources = ", ".join(f"{name!r}: {self.workspace.model_source(name)}" for name in names)
        source = call(
            "compare_defences", Source("models"), code.first_images(_LIVE_IMAGES), eps=settings.eps, norm=settings.norm
        )
        self._live_code = [
            f"models = {{{sources}}}",
            f"model = models[{names[0]!r}]",
            f"images = {self.workspace.images_source(images_name)}",
            f"result = {source}",
        ]
        return (yield from run_comparison(models, images[:_LIVE_IMAGES], settings))

    def _show(self, result: DefenceComparison) -> None:
        if (
            self._drawn is None
            or (result.model_hashes, result.settings) != (self._drawn.model_hashes, self._drawn.settings)
            or not self.runs.is_live
        ):
            self.runs.show_live(result, self._live_code)

    def controls(self) -> Controls:
        return super().controls() | values_of(closer=self.chosen[0], beside=self.chosen[1])

    def draw(self) -> None:
        if (result := cast(DefenceComparison, self.runs.result)) is self._drawn:
            return
        self._drawn = result
        if not self.runs.is_live:
            self.eps.value = describe_distance("linf", result.settings["eps"])
        self.table.object = defences.attack_table(result)
        self.key.object = cards.legend(defences.model_colours(result).items())
        self.efforts.draw([defences.step_curves(result), defences.restart_curves(result)])
        rows = {name: place for place, name in enumerate(result.models)}
        for chooser, place in zip(self.chosen, (min(1, len(rows) - 1), len(rows) - 1), strict=True):
            chooser.param.update(options=rows, value=place)
        self._draw_looks()
        self.notes.object = (
            cards.paragraph(_attacks_in(result), "muted")
            + cards.warnings(result.warnings)
            + cards.command(result.command)
        )

    def _draw_looks(self, *_: Any) -> None:
        for look, chooser in zip(self.looks, self.chosen, strict=True):
            if self._drawn is not None and chooser.value in range(len(self._drawn.models)):
                look.draw(defences.closer_look(self._drawn, chooser.value, side=135))


def _attacks_in(result: DefenceComparison) -> str:
    text = "Targeted PGD aims the weak attack at a random class, which is easier to survive. "
    if None not in result.surrogates:
        others = f", and the others' on {result.surrogates[-1]}" if len(set(result.surrogates)) > 1 else ""
        text += f"Transfer is PGD-20 made on another model: the first row's on {result.surrogates[0]}{others}. "
    return text + "All together also counts the further steps and restarts."
