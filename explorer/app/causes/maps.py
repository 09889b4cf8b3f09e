"""The selected image's effect maps: a preview at once, and then the exact ones."""

import math

import panel as pn
import torch

from explorer.app import code
from explorer.app.causes.mapping import Mapping
from explorer.app.link import Controls, values_of
from explorer.app.page import Page
from explorer.app.script import Source, call
from explorer.app.strip import image_strip
from explorer.app.widgets import html_pane, menu, option_menu, row
from explorer.app.workspace import Workspace
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.data.load import load_images
from explorer.plots import boards, cards
from explorer.plots.figure_files import Captioned
from explorer.plots.pictures import effect_maps

_METHODS = {
    "token removal": "Token removal: the transformer never sees the patch.",
    "occlusion": (
        "Occlusion: this model has no tokens to remove, so Captum paints each patch with the mean colour, "
        "and the model sees the paint. Choose cifar10-vit for true removal."
    ),
}
_WHY = (
    "The hidden Z and R, and the attack A, reach every patch, so a patch can go along with the output without causing "
    "it. Removing one patch, and nothing else, measures what it causes."
)
_TITLES = ("Clean", "Adversarial", "Reversed")
_METRICS = {
    "sparsity": "Sparsity of the support (0 even, 1 one patch)",
    "total_variation": "Total variation between neighbours",
    "scaled_variation": "The same, over the largest effect",
}


class MapsSection(Page):
    title = "Maps"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.explain = menu("Class explained", {"the prediction": "predicted", "the label": "label"})
        self.measure = option_menu(EffectSettings, "measure", "Effect on")
        self.region = menu("Region", {f"{side}×{side}": side for side in (1, 2, 3, 4)})
        self.mapping = Mapping(self._show)
        self.maps, self.numbers = html_pane(), html_pane()
        self._origins = ""
        self.shown: EffectResult | None = None
        why = html_pane(boards.CAUSAL_GRAPH + cards.paragraph(_WHY, "muted"))
        side = pn.Column(self.explain, row(self.measure, self.region), why, width=290)
        main = pn.Column(self.maps, self.mapping.task, self.numbers, sizing_mode="stretch_width")
        self.layout = pn.Column(image_strip(workspace), row(main, side), sizing_mode="stretch_width")
        for widget in (self.explain, self.measure, self.region):
            widget.param.watch(self.refresh, "value")
        workspace.param.watch(self.refresh, ["attack", "reversal"])

    def controls(self) -> Controls:
        return values_of(explain=self.explain, measure=self.measure, region=self.region)

    def code(self) -> list[str]:
        options = {"explain": self.explain.value, "measure": self.measure.value, "region": self.region.value}
        stages = "adv.before_attack(), adv" + ("" if self.workspace.reversal is None else ", back")
        source = call("causal_effects", code.MODEL, Source("each"), **options)
        return [*code.reversal_lines(self.workspace), f"maps = [{source} for each in ({stages})]"]

    def figures(self) -> list[Captioned]:
        if self.shown is None:
            return []
        return [Captioned(self._origins, effect_maps(self.shown, dict(enumerate(_TITLES[: len(self.shown)]))))]

    def draw(self) -> None:
        attack, reversal, subject = self.workspace.attack, self.workspace.reversal, self.workspace.subject
        self.mapping.task.stop()
        if attack is None or subject is None:
            self._show(None)
        elif reversal is not None or subject.model.head is None:
            results = [attack] if reversal is None else [attack, reversal]
            pixels = torch.cat([attack.clean, *(each.images for each in results)])
            self._origins = "".join(f"{each.origin}. " for each in results)
            images = load_images(pixels, labels=attack.labels.expand(len(pixels)))
            self.mapping.start(
                subject.model, images, self.explain.value, measure=self.measure.value, region=self.region.value
            )

    def _show(self, result: EffectResult | None) -> None:
        self.shown = result
        if result is None:
            self.maps.object = self.numbers.object = ""
            return
        titles = _TITLES[: len(result)]
        self.maps.object = boards.boards(result, titles)
        rows = [[text, *map(_number, getattr(result, name).tolist())] for name, text in _METRICS.items()]
        self.numbers.object = (
            (
                cards.table(["Exact maps", *titles], rows)
                if result.settings["exact"]
                else cards.paragraph(Mapping.PREVIEW)
            )
            + cards.paragraph(_METHODS[result.intervention])
            + cards.paragraph(self._origins, "muted")
        )


def _number(value: float) -> str:
    return "no support" if math.isnan(value) else f"{value:.3f}"
