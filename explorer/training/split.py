"""Dividing labelled images for training."""

import torch

from explorer.core.errors import InputError
from explorer.data.image_set import ImageSet


def split_off_validation(images: ImageSet, count: int, draws: torch.Generator) -> tuple[ImageSet, ImageSet]:
    """The training images, and `count` random others."""
    if images.labels is None or len(images) < 4:
        raise InputError("Training needs at least 4 images, with labels.")
    order = torch.randperm(len(images), generator=draws)
    return images[order[count:]], images[order[:count]]


def class_count_of(images: ImageSet) -> int:
    assert images.labels is not None
    return len(images.classes) if images.classes else max(int(images.labels.max()) + 1, 2)
