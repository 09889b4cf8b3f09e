"""The public functions, declared once for Python, the command line and the page. Nothing here imports torch.

`api.py` is generated from this table and from the options' declarations, by scripts/write_api.py.
"""

from dataclasses import dataclass, field
from typing import Any

from explorer.attacks.settings import AttackSettings, EvaluateSettings, ImportSettings, LandscapeSettings
from explorer.causal.settings import (
    AttributionSettings,
    DetectorTrialSettings,
    DetectSettings,
    EffectSettings,
    RegionSettings,
)
from explorer.core.options import Settings
from explorer.nas.settings import SearchSettings
from explorer.outputs import DEFENCE, MODEL
from explorer.reversal.settings import BidirectionalSettings, FitSettings, ReversalComparisonSettings, ReverseSettings
from explorer.smoothing.settings import CertifySettings, ReconstructionSettings, RobustifySettings, SmoothingSettings
from explorer.training.settings import ARCHITECTURES, CompareSettings, SweepSettings, TrainSettings


@dataclass(frozen=True)
class Argument:
    """What a function takes apart from its options, such as a model or images."""

    help: str
    flag: dict[str, Any] | None = field(default_factory=dict)
    """What argparse needs beyond the help. None if the command line has no such flag of its own."""
    is_positional: bool = False


def _many(help: str) -> Argument:
    return Argument(help, {"nargs": "+"})


def _python(help: str) -> Argument:
    return Argument(help, None)


COMMON = {
    "model": _python("A name, a path or an nn.Module, as for `load_model`."),
    "images": _python("A name, a path, a Dataset, an array or a result, as for `load_images`."),
    "result": _python("From `attack` or `evaluate`. Index it for the images that you want."),
    "device": _python("cuda, mps or cpu. By default, the first of them that is there."),
    "client": Argument("A Dask scheduler's address, or a client, whose workers then share the images."),
    "checkpoint": Argument("A file that keeps the finished work. The same call goes on from it."),
}
_TRAINING = {
    "architecture": Argument(f"{', '.join(ARCHITECTURES)}; a search's design or JSON file; or a model to start from."),
    "exclude": Argument("Images to keep out of the run, such as a test set."),
}
_CALIBRATION = {
    "calibration": Argument("Clean images, which set the threshold. Best if unseen in training.", {"required": True})
}
_TEST_IMAGES = {"test_images": Argument("The images to measure on.", is_positional=True)}
_SURROGATE = {"surrogate": Argument("Another model, on which the attack is made before it is transferred.")}


@dataclass(frozen=True)
class Verb:
    run: str
    """The generator that does the work, within this package. It takes the options as `settings`."""
    settings: type[Settings]
    summary: str
    arguments: dict[str, Argument] = field(default_factory=dict)
    execution: tuple[str, ...] = ("client", "checkpoint")
    is_command: bool = True
    models: str | None = "one"
    """What the command takes before the images: "one" model, "several", or None."""
    learns: bool = False
    """The command reads the train split unless told otherwise."""
    makes: str | None = None
    """The sort of weights that --output holds, if it holds any."""
    adds_to_model: bool = False
    """Its output is the model that it read and more, so it may take that file's place."""
    needs_attack: bool = False
    reads_tables: bool = False

    @property
    def takes_one_model(self) -> bool:
        return self.models == "one" or ("architecture" in self.arguments and "weights" not in self.arguments)


SHOW = Verb("", Settings, "Print a saved result, and write it as a page or a figure.", execution=())
VERBS = {
    "attack": Verb(
        "attacks.attack:run_attack",
        AttackSettings,
        "Look for adversarial images.",
        {"target": Argument("A class index or name, one for each image, random or least-likely."), **_SURROGATE},
    ),
    "evaluate": Verb(
        "attacks.evaluate:run_evaluation",
        EvaluateSettings,
        "Measure robust accuracy under a cascade of attacks.",
        {
            "eps": _many("The budget in pixel units, or several for the curve: 8/255 in linf, 0.5 in l2."),
            "extra": _many("More attacks for the worst case: methods or, from Python, your own fn(model, x, y, eps)."),
        },
    ),
    "load_adversarial": Verb(
        "attacks.imported:run_import",
        ImportSettings,
        "Judge adversarial images that were made elsewhere.",
        {
            "adversarial": Argument("At the model's size. Files pair by name, arrays by position.", is_positional=True),
            "target": Argument("The classes that the attack aimed at, if it was targeted."),
        },
    ),
    "export": Verb(
        "attacks.export:run_export",
        Settings,
        "Write an attack as PNG files, arrays and a table.",
        {"folder": Argument("A new folder.", is_positional=True)},
        execution=(),
        needs_attack=True,
    ),
    "loss_landscape": Verb(
        "attacks.landscape:run_landscape",
        LandscapeSettings,
        "Map the loss around the images of an attack.",
        needs_attack=True,
    ),
    "attributions": Verb(
        "causal.attributions:run_attributions",
        AttributionSettings,
        "Attribute predictions to pixels.",
        {"layer": Argument("For grad-cam: a name from named_modules(). By default, the last layer that has a map.")},
    ),
    "reverse": Verb("reversal.reverse:run_reversal", ReverseSettings, "Run the reverse attack."),
    "defended": Verb(
        "reversal.defended:run_defended",
        ReverseSettings,
        "Make a model that reverses before it classifies.",
        {"seed": _python("Fix the random views. Without it they are fresh at each call, so attack with `eot`.")},
        execution=(),
        is_command=False,
    ),
    "fit_reverser": Verb(
        "reversal.fit:run_fit",
        FitSettings,
        "Fit a contrastive head for the reverse attack.",
        {
            "clean_images": _python("Like those that will be reversed, with or without labels. Thousands work best."),
            "layer": Argument("The layer whose output is the features. By default, they are the last layer's input."),
        },
        learns=True,
        makes=MODEL,
        adds_to_model=True,
    ),
    "fit_bidirectional": Verb(
        "reversal.bidirectional:run_bidirectional_fit",
        BidirectionalSettings,
        "Fit a Gaussian factor for each variable of a graph, by maximum likelihood.",
        {
            "parents": _python("Each variable's parents. A name that is only ever a parent is always given."),
            "data": _python("Each variable's values, a number or a vector for each row."),
            "composite": _python("Sets of variables that training also infers from the rest."),
        },
        execution=(),
        is_command=False,
    ),
    "compare_reversal": Verb(
        "reversal.compare:run_reversal_comparison",
        ReversalComparisonSettings,
        "Test the reverse attack against plain and adaptive attacks.",
    ),
    "causal_effects": Verb(
        "causal.effects:run_effects",
        EffectSettings,
        "Measure each patch's effect.",
        {"explain": Argument("predicted, label, or a class index or name, for all images or for each.")},
    ),
    "compare_effects": Verb(
        "causal.compare_effects:run_effect_comparison",
        RegionSettings,
        "Compare effect maps before and after an attack.",
        {"attack": COMMON["result"], "reversal": Argument("The reversal of that attack, as a third stage.")},
        needs_attack=True,
    ),
    "detect": Verb(
        "causal.detect:run_detection",
        DetectSettings,
        "Flag images whose groups of patches disagree with the whole.",
        _CALIBRATION,
    ),
    "compare_detectors": Verb(
        "causal.compare_detectors:run_detector_comparison",
        DetectorTrialSettings,
        "Test the detector beside its baselines.",
        _CALIBRATION,
    ),
    "certify": Verb(
        "smoothing.certify:run_certification",
        CertifySettings,
        "Certify by randomized smoothing.",
        {"decide_at": _many("Radii of interest. Sampling stops once each is certified or out of reach.")},
    ),
    "predict": Verb("smoothing.predict:run_prediction", SmoothingSettings, "Classify by the smoothed classifier."),
    "bracket": Verb("smoothing.bracket:run_bracket", CertifySettings, "Certify, and attack the smoothed classifier."),
    "robustify": Verb(
        "smoothing.robustify:run_robustify",
        RobustifySettings,
        "Train a denoiser in front of a black box.",
        {"black_box": _python("A model, or any function from a batch of NCHW pixels to scores, in NumPy or PyTorch.")},
        execution=("checkpoint",),
        learns=True,
        makes=DEFENCE,
    ),
    "defend_reconstructor": Verb(
        "smoothing.reconstruction:run_reconstruction",
        ReconstructionSettings,
        "Defend a black-box image reconstructor.",
        _TEST_IMAGES,
        execution=("checkpoint",),
        models=None,
        learns=True,
    ),
    "search": Verb(
        "nas.search:run_search",
        SearchSettings,
        "Search for a robust architecture, on images or in a CSV table.",
        {
            "images_or_table": _python("Labelled images, a CSV table, or a function from {edge: name} to a reward."),
            "reward": Argument("The table's column of rewards: pgd_8 by default."),
            "edges": _python("For a function: the names of the edges."),
            "operations": _python("For a function: the names of the operations."),
        },
        execution=("checkpoint",),
        models=None,
        learns=True,
        reads_tables=True,
    ),
    "train": Verb(
        "training.train:run_training",
        TrainSettings,
        "Train a classifier.",
        _TRAINING,
        execution=("checkpoint",),
        models=None,
        learns=True,
        makes=MODEL,
    ),
    "compare_defences": Verb(
        "training.compare:run_comparison",
        CompareSettings,
        "Set models side by side under weak and strong attacks.",
        {
            "models": _python("A list, or a dictionary that names them."),
            "attacks": _many("Columns in place of the usual ones: methods or, from Python, {name: fn or method}."),
            **_SURROGATE,
        },
        models="several",
    ),
    "sweep_pairing": Verb(
        "training.sweep:run_sweep",
        SweepSettings,
        "Train and compare a model for each pairing weight.",
        {**_TEST_IMAGES, "weights": _many("The pairing weights."), **_TRAINING},
        execution=("checkpoint",),
        models=None,
        learns=True,
    ),
}
