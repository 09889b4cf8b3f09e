"""The verbs of the `explorer` command. Each is the public function of the same name; nothing here imports torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from explorer.attacks.settings import AttackSettings, BudgetSettings, EvaluateSettings, LandscapeSettings
from explorer.causal.settings import (
    AttributionSettings,
    DetectorTrialSettings,
    DetectSettings,
    EffectSettings,
    RegionSettings,
)
from explorer.core.flags import MODEL_HELP
from explorer.core.options import Settings
from explorer.nas.settings import SearchSettings
from explorer.outputs import DEFENCE, MODEL
from explorer.reversal.settings import FitSettings, HonestySettings, ReverseSettings
from explorer.smoothing.settings import CertifySettings, ReconstructionSettings, RobustifySettings, SmoothingSettings
from explorer.training.settings import ARCHITECTURES, CompareSettings, SweepSettings, TrainSettings


@dataclass(frozen=True)
class Verb:
    settings: type[Settings]
    summary: str
    arguments: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For argparse: those that are not settings."""
    subject: dict[str, Any] | None = field(default_factory=lambda: {"help": MODEL_HELP})
    """The argument before the images, if there is one."""
    learns: bool = False
    """Reads the train split unless told otherwise."""
    makes: str | None = None
    """The sort of weights that --output holds, if it holds any."""
    adds_to_model: bool = False
    """Its output is the model that it read and more, so it may take that file's place."""
    needs_attack: bool = False
    keeps: Literal["journal", "checkpoint"] | None = "journal"
    """How it resumes: from a folder of finished pieces, from a file of its own, or not at all."""
    reads_tables: bool = False

    @property
    def takes_one_model(self) -> bool:
        if self.subject is None:
            return "--architecture" in self.arguments and "--weights" not in self.arguments
        return "nargs" not in self.subject


def _one(help: str) -> dict[str, Any]:
    return {"help": help}


def _many(help: str) -> dict[str, Any]:
    return {"help": help, "nargs": "+"}


_TRAINING = {
    "--architecture": _one(f"{', '.join(ARCHITECTURES)}, a search's JSON file, or a model to start from."),
    "--exclude": _one("Images to keep out of the run, such as a test set."),
}
_CLUSTER = {"--client": _one("The address of a Dask scheduler, whose workers then share the images.")}
_CALIBRATION = {"--calibration": {"required": True, "help": "Clean images, which set the threshold."}}
SHOW = Verb(Settings, "Print a saved result, and write it as a page or a figure.", keeps=None)
VERBS = {
    "attack": Verb(
        AttackSettings,
        "Look for adversarial images.",
        {
            "--target": _one("A class index or name, random or least-likely."),
            "--surrogate": _one("Make the images on this other model."),
        },
    ),
    "evaluate": Verb(
        EvaluateSettings,
        "Measure robust accuracy under a cascade of attacks.",
        {
            "--eps": _many("The budget, or several for the curve."),
            "--numbers-only": {"action": "store_true", "help": "Save without the images."},
            **_CLUSTER,
        },
    ),
    "load-adversarial": Verb(
        BudgetSettings,
        "Judge adversarial images that were made elsewhere.",
        {
            "adversarial": _one("A folder, .npz or Parquet file."),
            "--target": _one("The class that the attack aimed at."),
        },
        # It reads a whole folder, of which a journal knows nothing; `export` writes one.
        keeps=None,
    ),
    "export": Verb(
        Settings,
        "Write a saved attack as PNG files, arrays and a table.",
        {"folder": _one("A new folder.")},
        needs_attack=True,
        keeps=None,
    ),
    "loss-landscape": Verb(LandscapeSettings, "Map the loss around the images of a saved attack.", needs_attack=True),
    "attributions": Verb(
        AttributionSettings,
        "Attribute predictions to pixels.",
        {"--layer": _one("For grad-cam: the layer whose output is weighed. Default: the last that has a map.")},
    ),
    "reverse": Verb(ReverseSettings, "Run the reverse attack."),
    "fit-reverser": Verb(
        FitSettings,
        "Fit a contrastive head, and save the model with it.",
        {"--layer": _one("The layer whose output is the features.")},
        learns=True,
        makes=MODEL,
        adds_to_model=True,
        keeps=None,
    ),
    "compare-reversal": Verb(HonestySettings, "Test the reverse attack against plain and adaptive attacks."),
    "causal-effects": Verb(
        EffectSettings,
        "Measure each patch's effect.",
        {"--explain": _one("predicted, label, or a class index or name.")},
    ),
    "compare-effects": Verb(
        RegionSettings,
        "Compare effect maps before and after a saved attack.",
        {"--reversal": _one("The saved reversal of that attack.")},
        needs_attack=True,
    ),
    "detect": Verb(DetectSettings, "Flag images whose groups of patches disagree with the whole.", _CALIBRATION),
    "compare-detectors": Verb(DetectorTrialSettings, "Test the detector beside its baselines.", _CALIBRATION),
    "certify": Verb(
        CertifySettings,
        "Certify by randomized smoothing.",
        {
            "--decide-at": _many("Stop once these radii are decided."),
            "--log": _one("Also write a log in Cohen et al.'s format."),
            **_CLUSTER,
        },
        keeps="checkpoint",
    ),
    "predict": Verb(SmoothingSettings, "Classify by the smoothed classifier."),
    "bracket": Verb(CertifySettings, "Certify, and attack the same smoothed classifier."),
    "robustify": Verb(RobustifySettings, "Train a denoiser in front of a black box.", learns=True, makes=DEFENCE),
    "defend-reconstructor": Verb(
        ReconstructionSettings,
        "Defend a black-box image reconstructor.",
        {"test_images": _one("The images to measure on.")},
        subject=None,
        learns=True,
    ),
    "search": Verb(
        SearchSettings,
        "Search for a robust architecture, on images or in a CSV table.",
        {
            "--reward": _one("The table's column of rewards. Default: pgd_8."),
            "--write-architecture": _one("Also write the result as JSON, for train."),
        },
        subject=None,
        learns=True,
        keeps="checkpoint",
        reads_tables=True,
    ),
    "train": Verb(
        TrainSettings, "Train a classifier.", _TRAINING, subject=None, learns=True, makes=MODEL, keeps="checkpoint"
    ),
    "compare-defences": Verb(
        CompareSettings,
        "Set models side by side under weak and strong attacks.",
        {"--surrogate": _one("Make the transferred attack on this model.")},
        subject=_many(MODEL_HELP),
    ),
    "sweep-pairing": Verb(
        SweepSettings,
        "Train and compare a model for each pairing weight.",
        {"test_images": _one("The images to compare on."), "--weights": _many("The pairing weights."), **_TRAINING},
        subject=None,
        learns=True,
    ),
}
