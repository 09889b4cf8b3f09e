"""The Search page: an architecture search, live or replayed, and a bandit with known arms."""

from explorer.app.page import Page
from explorer.app.search.networks import NetworksSection
from explorer.app.search.toy import ToySection

_INTRODUCTION = (
    "Each edge of a network picks one of nine operations (Chen et al., 2020). Every operation gets a fair trial, "
    "and at intervals the one with the lowest upper bound (UCB, the orange line) is pruned. The bands from LCB "
    "to UCB are exploration scores, not confidence intervals."
)
SEARCH = Page("Search", _INTRODUCTION, [NetworksSection, ToySection])
