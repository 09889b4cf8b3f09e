"""Reading labels, and matching an image set's classes to a model's."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.data.image_set import ImageSet
from explorer.data.several_labels import check_rows, check_texts

Classes = int | str | Sequence[int | str] | Tensor | np.ndarray
"""An index or a name, for all images or for each."""

_NOT_LABELS = "Labels must be class names, or whole numbers from 0, one for each image."


def with_labels(images: ImageSet, labels: Any) -> ImageSet:
    """The set labelled by class indices, one-hot rows or class names."""
    labels = [_as_array(each) for each in labels] if isinstance(labels, list | tuple) else _as_array(labels)
    check_rows(labels)
    try:
        values = np.atleast_1d(np.asarray(labels))
    except ValueError as error:
        raise InputError(_NOT_LABELS) from error
    images = replace(images, labels_predicted=False, mapping={}, lone_folder="")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.dtype.kind in "USO" and values.ndim == 1:
        names, indices = np.unique(values.astype(str), return_inverse=True)
        mapping = {name: number for name in names.tolist() if (number := whole_number(name)) is not None}
        if len(mapping) == len(names):
            numbers = torch.tensor(list(mapping.values()))[indices]
            return replace(images, labels=numbers, classes=None, labels_by_name=False, mapping=mapping)
        return replace(images, labels=torch.tensor(indices), classes=names.tolist(), labels_by_name=True)
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.ndim != 1 or not ((values >= 0) & (values % 1 == 0)).all():
        raise InputError(_NOT_LABELS)
    classes = None if images.labels_by_name else images.classes
    return replace(images, labels=torch.tensor(values.astype(np.int64)), classes=classes, labels_by_name=False)


def whole_number(text: str) -> int | None:
    """Also as 007, as 3.0, which pandas writes for a column with a gap, or as NumPy's 3.0e+00."""
    if not re.fullmatch(r"\d{1,18}(\.0+)?|\d(\.\d+)?[eE]\+0?\d", text):
        return None
    return int(number) if (number := Decimal(text)) % 1 == 0 else None


def _as_array(labels: Any) -> Any:
    if isinstance(labels, Tensor):
        return labels.detach().cpu().numpy()
    return labels.to_numpy() if hasattr(labels, "to_numpy") else labels


def find_class(name: str, classes: Sequence[str]) -> int | None:
    """The index of a class by its name, in any case and spacing, or by its WordNet id on ImageNet."""
    if len(classes) == 1000 and re.fullmatch(r"n\d{8}", name):
        from explorer.models.timm_models import imagenet_classes

        return next((index for index, each in enumerate(imagenet_classes()) if each == name), None)
    matches = [index for index, each in enumerate(classes) if each == name] or [
        index for index, each in enumerate(classes) if _loosely(each) == _loosely(name)
    ]
    if len(matches) > 1:
        raise InputError(f"The model has several classes named {name!r}. Use one of the indices {matches}.")
    return matches[0] if matches else None


def names_class(name: str, classes: Sequence[str]) -> bool:
    """Whether it is the name or the index of one of the classes."""
    number = whole_number(name)
    return (number is not None and number < len(classes)) or find_class(name, classes) is not None


def match_classes(images: ImageSet, model: Classifier) -> ImageSet:
    """The set with labels that index the model's outputs."""
    if images.labels is None and images.lone_folder and names_class(images.lone_folder, model.classes):
        images = with_labels(images, [images.lone_folder] * len(images))
    if images.labels is not None and images.classes is None and images.mapping and model.given_classes:
        return _match_digits(images, model)
    if (
        images.labels is None
        or images.classes is None
        or (images.classes == model.classes and not images.labels_by_name)
    ):
        return images
    if model.given_classes is None and not images.labels_by_name:
        return images
    used = images.labels.unique().tolist()
    if used[-1] >= len(images.classes):
        raise InputError(f"The labels go up to {used[-1]}, but the images name {len(images.classes)} classes.")
    found = {label: _find_label(images, label, model.classes) for label in used}
    if not images.labels_by_name and len(images.classes) == len(model.classes):
        # The set numbers its own classes, so it may just call some of them by other names.
        matched = {label: index for label, index in found.items() if index is not None}
        if all(label == index for label, index in matched.items()) and (matched or model.blueprint is None):
            return replace(images, classes=model.classes)
    missing = [images.classes[label] for label, index in found.items() if index is None]
    if not missing:
        labels = torch.tensor([found[label] for label in images.labels.tolist()])
        mapping = {images.classes[label]: index for label, index in found.items() if index is not None}
        return replace(images, labels=labels, classes=model.classes, labels_by_name=False, mapping=mapping)
    # Among indices, one cell of text is the cause.
    shown = [each for each in missing if whole_number(each) is None] or missing
    problem = f"{model.name} has no class named {', '.join(map(repr, shown[:5]))}"
    if images.labels_by_name:
        check_texts(missing, lambda name: find_class(name, model.classes) is not None)
        raise InputError(f"{problem}. Name classes by index, or give load_model the names with classes=.")
    unlabelled = replace(images, labels=None, classes=None)
    return unlabelled.warned(f"{problem}, so the labels are set aside: it was made for other images.")


def _match_digits(images: ImageSet, model: Classifier) -> ImageSet:
    """Labels written as digits are names where the model has such names, and otherwise indices."""
    assert images.labels is not None
    named = {whole_number(name): index for index, name in enumerate(model.classes)}
    if all(named.get(number, number) == number for number in images.mapping.values()):
        return images
    if missing := [text for text, number in images.mapping.items() if number not in named]:
        raise InputError(
            f"{model.name} names its classes by numbers, and has none named {missing[0]!r}. Label the images by "
            "those names. If the labels are indices, pass them as integers, or load the model without classes=."
        )
    labels = torch.tensor([named[number] for number in images.labels.tolist()])
    mapping = {text: named[number] for text, number in images.mapping.items()}
    return replace(images, labels=labels, classes=model.classes, mapping=mapping)


def _find_label(images: ImageSet, label: int, classes: Sequence[str]) -> int | None:
    assert images.classes is not None
    name = images.classes[label]
    # ImageNet sets name a class by all its synonyms, and torchvision's MNIST as "7 - seven".
    name = name if name in classes else re.split(",| - ", name)[0]
    if not images.labels_by_name and label < len(classes) and _loosely(classes[label]) == _loosely(name):
        return label
    return find_class(name, classes)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def read_classes(option: str, given: Any, classes: Sequence[str], count: int) -> Tensor:
    """A class for each of `count` images, from one index or name, or from one for each."""
    values = given.tolist() if isinstance(given, Tensor | np.ndarray | np.integer) else given
    values = list(values) if isinstance(values, list | tuple) else [values]
    if len(values) not in (1, count):
        raise InputError(f"{option} has {len(values)} entries for {count} images.")
    indices = []
    for value in values:
        index = find_class(value, classes) if isinstance(value, str) else value
        if index is None and isinstance(value, str) and value.isdecimal():
            index = int(value)
        if not isinstance(index, int) or not 0 <= index < len(classes):
            examples = ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else "")
            raise InputError(f"{option} {value!r} is not one of the model's {len(classes)} classes: {examples}")
        indices.append(index)
    return torch.tensor(indices).expand(count)
