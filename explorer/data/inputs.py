"""What every per-image method starts with: a model, images that fit it, and a walk over them in chunks."""

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.cluster import Cluster
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.fingerprint import for_resuming
from explorer.core.journal import remembered
from explorer.core.options import Settings
from explorer.core.progress import Progress, Run, outcome
from explorer.core.runner import Runner
from explorer.data.image_set import ImageSet
from explorer.data.labels import match_classes
from explorer.data.load import is_in_memory, load_images
from explorer.models.load import ModelSource, load_model

R = TypeVar("R")

ChunkWork = Generator[float, None, dict[str, Tensor]]
"""Yields the share of its chunk that is done, and returns tensors with a row for each image."""


@dataclass(frozen=True)
class Chunk:
    """Some of the images, on the model's device, with what the model makes of them."""

    rows: slice
    images: Tensor
    labels: Tensor
    logits: Tensor


@dataclass(frozen=True)
class Inputs:
    model: Classifier
    runner: Runner
    images: ImageSet
    model_identity: str

    def chunk(self, rows: slice) -> Chunk:
        images = self.images.images[rows].to(self.runner.device, copy=True)
        logits = self.runner.verdict(images)
        if logits.isnan().any():
            name = self.images.names[rows][int(logits.isnan().any(1).nonzero()[0])]
            raise InputError(f"The model returns NaN for image {name}.")
        labels = logits.argmax(1) if self.images.labels is None else self.images.labels[rows].to(logits.device)
        return Chunk(rows, images, labels, logits)

    def seeding(self, settings: Settings) -> Callable[[], AbstractContextManager[Any]]:
        """Makes the contexts in which a random model is run, so that the seed decides its draws too."""
        draws = stream(getattr(settings, "seed", 0), "model")
        return nullcontext if self.runner.traits.is_ordinary else partial(global_draws, draws)

    def shared_fields(self, settings: Settings, count: int) -> dict[str, Any]:
        """What every per-image result holds, for one that has got through `count` images."""
        stopped = [f"Stopped after {count:,} of {len(self.images):,} images."] if count < len(self.images) else []
        return {
            "settings": asdict(settings),
            "model_name": self.model.name,
            "model_hash": self.runner.weights_hash,
            "model_identity": self.model_identity,
            "names": self.images.names[:count],
            "classes": self.model.classes,
            "labelled": self.images.labels is not None and not self.images.labels_predicted,
            "warnings": [*self.images.warnings, *stopped],
        }

    def walk(
        self, work: Callable[[Chunk], ChunkWork], build: Callable[..., R], settings: Settings, chunk_size: int
    ) -> Run[R]:
        """Do `work` on each chunk. `build` gets the joined tensors and the fields that all results share."""
        total = len(self.images)
        columns: dict[str, Tensor] = {}

        seeded = self.seeding(settings)

        def result(count: int) -> R:
            return build(
                **self.shared_fields(settings, count), **{name: each[:count] for name, each in columns.items()}
            )

        for start in range(0, total, chunk_size):
            with seeded():
                chunk = self.chunk(slice(start, min(start + chunk_size, total)))
            steps = remembered(work(chunk), partial(self._identity, settings, chunk))
            try:
                while True:
                    with seeded():
                        done = start + next(steps) * len(chunk.images)
                    yield Progress(done, total, partial(result, start) if start else None)
            except StopIteration as end:
                for name, part in {"labels": chunk.labels, **end.value}.items():
                    if name not in columns:
                        columns[name] = torch.empty(total, *part.shape[1:], dtype=part.dtype)
                    columns[name][chunk.rows] = part
            yield Progress(chunk.rows.stop, total, partial(result, chunk.rows.stop))
        return result(total)

    def spread(
        self, cluster: Cluster, work: Callable[[Runner, Chunk], ChunkWork], settings: Settings, chunk_size: int
    ) -> Callable[[Chunk], ChunkWork]:
        """Work for `walk` that only waits, while the cluster's workers do `work` on the same chunks."""
        futures: dict[int, Any] = {}

        def wait_for(chunk: Chunk) -> ChunkWork:
            if not futures:
                # From here on: a journal may have held the chunks before.
                starts = range(chunk.rows.start, len(self.images), chunk_size)
                pieces = [self.images[start : start + chunk_size].detached() for start in starts]
                futures.update(zip(starts, cluster.start(partial(_work_alone, work, settings), pieces), strict=True))
            return (yield from cluster.wait(futures[chunk.rows.start]))

        return wait_for

    def _identity(self, settings: Settings, chunk: Chunk) -> object:
        return settings, for_resuming(self.model_identity), self.images[chunk.rows].content_hash()

    def gather(self, work: Callable[[Chunk], ChunkWork], settings: Settings, chunk_size: int) -> Run[dict[str, Any]]:
        """As `walk`, for a part of a larger method, which wants the joined tensors and no result."""
        return self.walk(work, dict, settings, chunk_size)


def _work_alone(
    work: Callable[[Runner, Chunk], ChunkWork], settings: Settings, model: Classifier, images: ImageSet
) -> dict[str, Tensor]:
    inputs = open_inputs(model, images)
    found = outcome(inputs.gather(partial(work, inputs.runner), settings, len(images)))
    return {name: each for name, each in found.items() if isinstance(each, Tensor)}


def open_inputs(model_source: ModelSource, image_source: Any) -> Inputs:
    """Files are fitted to the model as they are read. Pixels in memory are never changed."""
    model = load_model(model_source)
    images = load_images(image_source, model=None if is_in_memory(image_source) else model)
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
