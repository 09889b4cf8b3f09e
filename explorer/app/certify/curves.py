"""Certified accuracy against radius: recorded runs, live ones and published logs together."""

from dataclasses import replace
from functools import partial

from explorer.app import catalog
from explorer.app.call import Answer, Call, Upload
from explorer.app.certify.controls import SmoothingControls
from explorer.app.page import Section
from explorer.app.places import Charts, Place
from explorer.app.remedies import warnings
from explorer.app.scheduler import Lane
from explorer.app.task import STOPPED_EARLY, UNFINISHED, Phase
from explorer.app.widgets import column, row, upload_button
from explorer.app.workspace import Workspace
from explorer.plots import cards, certificates
from explorer.plots.figure_files import Captioned

_RADII = (0, 0.25, 0.5, 0.75)
_HOW_TO_READ = (
    "Bands are 95% intervals, and dotted lines the most that n draws can certify. The dashed envelope takes the best "
    "whole curve at each radius, but leaves out one that has under 100 images and under half as many as another. A "
    "live run stops drawing once 0, σ, 2σ and 3σ are decided, so its curve is a lower bound that only rises."
)


class CurvesSection(Section):
    title = "Curves"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        recorded = map(catalog.recorded, catalog.recorded_names("certify-"))
        self.recorded = {
            f"Recorded: {each.value.model_name}, σ = {each.value.settings['sigma']:g}": each for each in recorded
        }
        self.smoothing = SmoothingControls(self, draws=10_000)
        first = [each for each in self.recorded if "cifar10" in each]
        self.shown = self.controls.several("curves", "Curves", self.recorded.keys(), first)
        self.certifying, self.reading = self.work(Lane.LONG, "Certifying"), self.work(Lane.LOADING, "Reading")
        for each in (self.certifying, self.reading):
            # Each curve keeps its own name, which says what it answers, so none goes out of date.
            each.is_on_show, each.task.on_answer = False, partial(_add, workspace, self.shown.key)
        self._asked: object = None
        self.plot, self.table, self.notes = Charts(live=True), Place(), Place()
        self.layout = column(
            row(*self.smoothing.parts, self.certifying.starter("Certify the images")),
            self.certifying.line,
            self.plot,
            self.table,
            row(self.shown, upload_button("Add a published log", self.upload)),
            self.reading.line,
            self.notes,
        )

    def upload(self, files: list[Upload]) -> None:
        self.reading.task.offer(Call("load_result", files[0]).called(title=f"Log: {files[0].name}"))
        self.reading.start()

    def draw(self) -> list[Answer]:
        self.smoothing.read()
        decided = [round(each * self.smoothing.sigma.value, 9) for each in range(4)]
        self.certifying.task.offer(self.smoothing.call("certify", self.workspace.images, decide_at=decided))
        known = self.recorded | self.workspace.curves
        self.curves = {_marked(name, known[name]): known[name] for name in self.shown.read(known.keys())}
        # No control mends a refused log, but its error must not outstay what the visitor does next.
        asked, self._asked = self._asked, (self.certifying.task.wanted, list(self.curves))
        if asked != self._asked and self.reading.task.phase is Phase.FAILED:
            self.reading.task.reset()
        self.results, names = [each.value for each in self.curves.values()], list(self.curves)
        self.plot.draw(certificates.certified_curves, self.results, names=names, height=280)
        self.table.draw(certificates.certificate_table, self.results, _RADII, names)
        self.notes.draw(_notes, self.curves)
        return [replace(each, call=each.call.called("curve")) for each in self.curves.values()]

    def figures(self) -> list[Captioned]:
        figure = certificates.certified_curves(self.results, names=list(self.curves), legend=True)
        return [Captioned("Certified accuracy in L2", figure)] if self.curves else []


def _add(workspace: Workspace, key: str, answer: Answer) -> None:
    """Only the same call takes a curve's place, and that goes on from it."""
    curves, call, result = workspace.curves, answer.call, answer.value
    assert isinstance(call, Call)
    if not (name := next((name for name, each in curves.items() if each.call == call), "")):
        name = call.title or _live_name(call)
        name += f" ({len(curves) + 1})" * (name in curves)
    if name not in curves or curves[name].mark != UNFINISHED:
        workspace.state.choose(key, [*workspace.state[key], name])
    is_part = not answer.mark and not result.finished
    curves[name] = replace(answer, mark=STOPPED_EARLY) if is_part else answer


def _live_name(call: Call) -> str:
    model, images = call.arguments
    return f"Live: {model.title}, σ = {call.options['sigma']:g}, n ≤ {call.options['n']:,}, {images.title}"


def _marked(name: str, curve: Answer) -> str:
    return f"{name} ({curve.mark.lower()})" if curve.mark else name


def _notes(curves: dict[str, Answer]) -> str:
    results = [each.value for each in curves.values()]
    notes = [_HOW_TO_READ, *(f"{each.description}." for each in results)]
    if not all(each.labelled for each in results):
        notes.append("Without labels, a curve is agreement with the model's own clean prediction.")
    if any(each.mark for each in curves.values()):
        notes.append("In an unfinished curve, images count only for what has been proven so far.")
    doubts = warnings(dict.fromkeys(warning for each in results for warning in each.warnings))
    return doubts + cards.paragraph(" ".join(notes), "muted") + "".join(cards.command(each.command) for each in results)
