"""The Defend page: defences compared, the pairing weight swept, and training."""

from explorer.app.defend.compare import CompareSection
from explorer.app.defend.sweep import SweepSection
from explorer.app.defend.train import TrainSection
from explorer.app.page import Page

_INTRODUCTION = (
    "Logit pairing (Kannan et al., 2018) pulls logits together, and its cheap forms, CLP and squeezing, seemed "
    "to give robustness without training on attacks. Engstrom et al. and Mosbach et al. replied that it mostly "
    "slows a weak attack down. Weak PGD is the claim, and the evaluate column is the rebuttal."
)
DEFEND = Page("Defend", _INTRODUCTION, [CompareSection, SweepSection, TrainSection])
