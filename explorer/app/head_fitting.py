"""The offer to fit a contrastive head, for a model that has none."""

from functools import partial

from explorer.app.call import Answer, Call, Part
from explorer.app.page import Section
from explorer.app.scheduler import Lane
from explorer.app.widgets import column, html_pane, row
from explorer.app.workspace import Workspace
from explorer.plots import cards
from explorer.reversal.fit import run_fit_at_hand

_DIGITS = "mnist-sample"
_FITTED_ON_SHOWN = (
    "This head was fitted on the very images shown, or crops of them, which flatters it. "
    "For a fair one, fit it on thousands of others, and then come back to these."
)


class HeadFitting:
    def __init__(self, section: Section) -> None:
        self.workspace = workspace = section.workspace
        self.status = section.status(workspace.tasks.get("fitting", Lane.LONG, "Fitting a head"))
        self.status.is_on_show, self.status.task.on_answer = False, partial(_fitted, workspace)
        self.button = self.status.starter("Fit a contrastive head", size="small")
        self.note = html_pane(align="center")
        self.widget = column(row(self.button, self.note), self.status.line)

    def draw(self) -> None:
        workspace, subject = self.workspace, self.workspace.subject
        is_needed = subject is not None and subject.model.head is None
        has_train_split = workspace.state["images"] == _DIGITS
        train_split = Call("load_images", _DIGITS, model=workspace.model, split="train")
        images = train_split if has_train_split else workspace.images
        title = f"{workspace.model.title} with a head fitted on {workspace.images.title}"
        wanted = Call(run_fit_at_hand, workspace.model, Part(images, "images")).called("with_head", title)
        self.status.task.offer(wanted if is_needed else None)
        fitted = workspace.heads.get(workspace.model) if is_needed else None
        self.button.visible = is_needed and fitted != wanted
        self.button.label = "Fit a contrastive head" if fitted is None else "Fit it again, on these"
        if fitted is None or (fitted == wanted and has_train_split):
            self.note.object = ""
        elif fitted == wanted:
            self.note.object = cards.paragraph(_FITTED_ON_SHOWN, "warning")
        else:
            self.note.object = cards.paragraph(f"The reversal uses {fitted.title}, not on these images.", "muted")


def _fitted(workspace: Workspace, answer: Answer) -> None:
    assert isinstance(answer.call, Call)
    workspace.heads[answer.call.arguments[0]], workspace.tasks.kept[answer.call] = answer.call, answer.value
