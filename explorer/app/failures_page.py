"""The Failures page: a whole set under the evaluation's worst case."""

import math

import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.call import Answer
from explorer.app.closer_look import CloserLook
from explorer.app.controls import Control
from explorer.app.download import Download
from explorer.app.gallery import Gallery
from explorer.app.page import Page, Section
from explorer.app.places import Charts, Place
from explorer.app.remedies import notes_on, warnings
from explorer.app.sidebar import COUNTS
from explorer.app.state import between
from explorer.app.widgets import by_name, column, html_pane, row
from explorer.app.workspace import ATTACK_CONTROLS, NONE, Workspace
from explorer.attacks.result import AttackResult, EvaluationResult
from explorer.plots import cards, failures
from explorer.plots.style import BLUE, GREY

_INTRODUCTION = (
    "Each image meets a cascade of attacks, and counts as robust at a budget only if it survives them all; bands are "
    "95% intervals. The gallery shows each failure at the smallest budget that broke it. Click one to study it "
    "below and on the other pages."
)
_ORDERS = {"smallest budget": "budget", "margin": "margin", "class": "class"}
_ALL, _ALL_CLASSES = "all", -1


class FailuresSection(Section):
    title = "Failures"
    sidebar = ATTACK_CONTROLS

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        controls, self.evaluating = self.controls, self.status(workspace.evaluating)
        self.count = controls.shared().menu("count", "Evaluate", COUNTS, width=140)
        self.order = controls.menu("order", "Sort by", _ORDERS)
        self.label = controls.menu("class", "Class", {_ALL: _ALL_CLASSES})
        sheets = pmui.Pagination(count=1, size="small", align="center", sibling_count=0, visible=False)
        self.sheet = Control(controls, "sheet", sheets, 0)
        self.counted = controls.buttons("counted", ["Recorded", "Live"], 170)
        self.curve, self.confusions = Charts(live=True, least=330), Charts(least=330)
        self.rates, self.notes, self.summary = html_pane(align="center"), html_pane(), html_pane()
        self.gallery, self.download = Place(Gallery(self._clicked)), Download(self)
        self.closer_look, dims = CloserLook(self), self.evaluating.dims
        self.layout = column(
            dims(row(self.rates, self.counted), row(self.curve, self.summary, self.confusions)),
            self.evaluating.line,
            row(self.count, self.order, self.label, self.sheet, self.download.prepare, self.download.fetch),
            self.download.lines,
            dims(self.gallery, self.notes),
            self.closer_look,
        )

    def _clicked(self, index: int) -> None:
        if not self.workspace.evaluating.is_stale:
            self.workspace.choose({"image": index, "failure": True})

    def draw(self) -> list[Answer]:
        workspace, state, task = self.workspace, self.workspace.state, self.workspace.evaluating
        self.count.read()
        self.count.widget.disabled = workspace.given_result is not None
        live = task.follow(workspace.evaluation(), workspace.loading)
        name = f"evaluate-{state['model']}-{state['norm']}"
        records = [catalog.recorded(name)] if name in catalog.recorded_names() and state["defence"] == NONE else []
        recorded = records[0].value if records else None
        self.counted.widget.visible = recorded is not None and live is not None
        counted = live if self.counted.read() == "Live" or recorded is None else recorded
        # One attack at one budget has no curve, so its summary takes that place.
        single = live if live is not None and not isinstance(live, EvaluationResult) else None
        curves = {GREY: recorded, BLUE: None if single else live}
        self.curve.draw(failures.accuracy_curves, curves)
        self.curve.widget.visible = single is None
        self.summary.param.update(object="" if single is None else cards.summary(single), visible=single is not None)
        self.confusions.draw(failures.confusions, counted)
        self._draw_text(recorded, curves[BLUE])
        self._draw_gallery(live)
        self.download.draw()
        return [*records, *task.shown(), *self.closer_look.draw()]

    def _draw_text(self, recorded: EvaluationResult | None, live: EvaluationResult | None) -> None:
        eps, answer, entries, notes = self.workspace.eps, self.workspace.evaluating.answer, [], ""
        if live is not None and answer is not None:
            images = getattr(answer.call, "arguments", [answer.call])[-1].title
            about = f"{answer.mark}, after {len(live):,} of {images}" if answer.mark else f"Live: {images}"
            entries.append((f"{about}. {failures.accuracy_at(live, eps)}", BLUE))
            notes = "".join(map(cards.paragraph, live.notes)) + warnings(live.warnings)
        if recorded is not None:
            about = f"Recorded: {len(recorded):,} CIFAR-10 test images"
            entries.append((f"{about}. {failures.accuracy_at(recorded, eps)}", GREY))
            notes += notes_on(recorded)
        self.rates.object, self.notes.object = "".join(cards.legend([each]) for each in entries), notes

    def _draw_gallery(self, live: AttackResult | None) -> None:
        task, order, state = self.workspace.evaluating, self.order.read(), self.workspace.state
        self.gallery.widget.selected = state["image"] if self.workspace.is_pinned else -1
        # A link's class or sheet may lie in the part that is still to come.
        is_awaited = task.is_running and {self.label.key, self.sheet.key} & state.asked.keys()
        if live is not None and not task.is_stale and not is_awaited:
            present = {each: index for each, index in by_name(live.classes, [_ALL]).items() if index in live.labels}
            label = self.label.read({_ALL: _ALL_CLASSES} | present, basis=live.classes)
            sheets = math.ceil(len(failures.of_class(live, label, order)) / failures.GALLERY_SIZE)
            allowed = between(0, max(0, sheets - 1), int)
            self.sheet.settle(allowed, basis=(task.call, label, order), count=sheets, visible=sheets > 1)
        self.sheet.widget.visible &= live is not None
        self.gallery.draw(failures.gallery_sheet, live, self.label.value, order, self.sheet.value)


FAILURES = Page("Failures", _INTRODUCTION, [FailuresSection])
