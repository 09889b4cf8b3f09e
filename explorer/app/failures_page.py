"""The Failures page: a whole set under the evaluation's worst case."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog, code
from explorer.app.closer_look import CloserLook
from explorer.app.download import Download
from explorer.app.gallery import Gallery
from explorer.app.link import Controls, values_of
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page, figures_of
from explorer.app.scheduler import Lane
from explorer.app.script import call
from explorer.app.task import Task
from explorer.app.widgets import html_pane, introduction, menu
from explorer.app.workspace import Workspace
from explorer.attacks.evaluate import run_evaluation
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.attacks.settings import EvaluateSettings
from explorer.plots import cards, failures
from explorer.plots.figure_files import Captioned
from explorer.plots.style import BLUE, GREY

_INTRODUCTION = (
    "Each image meets a cascade of attacks, and counts as robust at a budget only if it survives them all; bands are "
    "95% intervals. The gallery shows each failure at the smallest budget that broke it. Click one to study it "
    "below and on the other pages."
)
# In multiples of the usual budget. Undefended models fall within the first three.
_BUDGETS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 3 / 2, 2)
_COUNTS = {"the first 20": 20, "the first 100": 100, "all": 10**9}
_ORDERS = {"smallest budget": "budget", "margin": "margin", "class": "class"}
_ALL_CLASSES = -1
_GALLERY_SIZE = 20


class FailuresPage(Page):
    title = "Failures"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.live: AttackResult | None = None
        self._evaluated: object = None
        self._drawn: object = None
        self.count = menu("Evaluate", _COUNTS, value=20, width=150, sizing_mode=None)
        self.order = menu("Sort by", _ORDERS)
        self.label = menu("Class", {"all": _ALL_CLASSES})
        self.sheet = pmui.Pagination(count=1, size="small", align="center", sibling_count=0, visible=False)
        self.counted = pmui.RadioButtonGroup(options=["Recorded", "Live"], width=170, size="small", align="center")
        self.task, self.download = Task(Lane.LONG, "Evaluating"), Download()
        self.curve = LivePlot(failures.accuracy_curves({GREY: None, BLUE: None}))
        self.confusions = pn.pane.HoloViews(linked_axes=False, sizing_mode="stretch_width")
        self.key, self.notes = html_pane(align="center"), html_pane()
        self.summary = html_pane(visible=False)
        self.gallery = Gallery(sizing_mode="stretch_width", margin=(0, 10))
        self.closer_look = CloserLook(workspace)
        wide = {"sizing_mode": "stretch_width"}
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            pn.Row(self.key, self.counted, **wide),
            pn.Row(self.curve, self.summary, self.confusions, **wide),
            self.task,
            pn.Row(self.count, self.order, self.label, self.sheet, self.download, **wide),
            self.download.task,
            self.gallery,
            self.notes,
            self.closer_look,
            **wide,
        )
        for widget in (self.count, self.order, self.label, self.sheet, self.counted):
            widget.param.watch(self.refresh, "value")
        self.gallery.param.watch(self._chosen, "selected")
        # Also while the page is off screen, where nobody would see the outcome.
        workspace.param.watch(lambda _: self.task.stop(), "subject")
        workspace.param.watch(self.refresh, ["subject", "attack"])

    def controls(self) -> Controls:
        return values_of(count=self.count, order=self.order, counted=self.counted, attribution=self.closer_look.method)

    def code(self) -> list[str]:
        workspace, lines = self.workspace, code.attack_lines(self.workspace)
        lines.append("landscape = ex.loss_landscape(model, adv)")
        lines.append(
            f"maps = {call('attributions', code.MODEL, code.ADVERSARIAL, method=self.closer_look.method.value)}"
        )
        if self._recorded() is not None:
            lines.append(f"recorded = {catalog.recorded_source(self._recorded_name())}")
        if self.live is not None:
            if self.live is not workspace.pinned:
                lines.append(f"whole = {code.whole_set_source(workspace, self.live)}")
            lines.append(f"whole.failures.sorted_by({self.order.value!r})")
        return lines

    def figures(self) -> list[Captioned]:
        return figures_of(self._recorded(), self.live)

    def draw(self) -> None:
        workspace = self.workspace
        wanted = workspace.subject, workspace.view.norm, self.count.value
        if wanted != self._evaluated:
            self._evaluated = wanted
            self._evaluate()
        recorded = self._recorded()
        self.counted.visible = recorded is not None and self.live is not None
        counted = self.live if recorded is None or self.counted.value == "Live" else recorded
        if (self.live, recorded, counted) != self._drawn:
            self._drawn = self.live, recorded, counted
            self._draw_plots(recorded, counted)
        self._draw_gallery()
        self.closer_look.draw()

    def _recorded(self) -> EvaluationResult | None:
        name = self._recorded_name()
        return cast(EvaluationResult, catalog.recorded(name)) if name in catalog.recorded_names() else None

    def _recorded_name(self) -> str:
        return f"evaluate-{self.workspace.view.model}-{self.workspace.view.norm}"

    def _evaluate(self) -> None:
        subject, norm = self.workspace.subject, self.workspace.view.norm
        self.task.stop()
        self.live = self.workspace.given_attack
        self.download.offer(subject, self.live)
        self.count.disabled = self.live is not None
        if subject is not None and self.live is None:
            budgets = [share * subject.usual_budget(norm) for share in _BUDGETS]
            run = run_evaluation(
                subject.model, subject.images[: self.count.value], EvaluateSettings(norm=norm), eps=budgets
            )
            run = catalog.resumed(run, "evaluation", subject.model.identity(), subject.images.content_hash(), budgets)
            self.task.start(run, self._show, on_partial=self._show)

    def _show(self, result: AttackResult) -> None:
        if self.live is None or len(result) != len(self.live):
            self.live = result
            self.download.offer(self.workspace.subject, result)
            self.refresh()

    def _draw_plots(self, recorded: EvaluationResult | None, counted: AttackResult | None) -> None:
        live = self.live if isinstance(self.live, EvaluationResult) else None
        self.curve.draw(failures.accuracy_curves({GREY: recorded, BLUE: live}))
        self.confusions.object = None if counted is None else failures.confusions(counted)
        entries = [] if recorded is None else [(f"Recorded: {len(recorded):,} CIFAR-10 test images", GREY)]
        if live is not None:
            entries.append((f"Live: {len(live):,} images of {self.workspace.view.images}", BLUE))
        self.key.object = cards.legend(entries)
        # One attack at one budget has no curve, so its summary takes that place.
        single = self.live if live is None else None
        self.summary.param.update(object="" if single is None else cards.summary(single), visible=single is not None)
        self.curve.set_visible(single is None)
        notes = "" if live is None else "".join(map(cards.paragraph, live.notes)) + cards.warnings(live.warnings)
        self.notes.object = notes + (
            "" if recorded is None else cards.warnings(recorded.warnings) + cards.command(recorded.command)
        )

    def _draw_gallery(self) -> None:
        if self.live is None:
            self.gallery.markup = ""
            return
        found = self.live.failures
        fallen = len(found)
        labels = {"all": _ALL_CLASSES} | {found.classes[each]: each for each in found.labels.unique().tolist()}
        label = self.label.value if self.label.value in labels.values() else _ALL_CLASSES
        self.label.param.update(options=labels, value=label)
        found = (found if label == _ALL_CLASSES else found.of_class(label)).sorted_by(self.order.value)
        sheets = max(1, -(-len(found) // _GALLERY_SIZE))
        sheet = min(self.sheet.value or 0, sheets - 1)
        self.sheet.param.update(count=sheets, visible=sheets > 1, value=sheet)
        first = sheet * _GALLERY_SIZE
        missed = int(self.live.already_wrong.sum())
        self.gallery.markup = cards.gallery(found[first : first + _GALLERY_SIZE]) + cards.paragraph(
            f"{fallen} of {len(self.live)} images fall. Wrong from the start: {missed}.",
            "muted",
        )

    def _chosen(self, event: Any) -> None:
        if self.live is not None and 0 <= event.new < len(self.live):
            self.workspace.pin(self.live, event.new)
