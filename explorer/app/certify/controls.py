"""The choice of what to smooth, and how."""

from typing import Any

from explorer.app.call import Call, Expression
from explorer.app.page import Section
from explorer.models.load import bundled_defences
from explorer.smoothing.settings import CertifySettings

_SMOOTH_MODELS = {"cifar10-smooth": 0.25, "mnist-smooth": 0.5}
_SIDEBAR_MODEL = "the sidebar's model"
_MODELS = (*_SMOOTH_MODELS, *bundled_defences(), _SIDEBAR_MODEL)
_DRAWS = {f"{each:,}": each for each in (200, 2000, 10_000, 100_000)}


class SmoothingControls:
    def __init__(self, section: Section, draws: int) -> None:
        self.workspace, controls = section.workspace, section.controls
        self.model = controls.menu("smoothed", "Model to smooth", _MODELS)
        self.sigma = controls.option(CertifySettings, "sigma", "sigma", "Noise σ", start=0.05, end=1, step=0.01)
        self.draws = controls.menu("draws", "Most draws, n", _DRAWS, draws, width=120)
        self.parts = self.model, self.sigma, self.draws

    def read(self) -> None:
        """Only a model trained with noise certifies much, but each of those knows one data set."""
        model = self.workspace.state["model"]
        smooth = f"{model.partition('-')[0]}-smooth"
        self.model.read(default=smooth if smooth in _SMOOTH_MODELS else _SIDEBAR_MODEL, basis=model)
        self.sigma.read(_SMOOTH_MODELS.get(smooth), basis=model)
        self.draws.read()

    def call(self, function: str, images: Expression, **options: Any) -> Call | None:
        """On some of the sidebar's images."""
        workspace, model = self.workspace, self.workspace.model
        if workspace.subject is None:
            return None
        if self.model.value != _SIDEBAR_MODEL:
            model = workspace.shelf.model(self.model.value, workspace.state["device"]).called("smoothed")
            images = Call("load_images", images, model=model).called(title=images.title)
        return Call(function, model, images, sigma=self.sigma.value, n=self.draws.value, **options)
