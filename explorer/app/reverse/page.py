"""The Reverse page: one reversal step by step, and what it is worth."""

from explorer.app.page import Page
from explorer.app.reverse.replay import ReplaySection
from explorer.app.reverse.table import TableSection

_INTRODUCTION = (
    "An attacked image disagrees with its own mirrored crops. The reverse attack (Mao et al., 2021) lowers that "
    "disagreement, the consistency loss, without knowing the label. The table also tries an attacker who knows "
    "about the reversal, and the lowest reversed accuracy is the one that counts."
)
REVERSE = Page("Reverse", _INTRODUCTION, [ReplaySection, TableSection])
