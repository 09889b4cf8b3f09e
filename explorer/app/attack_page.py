"""The Attack page: clean, adversarial and reversed, side by side."""

import panel as pn

from explorer.app import code
from explorer.app.head_fitting import head_fitting
from explorer.app.page import Page, figures_of
from explorer.app.strip import image_strip
from explorer.app.widgets import html_pane, introduction
from explorer.app.workspace import Workspace
from explorer.attacks.result import AttackResult
from explorer.plots import cards
from explorer.plots.figure_files import Captioned
from explorer.plots.tiles import Tile, attack_tiles, reversal_tiles
from explorer.reversal.result import ReversalResult

_INTRODUCTION = (
    "The attack follows the model's gradient, within a budget ε, to change its answer. The reverse attack "
    "(Mao et al., 2021) then changes the image again, without knowing the label, so that it and its crops "
    "look alike to the model. Both changes are magnified, with grey for none; the blue bar is the label."
)
_PINNED = "This image comes from a finished run. Move a control in the sidebar to attack afresh."
_UNAWARE = "This attack did not know about the reversal. The Reverse page's table has one that does."
_NO_HEAD = "This model has no contrastive head. Fit one below, or with fit_reverser."


class AttackPage(Page):
    title = "Attack"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cards = html_pane()
        self.layout = pn.Column(
            introduction(_INTRODUCTION),
            image_strip(workspace),
            self.cards,
            head_fitting(workspace),
            sizing_mode="stretch_width",
        )
        workspace.param.watch(self.refresh, ["attack", "reversal"])

    def code(self) -> list[str]:
        return code.reversal_lines(self.workspace)

    def figures(self) -> list[Captioned]:
        return figures_of(self.workspace.attack, self.workspace.reversal)

    def draw(self) -> None:
        attack, reversal, subject = self.workspace.attack, self.workspace.reversal, self.workspace.subject
        if attack is None or subject is None:
            self.cards.object = ""
            return
        if reversal is None:
            waiting = "…" if subject.model.head is not None else _NO_HEAD
            following = [Tile("Reversal", None, is_difference=True), Tile("Reversed", None, waiting)]
        else:
            following = reversal_tiles(reversal, 0)[1:]
        self.cards.object = (
            cards.tile_row([*attack_tiles(attack, 0), *following])
            + cards.paragraph(f"{attack.origin}: {_attack_outcome(attack)}")
            + ("" if reversal is None else cards.paragraph(f"{reversal.origin}: {_reversal_outcome(reversal)}"))
            + ("" if reversal is None else cards.paragraph(_UNAWARE, "muted"))
            + ("" if attack.labelled else cards.paragraph("With no label, the clean prediction stands in.", "muted"))
            + ("" if attack.indices is None else cards.paragraph(_PINNED, "muted"))
            + cards.warnings(attack.warnings)
        )


def _attack_outcome(attack: AttackResult) -> str:
    label, prediction = attack.classes[attack.labels[0]], attack.classes[attack.predictions[0]]
    if attack.already_wrong[0]:
        return f"the model already missed this {label}, so it does not count as a success."
    if not attack.within_budget[0]:
        return "it is over budget, so it does not count as a success."
    if attack.success[0]:
        return f"it succeeds, turning {label} into {prediction}."
    if attack.targets is not None:
        return f"it does not reach its target, {attack.classes[attack.targets[0]]}."
    return f"it fails, and the model still says {label}."


def _reversal_outcome(reversal: ReversalResult) -> str:
    was_right = reversal.given_logits[0].argmax() == reversal.labels[0]
    if reversal.predictions[0] == reversal.labels[0]:
        return "the label is kept." if was_right else "the label comes back."
    return "it spoils a right answer." if was_right else "the label does not come back."
