"""The selected image's reversal, step by step."""

from explorer.app.call import Answer
from explorer.app.head_fitting import HeadFitting
from explorer.app.image_section import ImageSection
from explorer.app.page import figure_of
from explorer.app.places import Charts, Place
from explorer.app.widgets import column, row
from explorer.app.workspace import Workspace
from explorer.plots import outcomes
from explorer.plots.figure_files import Captioned
from explorer.plots.pictures import tile_grid
from explorer.plots.reversal import loss_path
from explorer.plots.tiles import reversal_tiles

_STEPS = 10


class ReplaySection(ImageSection):
    title = "Step by step"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.step = self.controls.slider("step", "Reversal step", _STEPS, 0, _STEPS, marks=True)
        self.head, self.reversing = HeadFitting(self), self.status(workspace.reversing)
        self.tiles, self.about, self.losses = Place(min_width=380), Place(), Charts(live=True)
        shown = self.reversing.dims(row(self.tiles, column(self.step, self.losses, width=310)), self.about)
        self.layout = column(self.strip, self.head, shown, *self.attack_lines, self.reversing.line)

    def draw(self) -> list[Answer]:
        self.follow_attack()
        reversal, step = self.workspace.follow_reversal(), self.step.read()
        self.head.draw()
        self.step.widget.visible = reversal is not None
        self.losses.draw(loss_path, reversal, step)
        self.tiles.draw(outcomes.at_step, reversal, step)
        self.about.draw(outcomes.cancellation, reversal, step)
        return self.workspace.reversing.shown() or self.workspace.attacking.shown()

    def figures(self) -> list[Captioned]:
        if not self.workspace.reversing.is_done:
            return []
        (answer,), step = self.answers, self.step.value
        drawn = tile_grid([reversal_tiles(answer.value, 0, step)], ""), loss_path(answer.value, step)
        return [figure_of(answer, f"{answer.value.origin}, at step {step}", each) for each in drawn]
