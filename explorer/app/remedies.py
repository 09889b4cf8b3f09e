"""The library's messages end in what to type in Python. On the page, they say what to do on the page."""

import re
from collections.abc import Iterable

from explorer.core.result import Result
from explorer.plots import cards
from explorer.plots.causes import TOO_FEW

NO_BUDGET = f"{TOO_FEW} A budget of 0 fools none."
_FORM = "under “another model…”"
_REMEDIES = {
    r"load_images\(\.\.\., model=model\) fits [^.]*\.": f"Choose other images, or give the model's Size {_FORM}.",
    r"give load_model the names with classes=": f"give the model's Classes {_FORM}",
    r"with load_model\(\.\.\., classes=\)": f"as Classes {_FORM}",
    r"pass the raw pixels, and give load_model the mean= and std=": f"upload raw pixels, and give Mean and Std {_FORM}",
    r"and mean= and std=": f"and the Mean and Std {_FORM}",
    r"Name one, such as timm/resnet18, or your own: .*": "Fill in Name, such as timm/resnet18, and open it again.",
    r": use load_model\(black_box, weights=path\)": ": fill in the black box's Name",
    r" Open it with load_result\.": " A certified curve opens on the Certify page.",
    r"open it with load_model": f"open it {_FORM}",
    r"weights_key=\S+ takes the others|Name one with weights_key=": "For one set in particular, upload it alone",
    r"load_model opens it, as weights=": f"Upload it {_FORM}",
    r"load_images reads (\.npy and \.npz files|a \.zip of pictures)": r"“Upload images” reads \1",
    r", or torchvision's CIFAR10\(root\) Dataset": " under Images",
    r"give mean= and std=": "fill in Mean and Std",
    r"name that with split=": "upload that split's pictures",
    r"Name the labels with label_key=.*| ?\(label_key= picks one\)": " Keep one column of labels, called label.",
    r"Name the images with image_key=.*": "Call the images “images”, and the labels “labels”.",
    r"Give load_images layout=.*": "Save them with the channels first, and without other axes.",
    r"split=\S+, or the name of another folder.*class\.": "Upload only the one that you mean.",
    r"Name (the )?one (to read )?with split=|split= reads them": "To open one of them, upload it alone",
    r"if labels= names it": "if it is uploaded by itself",
    r"load the model without classes=": "open the model without Classes",
    r"Read a part with limit=, or smaller images with model=\.": "Upload fewer images, or smaller ones.",
    r" numbers_only=True keeps none\.": " Evaluate fewer images.",
    r" model= fits them to a model\.": "",
    r"or pass them as uint8": "or save them as bytes",
    r"try evaluate, which works around it": "see the Failures page, whose evaluation works around it",
    r"Lower sigma, train with method=.*": "Lower the noise, or choose a model that was trained with it.",
    r"Fit one with model = fit_reverser\(.*": "Fit one on the Attack page.",
    r"see compare_reversal": "see the honest table on the Reverse page",
    r"Try a lower learning_rate": "Try lower weights, or a smaller budget",
    r" Use a smaller patch_size\.": " Choose a smaller Region.",
    r", so only exact=True works on it": ", so the page cannot preview its effects",
    r"Name one with layer=, or use integrated gradients": "Choose Integrated gradients",
    r"causal_effects needs none": "The Causes page needs none",
    r"\b(clean|adversarial|pairing)_weight\b": r"\1 weight",
    r"^eps(=| )": "The budget ",
    r"^sigma ": "The noise ",
}
# While a run goes on, its finished part calls itself stopped; the status line knows better. Resuming changes nothing.
_ABOUT_THE_RUN = ("Stopped after ", "Stopped with ", "Resumed: ", "The checkpoint held ")


def in_the_pages_words(message: str) -> str:
    for pattern, words in _REMEDIES.items():
        message = re.sub(pattern, words, message)
    return message


def warnings(texts: Iterable[str]) -> str:
    return cards.warnings(in_the_pages_words(each) for each in texts if not each.startswith(_ABOUT_THE_RUN))


def notes_on(result: Result) -> str:
    """Its warnings, and for a recorded run, the command that made it."""
    return warnings(result.warnings) + cards.command(result.command)
