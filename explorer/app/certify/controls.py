"""The choice of what to smooth, and how."""

from collections.abc import Callable
from typing import Any, TypeVar

import panel as pn

from explorer.app import code
from explorer.app.link import Controls, values_of
from explorer.app.script import Source, call
from explorer.app.widgets import menu, option_slider, row
from explorer.app.workspace import Subject, Workspace
from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Run
from explorer.data.image_set import ImageSet
from explorer.data.load import load_images
from explorer.models.load import bundled_defences
from explorer.smoothing.settings import CertifySettings

R = TypeVar("R")

_SMOOTH_MODELS = {"cifar10-smooth": 0.25, "mnist-smooth": 0.5}
_SIDEBAR_MODEL = "the sidebar's model"
_DRAWS = (200, 2000, 10_000, 100_000)


class SmoothingControls(pn.viewable.Viewer):
    def __init__(self, workspace: Workspace, draws: int, on_change: Callable[[], None] = lambda: None) -> None:
        super().__init__()
        self.workspace = workspace
        self.model = menu("Model to smooth", [*_SMOOTH_MODELS, *bundled_defences(), _SIDEBAR_MODEL], align="center")
        self.sigma = option_slider(CertifySettings, "sigma", "Noise σ", start=0.05, end=1, step=0.01)
        self.draws = menu(
            "Most draws, n",
            {f"{each:,}": each for each in _DRAWS},
            value=draws,
            align="center",
            width=120,
            sizing_mode=None,
        )
        self._suggest_model()
        workspace.view.param.watch(self._suggest_model, "model")
        for widget, name in ((self.model, "value"), (self.sigma, "value_throttled"), (self.draws, "value")):
            widget.param.watch(lambda _: on_change(), name)

    def __panel__(self) -> pn.Row:
        return row(self.model, self.sigma, self.draws)

    def controls(self) -> Controls:
        return values_of(smoothed=self.model, sigma=self.sigma, draws=self.draws)

    def source(self, function: str, images: str, **options: Any) -> Source:
        """The call that `run` makes, after `code.subject_lines`."""
        model, chosen = code.MODEL, Source(images)
        if self.model.value != _SIDEBAR_MODEL:
            model, chosen = self.model.value, call("load_images", chosen, model=self.model.value)
        return call(function, model, chosen, sigma=self.sigma.value, n=self.draws.value, **options)

    def _suggest_model(self, *_: Any) -> None:
        """Only a model trained with noise certifies much, but each of those knows one data set."""
        smooth = f"{self.workspace.view.model.partition('-')[0]}-smooth"
        self.sigma.value = _SMOOTH_MODELS.get(smooth, self.sigma.value)
        self.model.value = smooth if smooth in _SMOOTH_MODELS else _SIDEBAR_MODEL

    def run(self, work: Callable[[Classifier, ImageSet, CertifySettings], Run[R]], rows: slice) -> Run[R]:
        """`work` on some of the sidebar's images, with the controls as they stand now."""
        settings = CertifySettings(sigma=self.sigma.value, n=self.draws.value)
        choice = self.model.value

        def loading_first(subject: Subject | None) -> Run[R]:
            if subject is None:
                raise InputError("There are no images to certify yet.")
            model, images = subject.model, subject.images[rows]
            if choice != _SIDEBAR_MODEL:
                model = self.workspace.open_model(choice)
                images = load_images(images, model=model)
            return (yield from work(model, images, settings))

        return loading_first(self.workspace.subject)
