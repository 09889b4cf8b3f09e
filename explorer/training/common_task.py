"""One set of images with one meaning for each label, for several models in whatever order they are listed."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from explorer.core.classifier import Classifier
from explorer.core.errors import InputError
from explorer.core.progress import Run, stage
from explorer.data.labels import find_class, match_classes
from explorer.data.load import load_for_method
from explorer.run.inputs import Inputs, open_inputs


def reader_for(models: Sequence[Classifier]) -> Classifier:
    """The model to read files for. A bare network may know neither the size nor the names that another does."""
    sized = min(models, key=lambda each: (each.spec.size is None, each.spec.channels is None, repr(each.spec)))
    named = min(_named(models), key=lambda each: each.classes, default=sized)
    return named if named.spec == sized.spec else named.but(spec=sized.spec)


def open_for_all(
    models: Sequence[Classifier], source: Any, surrogate: Classifier | None = None
) -> Run[tuple[list[Inputs], Inputs | None]]:
    """The same pixels for each model and the surrogate, with labels that index that one's own outputs."""
    reader = reader_for(models)
    images = yield from stage(load_for_method(source, reader).check_files(), 0, 0)
    if len({each.runner(images.images.shape[1:]).class_count for each in models}) > 1:
        raise InputError("Models are compared on one task, and these differ in their number of classes.")
    everyone = [*models, *([] if surrogate is None else [surrogate])]
    if images.labels is not None:
        _check_one_meaning(everyone, labels_are_named=images.classes is not None)
    # A model without names is taken to number its classes as those with names do.
    numbered = match_classes(images, reader) if _named(models) else images
    opened = [open_inputs(each, images if each.given_classes else numbered) for each in everyone]
    subjects = opened[: len(models)]
    unlabelled = [each.model.name for each in subjects if each.images.labels is None]
    if 0 < len(unlabelled) < len(subjects):
        raise InputError(
            f"Models are compared on one task, and {unlabelled[0]} lacks classes that the images and the other "
            "models have. Give it their names, with load_model(..., classes=)."
        )
    return subjects, None if surrogate is None else opened[-1]


def _named(models: Sequence[Classifier]) -> list[Classifier]:
    return [each for each in models if each.given_classes]


def _check_one_meaning(models: Sequence[Classifier], *, labels_are_named: bool) -> None:
    """Where two models order their classes differently, a bare number could mean either's class."""
    pair = next(((a, b) for a, b in combinations(_named(models), 2) if _differ_in_order(a.classes, b.classes)), None)
    if pair is None:
        return
    problem = f"{pair[0].name} and {pair[1].name} have their classes in different orders"
    if not labels_are_named:
        raise InputError(f"{problem}, and the labels are only numbers. Label the images with class names.")
    if bare := [each.name for each in models if not each.given_classes]:
        raise InputError(f"{problem}, and {bare[0]} names none. Give it its own, with load_model(..., classes=).")


def _differ_in_order(a: Sequence[str], b: Sequence[str]) -> bool:
    """Other names at the same places may be synonyms. A name that has moved is not."""
    return len(a) == len(b) and any(
        name != b[index] and b.count(name) < 2 and find_class(name, b) not in (None, index)
        for index, name in enumerate(a)
    )
