"""The Attack page: clean, adversarial and reversed, side by side."""

import torch

from explorer.app.call import Answer
from explorer.app.head_fitting import HeadFitting
from explorer.app.image_section import ImageSection
from explorer.app.page import Page
from explorer.app.places import Place
from explorer.app.remedies import warnings
from explorer.app.widgets import column, html_pane
from explorer.app.workspace import Workspace
from explorer.plots import outcomes

_INTRODUCTION = (
    "The attack follows the model's gradient, within a budget ε, to change its answer. The reverse attack "
    "(Mao et al., 2021) then changes the image again, without knowing the label, so that it and its crops "
    "look alike to the model. Both changes are magnified, with grey for none; the blue bar is the label."
)
_NO_HEAD = "This model has no contrastive head. Fit one below."


class AttackSection(ImageSection):
    title = "Attack"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cards, self.head, self.reversing = Place(), HeadFitting(self), self.status(workspace.reversing)
        self.notes = html_pane()
        self.layout = column(
            self.strip, self.attacking.dims(self.cards, self.notes), *self.attack_lines, self.reversing.line, self.head
        )

    def draw(self) -> list[Answer]:
        workspace = self.workspace
        attack, reversal = self.follow_attack(), workspace.follow_reversal()
        self.head.draw()
        # A reversal goes only beside the attack that it reversed, and is out of date only together with that.
        is_behind = workspace.reversing.is_stale and not workspace.attacking.is_stale
        if attack is None or reversal is None or is_behind or not torch.equal(reversal.given, attack.images):
            reversal = None
        if attack is None:
            self.cards.draw(
                outcomes.clean_alone, workspace.subject and workspace.subject.images, workspace.state["image"]
            )
        else:
            has_no_head = workspace.subject is not None and workspace.model_with_head is None
            self.cards.draw(outcomes.side_by_side, attack, reversal, _NO_HEAD if has_no_head else "…")
        doubts = [] if attack is None else attack.warnings
        self.notes.object = warnings(each for each in doubts if not each.startswith("The target is the label"))
        return [*workspace.attacking.shown(), *workspace.reversing.shown()]


ATTACK = Page("Attack", _INTRODUCTION, [AttackSection])
