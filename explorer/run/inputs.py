"""What every per-image method starts with: a model, images that fit it, and a walk over them in chunks."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.options import Settings
from explorer.core.progress import Progress, Run, relay
from explorer.core.runner import Runner
from explorer.data.image_set import ImageSet
from explorer.data.labels import match_classes
from explorer.data.load import ImageSource, load_for_method
from explorer.models.load import ModelSource, load_model
from explorer.run import cluster
from explorer.run.checkpoint import Slot

R = TypeVar("R")

Columns = dict[str, Tensor]
"""Tensors with a row for each image."""
ChunkWork = Callable[..., Run[Columns]]
"""Takes the `Inputs`, a `Chunk`, and that chunk's rows of any other columns, by name.

It is a module's function with all its other arguments bound by `partial`, and never a closure over the inputs. So
it can be sent to a worker, and its fingerprint tells a checkpoint which work this is.
"""


@dataclass(frozen=True)
class Chunk:
    """Some of the images, on the model's device, with what the model makes of them."""

    images: Tensor
    labels: Tensor
    logits: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Chunk":
        return Chunk(self.images[rows], self.labels[rows], self.logits[rows])


@dataclass(frozen=True)
class Inputs:
    model: Classifier
    runner: Runner
    images: ImageSet
    model_identity: str
    _made: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, make: Callable[..., R], *arguments: Hashable) -> R:
        """`make(*arguments)`, for what is too dear to make again for each chunk."""
        if (key := (make, *arguments)) not in self._made:
            self._made[key] = make(*arguments)
        return self._made[key]

    def chunk(self, rows: slice) -> Chunk:
        images = self.images.images[rows].to(self.runner.device, copy=True)
        logits = self.runner.verdict(images)
        if logits.isnan().any():
            name = self.images.names[rows][int(logits.isnan().any(1).nonzero()[0])]
            raise InputError(f"The model returns NaN for image {name}.")
        labels = logits.argmax(1) if self.images.labels is None else self.images.labels[rows].to(logits.device)
        return Chunk(images, labels, logits)

    def seeding(self, settings: Settings) -> Callable[[], AbstractContextManager[Any]]:
        """Makes the contexts in which a random model is run, so that the seed decides its draws too."""
        draws = stream(getattr(settings, "seed", 0), "model")
        return nullcontext if self.runner.traits.is_ordinary else partial(global_draws, draws)

    def model_fields(self) -> dict[str, Any]:
        """What a result says of its model."""
        return {
            "model_name": self.model.name,
            "model_hash": self.runner.weights_hash,
            "model_identity": self.model_identity,
            "fast_path": self.runner.path,
        }

    def shared_fields(self, settings: Settings, count: int) -> dict[str, Any]:
        """What every per-image result holds, for one that has got through `count` images."""
        stopped = [f"Stopped after {count:,} of {len(self.images):,} images."] if count < len(self.images) else []
        return {
            "settings": settings.as_dict(),
            **self.model_fields(),
            **self.images.result_fields(count),
            "names": self.images.names[:count],
            "classes": self.model.classes,
            "labelled": self.images.labels is not None and not self.images.labels_predicted,
            "warnings": [*self.images.warnings, *stopped],
        }

    def slot(self, *work: Any) -> Slot:
        """A place in the checkpoint for this work, on this model and these images."""
        return Slot(lambda: (self.model_identity, self.model.head, self.images.content_hash(), *work))

    def walk(
        self, work: ChunkWork, build: Callable[..., R], settings: Settings, chunk_size: int, **given: Tensor | None
    ) -> Run[R]:
        """Do `work` on each chunk that the checkpoint lacks, here or on the cluster.

        `build` gets the joined columns and the fields that all results share. `given` are columns for the work.
        """
        total, slot, columns = len(self.images), self.slot(work, settings, given), Columns()

        def add(start: int, found: Columns) -> int:
            stop = start + len(found["labels"])
            for name, part in found.items():
                if name not in columns:
                    columns[name] = torch.empty(total, *part.shape[1:], dtype=part.dtype)
                columns[name][start:stop] = part
            return stop

        def first(count: int) -> Columns:
            return {name: each[:count] for name, each in columns.items()}

        def result(count: int) -> R:
            return build(**self.shared_fields(settings, count), **first(count))

        def report(progress: Progress) -> Progress:
            size = min(chunk_size, total - done)
            return Progress(done + progress.fraction * size, total, partial(result, done) if done else None)

        done = add(0, slot.earlier) if slot.earlier else 0
        chunks = [slice(start, start + chunk_size) for start in range(done, total, chunk_size)]
        for run in self._runs(work, settings, chunks, {name: each for name, each in given.items() if each is not None}):
            done = add(done, (yield from relay(run, report)))
            slot.keep(partial(first, done))
            yield report(Progress(0))
        return result(total)

    def gather(self, work: ChunkWork, settings: Settings, chunk_size: int, **given: Tensor) -> Run[dict[str, Any]]:
        """As `walk`, for a part of a larger method, which wants the joined columns and no result."""
        return self.walk(work, dict, settings, chunk_size, **given)

    def _runs(self, work: ChunkWork, settings: Settings, chunks: list[slice], given: Columns) -> Iterator[Run[Columns]]:
        if (workers := cluster.CURRENT.get()) is None:
            seeded = self.seeding(settings)
            return (relay(self._work_on(work, rows, given), context=seeded) for rows in chunks)
        # A slice is a view, and would be pickled with all that it was cut from.
        pieces = [
            (self.images[rows].detached(), {name: each[rows].clone() for name, each in given.items()})
            for rows in chunks
        ]
        return iter(workers.start(partial(_work_alone, work, settings), self.model, pieces))

    def _work_on(self, work: ChunkWork, rows: slice, given: Columns) -> Run[Columns]:
        chunk = self.chunk(rows)
        others = {name: each[rows].to(self.runner.device, copy=True) for name, each in given.items()}
        return {"labels": chunk.labels, **(yield from work(self, chunk, **others))}


def _work_alone(work: ChunkWork, settings: Settings, model: Classifier, piece: Any) -> Run[Columns]:
    images, given = piece
    inputs = open_inputs(model, images)
    found = yield from relay(inputs._work_on(work, slice(None), given), context=inputs.seeding(settings))
    return {name: each.cpu() for name, each in found.items()}


def open_inputs(model_source: ModelSource, image_source: ImageSource) -> Inputs:
    """Files are fitted to the model as they are read. Pixels in memory are never changed."""
    model = load_model(model_source)
    images = load_for_method(image_source, model)
    shape = images.images.shape[1:]
    runner, identity = model.runner_and_identity(shape)
    images = match_classes(images, model)
    if images.labels is not None and int(images.labels.max()) >= runner.class_count:
        largest = int(images.labels.max())
        raise InputError(f"The labels go up to {largest}, but the model has {runner.class_count} classes.")
    if model.spec.size is not None and tuple(model.spec.size) != shape[1:]:
        images = images.warned(
            f"The images are {shape[1]}x{shape[2]} pixels, and {model.name} was made for "
            f"{model.spec.size[0]}x{model.spec.size[1]}. load_images(..., model=model) fits them."
        )
    return Inputs(model, runner, replace(images, classes=model.classes), identity)
