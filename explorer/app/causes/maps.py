"""The selected image's effect maps: a preview at once, and then the exact ones."""

import math

import torch

from explorer.app.call import Answer, Call, Expression, Part
from explorer.app.image_section import ImageSection
from explorer.app.page import figure_of
from explorer.app.places import Place
from explorer.app.scheduler import Lane
from explorer.app.widgets import choices, column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.causal.result import EffectResult
from explorer.causal.settings import EffectSettings
from explorer.plots import boards, cards
from explorer.plots.figure_files import Captioned
from explorer.plots.pictures import effect_maps

PREVIEW = "Preview: dotted patches are first-order estimates. The strongest are being measured first."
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


class MapsSection(ImageSection):
    title = "Maps"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        menu = self.controls.menu
        self.explain = menu("explain", "Class explained", {"the prediction": "predicted", "the label": "label"})
        self.measure = menu("measure", "Effect on", choices(EffectSettings, "measure"))
        self.region = menu("region", "Region", {f"{side}×{side}": side for side in (1, 2, 3, 4)})
        self.reversing, self.mapping = self.status(workspace.reversing), self.work(Lane.FOLLOWING, "Removing patches")
        self.maps = Place()
        why = html_pane(boards.CAUSAL_GRAPH + cards.paragraph(_WHY, "muted"))
        main = column(self.mapping.dims(self.maps), *self.attack_lines, self.reversing.line, self.mapping.line)
        self.layout = column(self.strip, row(main, column(self.explain, self.measure, self.region, why, width=240)))

    def draw(self) -> list[Answer]:
        workspace, task = self.workspace, self.mapping.task
        attack = self.follow_attack()
        workspace.follow_reversal()
        options = {"explain": self.explain.read(), "measure": self.measure.read(), "region": self.region.read()}
        stages = [each for each in (workspace.attacking, workspace.reversing) if each.wanted is not None]
        call = None
        if attack is not None and workspace.attacking.is_done:
            images = _together([each.wanted for each in stages if each.wanted], int(attack.labels[0]))
            title = f"{workspace.image().title}; {'; '.join(each.value.origin for each in stages if each.is_done)}"
            call = Call("causal_effects", workspace.model, images.called("stages", title), **options).called("maps")
        result = task.follow(call, stages[-1] if stages else workspace.attacking)
        self.maps.draw(_maps, result, task.answer and task.answer.call.caption)
        return task.shown() or workspace.attacking.shown()

    def figures(self) -> list[Captioned]:
        return [
            figure_of(
                each,
                Captioned(
                    each.value.summary()[0], effect_maps(each.value, dict(enumerate(_TITLES[: len(each.value)])))
                ),
            )
            for each in self.answers
            if isinstance(each.value, EffectResult)
        ]


def _together(stages: list[Expression], label: int) -> Call:
    """The clean image and what each stage made of it, as one set, so that their maps are refined abreast."""
    pixels = [Part(stages[0], "clean"), *(Part(each, "images") for each in stages)]
    return Call("load_images", Call(torch.cat, pixels), labels=[label] * len(pixels))


def _maps(result: EffectResult, caption: str) -> str:
    titles = _TITLES[: len(result)]
    rows = [[text, *map(_number, getattr(result, name).tolist())] for name, text in _METRICS.items()]
    return (
        boards.boards(result, titles)
        + (cards.table(["Exact maps", *titles], rows) if result.settings["exact"] else cards.paragraph(PREVIEW))
        + cards.paragraph(_METHODS[result.intervention])
        + cards.paragraph(f"{caption}.", "muted")
    )


def _number(value: float) -> str:
    return "no support" if math.isnan(value) else f"{value:.3f}"
