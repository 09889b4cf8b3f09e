"""`certify`: certificates for a set of images, at a fixed n or sequentially."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.lazy import is_large
from explorer.core.progress import Progress, Run, relay, stage
from explorer.core.scores import predicted
from explorer.data.load import ImageSource
from explorer.models.load import ModelSource
from explorer.run import cluster
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs
from explorer.smoothing import cohen
from explorer.smoothing.collapse import collapse
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.rule import Rule
from explorer.smoothing.sampling import NoiseSampler
from explorer.smoothing.sequential import certify_sequentially, enter, new_table
from explorer.smoothing.settings import CertifySettings, Radius

# A chunk fills several batches, so that few of them are short. One for a worker must also be worth its trip.
_BATCHES_IN_A_CHUNK, _DRAWS_FOR_A_WORKER, _LEAST_CHUNKS = 8, 50_000, 64


def run_certification(
    model: ModelSource, images: ImageSource, settings: CertifySettings, *, decide_at: Sequence[float] | None = None
) -> Run[CertificationResult]:
    """The class that `model` returns most often under Gaussian noise is certified within an L2 radius."""
    if decide_at is not None:
        decide_at = sorted(Radius(decide_at=each).decide_at for each in np.ravel(decide_at).tolist())
        if not decide_at:
            raise InputError("decide_at must list one or more radii.")
    inputs = yield from open_inputs(model, images).readable()
    sampler, count = NoiseSampler(inputs.runner, settings.sigma, settings.seed), len(inputs.images)
    rule = Rule(settings.sigma, settings.n, settings.alpha, decide_at, sampler.block)
    about: dict[str, Any] = {"image_count": count, "decide_at": decide_at, "images_hash": inputs.images.content_hash()}

    def build(seconds: Tensor, **fields: Any) -> CertificationResult:
        if undecided := int((~fields["settled"]).sum()):
            fields["warnings"].append(f"Stopped with {undecided:,} images undecided. They count for what is proven.")
        fields |= {"looks": rule.looks, "last_look_share": rule.last_look_share, "seconds": float(seconds.sum())}
        return CertificationResult(**fields, **about)

    size = _BATCHES_IN_A_CHUNK * inputs.runner.chunk_size // (settings.n0 + settings.n)
    if is_spread := cluster.CURRENT.get() is not None:
        size = max(size, min(_DRAWS_FOR_A_WORKER // settings.n, count // _LEAST_CHUNKS))
    # Going abreast holds every undecided image in memory.
    if decide_at is None or is_spread or is_large(inputs.images.images.shape):
        result = yield from inputs.walk(partial(_certify_chunk, settings, rule), build, settings, max(1, size))
    else:
        result = yield from _all_abreast(inputs, sampler, settings, rule, build)

    def clean() -> Tensor:
        with inputs.seeding(settings)():
            return predicted(inputs.runner.verdict(inputs.images.images)).cpu() if result.labelled else result.labels

    majorities = cast(Tensor, result.majorities)
    result.warnings += collapse(result.labels, majorities, clean, inputs.runner.class_count, settings.sigma)
    return result


def _certify_chunk(settings: CertifySettings, rule: Rule, inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    sampler, started = NoiseSampler(inputs.runner, settings.sigma, settings.seed), time.perf_counter()
    table = new_table(count := len(chunk.images), len(rule.looks))
    if rule.radii is None:
        certificates = yield from cohen.certify(sampler, chunk.images, settings.n0, settings.n, settings.alpha)
        for row, each in enumerate(certificates):
            enter(table, row, 0, each, is_settled=True)
    else:
        yield from certify_sequentially(sampler, chunk.images, settings.n0, rule, table)
    return table | {"seconds": torch.full((count,), (time.perf_counter() - started) / count)}


def _all_abreast(
    inputs: Inputs, sampler: NoiseSampler, settings: CertifySettings, rule: Rule, build: Callable[..., Any]
) -> Run[Any]:
    """Sequential sampling over the whole set at once, so that a rough curve is there early and then sharpens."""
    slot, labels = inputs.slot(settings, rule.radii), inputs.images.labels
    if labels is None:
        labels = (yield from stage(inputs.gather(_no_work, settings, inputs.runner.chunk_size), 0, 0))["labels"]
    table = new_table(len(labels), len(rule.looks))
    started = time.perf_counter() - float(slot.earlier.get("seconds", 0))
    for name in table.keys() & slot.earlier.keys():
        table[name][: len(slot.earlier[name])] = slot.earlier[name]

    def keep(rows: Columns) -> Callable[[], Any]:
        count, rows = len(rows["settled"]), rows | {"seconds": torch.tensor(time.perf_counter() - started)}
        slot.keep(lambda: rows)
        return lambda: build(**inputs.shared_fields(settings, count), labels=labels[:count].clone(), **rows)

    def report(progress: Progress) -> Progress:
        return replace(progress, so_far=progress.so_far and keep(progress.so_far()))

    run = certify_sequentially(sampler, inputs.images.images, settings.n0, rule, table)
    return keep((yield from relay(run, report, inputs.seeding(settings))))()


def _no_work(inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    yield Progress(1)
    return {}
