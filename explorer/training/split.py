"""Dividing labelled images for training."""

import hashlib
from typing import Any

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.lazy import blocks
from explorer.core.progress import Run, stage
from explorer.data.image_set import ImageSet
from explorer.data.load import load_images

_HELD_BYTES = 2**30


def ready_to_learn(images: ImageSet) -> Run[ImageSet]:
    """Without damaged files, and in memory if that is no burden: training reads each image again and again."""
    return stage(images.check_files(hold=images.images.nbytes <= _HELD_BYTES), 0, 0)


def split_off_validation(images: ImageSet, count: int, draws: torch.Generator) -> tuple[ImageSet, ImageSet]:
    """The training images, and `count` random others."""
    if images.labels is None or len(images) < 4:
        raise InputError("Training needs at least 4 images, with labels.")
    order = torch.randperm(len(images), generator=draws)
    return images[order[count:]], images[order[:count]]


def without(images: ImageSet, excluded: Any) -> ImageSet:
    """The images whose 8-bit pixels are not those of an excluded one."""

    def keys(of: ImageSet) -> list[bytes]:
        levels = (block.mul(255).round_().byte().contiguous().numpy() for block in blocks(of.images))
        return [hashlib.sha256(each).digest() for block in levels for each in block]

    others = load_images(excluded).readable()
    if others.images.shape[1:] != images.images.shape[1:]:
        raise InputError("The excluded images differ from the training images in size or channels.")
    known = set(keys(others))
    return images[torch.tensor([key not in known for key in keys(images)])]


def labels_of(images: ImageSet) -> Tensor:
    if images.labels is None:
        raise InputError("Training needs images with labels.")
    return images.labels


def class_count_of(images: ImageSet) -> int:
    return len(images.classes) if images.classes else max(int(labels_of(images).max()) + 1, 2)
