"""The Certify page: certified accuracy, one image's bound, and the defence of a black box."""

from explorer.app.certify.black_box import BlackBoxSection
from explorer.app.certify.curves import CurvesSection
from explorer.app.certify.one_image import OneImageSection
from explorer.app.page import Page

_INTRODUCTION = (
    "The smoothed classifier answers with the model's most common class under Gaussian noise (Cohen et al., 2019). "
    "A clear majority proves that no attack within an L2 radius can change that answer. The certificate is for the "
    "smoothed classifier and the L2 norm, not for the model itself."
)
CERTIFY = Page("Certify", _INTRODUCTION, [CurvesSection, OneImageSection, BlackBoxSection])
