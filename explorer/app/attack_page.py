"""The Attack page: clean, adversarial and reversed, side by side."""

import torch

from explorer.app.call import Answer
from explorer.app.head_fitting import HeadFitting
from explorer.app.image_section import ImageSection
from explorer.app.page import Page
from explorer.app.places import Place
from explorer.app.remedies import warnings
from explorer.app.widgets import column
from explorer.app.workspace import Workspace
from explorer.attacks.result import AttackResult
from explorer.data.image_set import ImageSet
from explorer.plots import cards, outcomes
from explorer.plots.tiles import Tile, attack_tiles, reversal_tiles
from explorer.reversal.result import ReversalResult

_INTRODUCTION = (
    "The attack follows the model's gradient, within a budget ε, to change its answer. The reverse attack "
    "(Mao et al., 2021) then changes the image again, without knowing the label, so that it and its crops "
    "look alike to the model. Both changes are magnified, with grey for none; the blue bar is the label."
)
_UNAWARE = "This attack did not know about the reversal. The Reverse page's table has one that does."
_NO_HEAD = "This model has no contrastive head. Fit one below."


class AttackSection(ImageSection):
    title = "Attack"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cards, self.head, self.reversing = Place(), HeadFitting(self), self.status(workspace.reversing)
        self.cards_box = self.attacking.dims(self.cards)
        self.layout = column(self.strip, self.cards_box, *self.attack_lines, self.reversing.line, self.head)

    def draw(self) -> list[Answer]:
        workspace = self.workspace
        attack, reversal = self.follow_attack(), workspace.follow_reversal()
        self.head.draw()
        # A reversal goes only beside the attack that it reversed, and is out of date only together with that.
        is_behind = workspace.reversing.is_stale and not workspace.attacking.is_stale
        if attack is None or reversal is None or is_behind or not torch.equal(reversal.given, attack.images):
            reversal = None
        if attack is None:
            self.cards.draw(_clean_alone, workspace.subject and workspace.subject.images, workspace.state["image"])
        else:
            has_no_head = workspace.subject is not None and workspace.model_with_head is None
            self.cards.draw(_cards, attack, reversal, _NO_HEAD if has_no_head else "…")
        return [*workspace.attacking.shown(), *workspace.reversing.shown()]


def _without_reversal(text: str) -> list[Tile]:
    return [Tile("Reversal", None, is_difference=True), Tile("Reversed", None, text)]


def _clean_alone(images: ImageSet, index: int) -> str:
    attacked = [Tile("Attack", None, is_difference=True), Tile("Adversarial", None, "…")]
    return cards.tile_row([Tile("Clean", images.images[index]), *attacked, *_without_reversal("…")])


def _cards(attack: AttackResult, reversal: ReversalResult | None, in_its_place: str) -> str:
    following = _without_reversal(in_its_place) if reversal is None else reversal_tiles(reversal, 0)[1:]
    return (
        cards.tile_row([*attack_tiles(attack, 0), *following])
        + cards.paragraph(f"{attack.origin}: {outcomes.of_attack(attack)}")
        + ("" if reversal is None else cards.paragraph(f"{reversal.origin}: {outcomes.of_reversal(reversal)}"))
        + ("" if reversal is None else cards.paragraph(_UNAWARE, "muted"))
        + ("" if attack.labelled else cards.paragraph("With no label, the clean prediction stands in.", "muted"))
        + warnings(each for each in attack.warnings if not each.startswith("The target is the label"))
    )


ATTACK = Page("Attack", _INTRODUCTION, [AttackSection])
