"""The selected image's effect maps: a preview at once, and then the exact ones."""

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

_WHY = (
    "The hidden Z and R, and the attack A, reach every patch, so a patch can go along with the output without causing "
    "it. Removing one patch, and nothing else, measures what it causes."
)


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
        self.maps.draw(boards.stage_report, result, task.answer and task.answer.call.caption)
        return task.shown() or workspace.attacking.shown()

    def figures(self) -> list[Captioned]:
        if not isinstance(maps := self.answers and self.answers[0].value, EffectResult):
            return []
        titles = dict(enumerate(boards.STAGES[: len(maps)]))
        return [figure_of(self.answers[0], maps.summary()[0], effect_maps(maps, titles))]


def _together(stages: list[Expression], label: int) -> Call:
    """The clean image and what each stage made of it, as one set, so that their maps are refined abreast."""
    pixels = [Part(stages[0], "clean"), *(Part(each, "images") for each in stages)]
    return Call("load_images", Call(torch.cat, pixels), labels=[label] * len(pixels))
