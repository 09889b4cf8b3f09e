"""The Causes page: which patches carry the prediction, before and after the attack."""

from explorer.app.causes.by_hand import ByHandSection
from explorer.app.causes.detector import DetectorSection
from explorer.app.causes.maps import MapsSection
from explorer.app.causes.whole_sets import WholeSetsSection
from explorer.app.page import Page

_INTRODUCTION = (
    "Each patch is taken away in turn, to see how far the model's belief in a class falls (after Ren, Wang and "
    "He, 2022). Orange patches support the class, and blue ones argue against it. The paper finds that attacks "
    "make the maps sparser and rougher, and builds a detector on groups of patches."
)
CAUSES = Page("Causes", _INTRODUCTION, [MapsSection, ByHandSection, WholeSetsSection, DetectorSection])
