"""The selected image's loss landscape, and its attributions before and after the attack."""

from explorer.app.call import Answer
from explorer.app.page import Section
from explorer.app.places import Charts
from explorer.app.scheduler import Lane
from explorer.app.widgets import choices, column, html_pane, muted, row
from explorer.causal.settings import AttributionSettings
from explorer.plots import cards
from explorer.plots.landscapes import loss_map
from explorer.plots.pictures import attribution_maps

_SIDE = 200
_HOW_TO_READ = (
    "First: the loss along the attack, and along noise of the same length; the "
    "white line is the decision boundary. Then: what each prediction rests on."
)


class CloserLook:
    def __init__(self, section: Section) -> None:
        self.workspace, self.title = section.workspace, html_pane(align="center")
        self.method = section.controls.buttons("attribution", choices(AttributionSettings, "method"), 330)
        self.attacking = section.status(self.workspace.attacking)
        self.mapping = section.work(Lane.FOLLOWING, "Mapping the loss")
        self.attributing = section.work(Lane.FOLLOWING, "Attributing")
        self.landscape, self.maps = Charts(fixed=True), Charts(2, fixed=True)
        self.widget = column(
            row(self.attacking.dims(self.title, align="center"), self.method),
            *(each.line for each in (self.attacking, self.mapping, self.attributing)),
            row(self.mapping.dims(self.landscape, width=350), self.attributing.dims(self.maps, width=530)),
            muted(_HOW_TO_READ),
        )

    def draw(self) -> list[Answer]:
        workspace, method = self.workspace, self.method.read()
        attack, subject = workspace.follow_attack(), workspace.subject
        self.title.object = cards.paragraph(f"Image {attack.names[0]}: {attack.origin}", "heading") if attack else ""
        # Large images get a coarser grid, since each point is a forward pass.
        points = 13 if subject is not None and subject.images.images.shape[-1] > 96 else None
        landscape = workspace.on_the_attack("loss_landscape", "landscape", points=points)
        maps = workspace.on_the_attack("attributions", "maps", method=method)
        self.landscape.draw(loss_map, self.mapping.task.follow(landscape, workspace.attacking), 0, _SIDE)
        self.maps.draw(attribution_maps, self.attributing.task.follow(maps, workspace.attacking), [0], _SIDE)
        return [answer for each in (self.attacking, self.mapping, self.attributing) for answer in each.task.shown()]
