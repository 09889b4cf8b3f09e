"""The Certify page: certified accuracy against radius, growing as images finish."""

from typing import Any, cast

import panel as pn
import panel_material_ui as pmui

from explorer.app import catalog
from explorer.app.live_plot import LivePlot
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.task import Task
from explorer.app.widgets import html_pane, introduction, menu, option_slider
from explorer.app.workspace import Subject, Workspace
from explorer.core.progress import Run
from explorer.data.load import load_images
from explorer.plots import cards
from explorer.plots.curves import certified_curves
from explorer.plots.style import BLUE, GREY
from explorer.smoothing.certify import run_certification
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.settings import CertifySettings

_INTRODUCTION = (
    "The smoothed classifier answers with the model's most common class under Gaussian noise (Cohen et al., 2019). "
    "A clear majority proves that no attack within an L2 radius can change that answer; the proof is about the "
    "smoothed classifier, not the model. Bands are 95% intervals, and dotted lines the most that n draws can certify."
)
_SMOOTH_MODELS = {"cifar10-smooth": 0.25, "mnist-smooth": 0.5}
_SIDEBAR_MODEL = "the sidebar's model"
_DRAWS = (200, 2000, 10_000, 100_000)


class CertifyPage(Page):
    title = "Certify"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.recorded = cast(CertificationResult, catalog.recorded("certify"))
        self.live: CertificationResult | None = None
        self._live_images = ""
        self.model = menu("Model to smooth", [*_SMOOTH_MODELS, _SIDEBAR_MODEL], align="center")
        self.sigma = option_slider(CertifySettings, "sigma", "Noise σ", start=0.05, end=1, step=0.01)
        self.draws = menu("Draws an image, n", {f"{each:,}": each for each in _DRAWS}, value=2000, align="center")
        start = pmui.Button(label="Certify the images", align="center", on_click=self._start)
        self.task = Task(Lane.LONG, "Certifying")
        self.plot = LivePlot(self._curves())
        self.numbers = html_pane(sizing_mode=None, width=370)
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            pn.Row(self.model, self.sigma, self.draws, start, sizing_mode="stretch_width"),
            self.task,
            pn.Row(self.plot, self.numbers, sizing_mode="stretch_width"),
            sizing_mode="stretch_width",
        )
        workspace.view.param.watch(self._suggest_model, "model")
        self._suggest_model()

    def _suggest_model(self, *_: Any) -> None:
        """Only a model trained with noise certifies much, but each of those knows one data set."""
        smooth = f"{self.workspace.view.model.partition('-')[0]}-smooth"
        self.model.value = smooth if smooth in _SMOOTH_MODELS else _SIDEBAR_MODEL
        self.sigma.value = _SMOOTH_MODELS.get(smooth, self.sigma.value)

    def _start(self, _: Any) -> None:
        if (subject := self.workspace.subject) is None:
            self.task.show_error("There are no images to certify yet.")
            return
        self._live_images = self.workspace.view.images
        self._show(None)
        run = self._run(subject, self.model.value, sigma=self.sigma.value, n=self.draws.value)
        self.task.start(run, self._show, on_partial=self._show)

    @staticmethod
    def _run(subject: Subject, choice: str, **options: Any) -> Run[CertificationResult]:
        model, images = subject.model, subject.images
        if choice in _SMOOTH_MODELS:
            model = catalog.open_model(choice, model.device.type)
            images = load_images(images, model=model)
        return (yield from run_certification(model, images, CertifySettings(**options)))

    def _show(self, result: CertificationResult | None) -> None:
        self.live = result
        self.refresh()

    def _curves(self) -> Any:
        return certified_curves({GREY: self.recorded, BLUE: self.live})

    def draw(self) -> None:
        self.plot.draw(self._curves())
        runs = {"Recorded": self.recorded} | ({} if self.live is None else {"Live": self.live})
        sigma = (self.live or self.recorded).settings["sigma"]
        rows = [[f"{r:g}", *(_cell(each, r) for each in runs.values())] for r in (0, sigma, 2 * sigma, 3 * sigma)]
        rows.append(["Abstains", *(str(int((each.predictions < 0).sum())) for each in runs.values())])
        self.numbers.object = (
            cards.table(["Radius", *runs], rows)
            + ("" if self.live is None else _about(self.live, "Live", BLUE, self._live_images))
            + _about(self.recorded, "Recorded", GREY, "the CIFAR-10 test set")
            + cards.command(self.recorded.command)
        )


def _cell(result: CertificationResult, radius: float) -> str:
    if radius > result.ceiling:
        return "needs more n"
    rate = result.rate_at(radius)
    low, high = rate.interval
    return f"{rate.value:.0%} ({100 * low:.0f}–{100 * high:.0f})"


def _about(result: CertificationResult, name: str, colour: str, images: str) -> str:
    settings, total = result.settings, result.image_count
    count = (
        f"{total:,} images"
        if len(result) == total
        else f"{len(result)} of {total} images (the rest count as uncertified)"
    )
    text = f"{count} of {images}; σ = {settings['sigma']:g}, n = {settings['n']:,}, α = {settings['alpha']:g}."
    if not result.labelled:
        text += " With no labels, this is agreement with the model's own clean prediction."
    return cards.legend([(f"{name}: {result.model_name}", colour)], heading=True) + cards.paragraph(text, "muted")
