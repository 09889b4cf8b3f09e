"""What every per-image method starts with: a model, images that fit it, and a walk over them in chunks."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.draws import global_draws, stream
from explorer.core.errors import InputError
from explorer.core.lazy import Block, LazyTensor, Source, as_lazy, digest, read_ahead
from explorer.core.options import Settings
from explorer.core.progress import Progress, Run, relay, stage
from explorer.core.runner import Runner
from explorer.data.image_set import ImageSet, shortened
from explorer.data.labels import match_classes
from explorer.data.load import ImageSource, load_for_method
from explorer.models.load import ModelSource, load_model
from explorer.run import cluster
from explorer.run.checkpoint import Slot, State
from explorer.run.table import Columns as Columns
from explorer.run.table import Table

R = TypeVar("R")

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

    def readable(self) -> Run["Inputs"]:
        """For a method of several passes, whose rows must be the same in each: it leaves out damaged files first."""
        return replace(self, images=(yield from stage(self.images.check_files(), 0, 0)))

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

    def slot(self, *work: Any, **given: Tensor) -> Slot:
        """A place in the checkpoint for this work, on this model, these images and these other columns."""

        def identity() -> tuple[Any, ...]:
            columns = {name: digest(each) for name, each in given.items()}
            return self.model_identity, self.model.head, self.images.content_hash(), columns, *work

        return Slot(identity)

    def walk(
        self, work: ChunkWork, build: Callable[..., R], settings: Settings, chunk_size: int, **given: Tensor | None
    ) -> Run[R]:
        """Do `work` on each chunk that the checkpoint lacks, here or on the cluster.

        `build` gets the joined columns and the fields that all results share. `given` are columns for the work.
        """
        columns = {name: each for name, each in given.items() if each is not None}
        slot = self.slot(work, settings, **columns)
        total, earlier = len(self.images), dict(slot.earlier)
        table = Table(total, slot, offers_numbers_only=hasattr(settings, "numbers_only"))
        done, warnings = earlier.pop("done", 0), earlier.pop("warnings", [])

        def result(done: int, count: int, warnings: list[str]) -> R:
            fields, found = self.shared_fields(settings, done), table.first(count)
            # Rows are left out where a file proves to be damaged.
            names = [self.images.names[row] for row in found.pop("rows").tolist()]
            fields |= {"names": names, "data_count": count, "warnings": [*fields["warnings"], *shortened(warnings)]}
            return build(**fields, **found)

        def report(progress: Progress) -> Progress:
            so_far = partial(result, done, table.count, warnings) if table.count else None
            return Progress(done + progress.fraction * min(chunk_size, total - done), total, so_far)

        if earlier:
            table.add(earlier)
        chunks = [slice(start, min(start + chunk_size, total)) for start in range(done, total, chunk_size)]
        for rows, run in zip(chunks, self._runs(work, settings, chunks, columns), strict=False):
            found, is_read, met = yield from relay(run, report)
            if is_read.any():
                table.add(found | {"rows": torch.arange(rows.start, rows.stop)[is_read]})
            done, warnings = rows.stop, [*warnings, *met] if met else warnings
            slot.keep(partial(State, done=done, warnings=warnings, **table.first(table.count)))
            yield report(Progress(0))
        if not table.count:
            raise InputError(warnings[0])
        return result(total, table.count, warnings)

    def gather(self, work: ChunkWork, settings: Settings, chunk_size: int, **given: Tensor) -> Run[dict[str, Any]]:
        """As `walk`, for a part of a larger method, which wants the joined columns and no result."""
        return self.walk(work, dict, settings, chunk_size, **given)

    def _runs(
        self, work: ChunkWork, settings: Settings, chunks: list[slice], given: Columns
    ) -> Iterator[Run["_Found"]]:
        if (workers := cluster.CURRENT.get()) is not None:
            pieces = (_Piece.of(self.images, rows, given) for rows in chunks)
            return workers.start(partial(_work_alone, work, settings), self.model, pieces)
        seeded = self.seeding(settings)
        return (
            relay(self._work_on(work, settings, rows, block, given), context=seeded)
            for rows, block in zip(chunks, read_ahead(self.images.images, chunks), strict=True)
        )

    def _work_on(self, work: ChunkWork, settings: Settings, rows: slice, block: Block, given: Columns) -> Run["_Found"]:
        if not block.is_read.any():
            return _Found({}, block.is_read, block.warnings)
        read = torch.arange(rows.start, rows.stop)[block.is_read]
        images = block.pixels.to(self.runner.device, copy=True)
        logits = self.runner.verdict(images)
        if logits.isnan().any():
            name = self.images.names[read[int(logits.isnan().any(1).nonzero()[0])]]
            raise InputError(f"The model returns NaN for image {name}.")
        labels = logits.argmax(1) if self.images.labels is None else self.images.labels[read].to(logits.device)
        others = {name: each[read].to(self.runner.device) for name, each in given.items()}
        found = {"labels": labels, **(yield from work(self, Chunk(images, labels, logits), **others))}
        if getattr(settings, "numbers_only", False):
            found = {name: each[:, :0] if each.ndim > 2 else each for name, each in found.items()}
        return _Found(found, block.is_read, block.warnings)


class _Found(NamedTuple):
    columns: Columns
    is_read: Tensor
    warnings: Sequence[str]


class _Piece(NamedTuple):
    """A chunk as it is sent to a worker: with its pixels, or with the files that the worker then reads."""

    images: ImageSet
    files: Source | None
    given: Columns

    @classmethod
    def of(cls, images: ImageSet, rows: slice, given: Columns) -> "_Piece":
        part, lazy = replace(images[rows], warnings=[]), as_lazy(images.images)
        files = None if lazy is None else lazy.source.portable(lazy.rows[rows].tolist())
        # Copies, as a slice is a view, and would be pickled with all that it was cut from.
        pixels = part.images.clone() if files is None else torch.empty(len(part), 0)
        return cls(replace(part, images=pixels), files, {name: each[rows].clone() for name, each in given.items()})

    def is_reachable(self) -> bool:
        return self.files is None or self.files.is_reachable()


def _work_alone(work: ChunkWork, settings: Settings, model: Classifier, piece: _Piece) -> Run[_Found]:
    images, rows = piece.images, slice(0, len(piece.images))
    if piece.files is not None:
        images = replace(images, images=LazyTensor(piece.files, torch.arange(len(images))))
    inputs, (block,) = open_inputs(model, images), read_ahead(images.images, [rows])
    found = yield from relay(
        inputs._work_on(work, settings, rows, block, piece.given), context=inputs.seeding(settings)
    )
    return found._replace(columns={name: each.to("cpu", copy=True) for name, each in found.columns.items()})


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
