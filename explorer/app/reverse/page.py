"""The Reverse page: one reversal step by step, and what it is worth."""

from explorer.app.reverse.replay import ReplaySection
from explorer.app.reverse.table import TableSection
from explorer.app.sections import SectionedPage


class ReversePage(SectionedPage):
    title = "Reverse"
    introduction = (
        "An attacked image disagrees with its own mirrored crops. The reverse attack (Mao et al., 2021) lowers that "
        "disagreement, the consistency loss, without knowing the label. The table also tries an attacker who knows "
        "about the reversal, and the lowest reversed accuracy is the one that counts."
    )
    sections = [ReplaySection, TableSection]  # noqa: RUF012
