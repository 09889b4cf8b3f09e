"""The flags that say which model and images to open, for the verbs and for the server alike."""

import argparse
from typing import Any

MODEL_HELP = "A bundled name, timm/NAME, torchvision/NAME, hf/OWNER/NAME, a saved or exported model, or FILE.py:CLASS."
IMAGES_HELP = "A set's name, a folder, a zip, a picture, a labels table, Parquet, .npz, .npy, or a saved result."

MODEL_FLAGS: dict[str, dict[str, Any]] = {
    "weights": {"help": "A state dict or safetensors file, to load into the model."},
    "weights_key": {"help": "Which weights to take from a file that holds several: raw, ema, or their key."},
    "mean": {"nargs": "+", "help": "The normalisation that the model expects: one number, or one a channel."},
    "std": {"nargs": "+", "help": "Likewise."},
    "size": {"nargs": "+", "help": "The pixels that the model takes: a side, or height and width."},
    "resize": {"help": "The shorter side of a picture, before the centre crop to --size."},
    "interpolation": {"help": "bilinear or bicubic. By default bilinear with --resize, and else the model's own."},
    "classes": {"help": "A text file with a class name on each line, in the order of the outputs."},
    "logits": {"help": "Which of the model's several outputs holds the class scores: a position or a name."},
    "threshold": {"help": "For a model with one output: class 1 is above this. By default 0, or 0.5 of a probability."},
}
# --output already names the file that a command writes.
_KEYWORDS = {"logits": "output"}
IMAGE_FLAGS: dict[str, dict[str, Any]] = {
    "labels": {"help": "A CSV or .xlsx table of files and their labels, or an .npy file of labels."},
    "split": {"help": "The name of a split, or none. By default the held-out one, or train for whatever learns."},
    "limit": {"help": "Read only so many images: of class folders and tables some of each class, else the first."},
    "metadata": {"help": "A CSV or .xlsx table with a row for each image."},
    "image_key": {"help": "The array or column that holds the images, or their names."},
    "label_key": {"help": "The array or column that holds the labels, or none."},
    "layout": {"help": "The order of an array's axes, such as NHWC."},
}


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(parser: argparse.ArgumentParser, flags: dict[str, dict[str, Any]]) -> None:
    for name, declared in flags.items():
        parser.add_argument(flag_of(name), default=argparse.SUPPRESS, **declared)


def take(given: dict[str, Any], flags: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Move the values of these flags out of `given`."""
    return {_KEYWORDS.get(name, name): given.pop(name) for name in flags if name in given}


def add_launch_flags(parser: argparse.ArgumentParser) -> None:
    """What `explorer serve` takes, and `panel serve explorer` after --args."""
    parser.add_argument("--share", action="store_true", help="Let other machines in, with no password.")
    add_flags(parser, {"model": {"help": MODEL_HELP}, **MODEL_FLAGS, "images": {"help": IMAGES_HELP}, **IMAGE_FLAGS})
