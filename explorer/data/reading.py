"""What the caller of `load_images` asked for, as every reader gets it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from explorer.core.classifier import InputSpec
from explorer.data.archives import Scratch

NONE = "none"
"""As `split` or `label_key`: the source has none, whatever it looks like."""


@dataclass(frozen=True)
class Reading:
    spec: InputSpec = field(default_factory=InputSpec)
    """What the images are fitted to."""
    takes: InputSpec = field(default_factory=InputSpec)
    """What the model seems to take, which settles an array's axes even where nothing is fitted."""
    classes: Sequence[str] = ()
    """The model's, which tell a class folder from any other."""
    split: str | None = None
    learns: bool = False
    """Whether the default split is the one to train on."""
    limit: int | None = None
    table: Path | None = None
    has_labels: bool = False
    """Whether the caller gives a label for each image, in their order."""
    image_key: str | None = None
    label_key: str | None = None
    layout: str | None = None
    scratch: Scratch | None = None
    """The temporary folder that the files lie in, which lasts for as long as something may read them."""
