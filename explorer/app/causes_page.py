"""The Causes page: which patches carry the prediction, before and after the attack."""

import math

import panel as pn
import torch

from explorer.app.live_plot import PlotRow
from explorer.app.page import Page
from explorer.app.scheduler import Lane
from explorer.app.strip import image_strip
from explorer.app.task import Task
from explorer.app.widgets import html_pane, introduction
from explorer.app.workspace import Subject, Workspace
from explorer.attacks.result import AttackResult
from explorer.causal.effects import run_effects
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.plots import cards
from explorer.plots.pictures import effect_maps

_INTRODUCTION = (
    "Each patch is taken away in turn, to see how far the predicted class's log-odds fall (after Ren, Wang and "
    "He, 2022). Orange patches support the prediction and blue ones argue against it, on one scale for all "
    "maps. The paper finds that attacks make the maps sparser and rougher: compare the numbers below."
)
_METHODS = {
    "token removal": "Token removal: the transformer never sees the patch, so each effect is exact and causal.",
    "occlusion": (
        "Occlusion: this model has no tokens to remove, so Captum paints each patch with the mean colour, "
        "and the model sees the paint. Choose cifar10-vit for true removal."
    ),
}
_TITLES = ("Clean", "Adversarial", "Reversed")
_METRICS = {
    "sparsity": "Sparsity of the support (0 even, 1 one patch)",
    "total_variation": "Total variation between neighbours",
    "scaled_variation": "The same, over the largest effect",
}


class CausesPage(Page):
    title = "Causes"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.task = Task(Lane.FOLLOWING, "Removing patches")
        self.maps = PlotRow(len(_TITLES), align="center")
        self.numbers = html_pane()
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            image_strip(workspace),
            self.task,
            self.maps,
            self.numbers,
            sizing_mode="stretch_width",
        )
        workspace.param.watch(self.refresh, ["attack", "reversal"])

    def draw(self) -> None:
        workspace = self.workspace
        self.task.stop()
        if workspace.attack is None or workspace.subject is None:
            self._clear()
        elif workspace.reversal is not None or workspace.subject.model.head is None:
            self._start(workspace.subject, workspace.attack)

    def _start(self, subject: Subject, attack: AttackResult) -> None:
        reversal = self.workspace.reversal
        pixels = torch.cat([attack.clean, attack.images, *([] if reversal is None else [reversal.images])])
        origins = [attack.origin, *([] if reversal is None else [reversal.origin])]
        run = run_effects(subject.model, pixels, EffectSettings())
        self.task.start(run, lambda result: self._show(result, origins), on_failure=self._clear)

    def _clear(self) -> None:
        self.maps.draw()
        self.numbers.object = ""

    def _show(self, result: EffectResult, origins: list[str]) -> None:
        titles = _TITLES[: len(result)]
        self.maps.draw(effect_maps(result, dict(enumerate(titles)), side=250))
        rows = [[text, *map(_number, getattr(result, name).tolist())] for name, text in _METRICS.items()]
        self.numbers.object = (
            cards.table(["", *titles], rows)
            + cards.paragraph(_METHODS[result.intervention])
            + cards.paragraph(". ".join(origins) + ".", "muted")
        )


def _number(value: float) -> str:
    return "no support" if math.isnan(value) else f"{value:.3f}"
