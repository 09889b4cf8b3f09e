"""`detect`: flag images whose groups of patches disagree with the whole (after Ren, Wang and He, 2022)."""

from functools import partial
from typing import Any

from torch import Tensor

from explorer.causal.groups import Groups, calibration_rank, threshold
from explorer.causal.settings import DetectSettings
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run, relay, stage
from explorer.core.rates import Rate
from explorer.core.result import ImageResult
from explorer.data.load import ImageSource, load_for_method
from explorer.models.load import ModelSource
from explorer.run.inputs import Chunk, Columns, Inputs, open_inputs

UNAWARE_ATTACKER = "The attack did not know about the detector. compare_detectors also tries one that does."


class DetectionResult(ImageResult):
    kind = "detection"

    scores: Tensor
    """Higher is more suspect."""
    votes: Tensor
    """(N, groups): each group's class."""
    recovered: Tensor
    """The class that the groups favour together."""
    calibration_scores: Tensor
    threshold: float
    intervention: str

    @property
    def flagged(self) -> Tensor:
        return self.scores > self.threshold

    def summary(self) -> list[str]:
        return [
            f"Detection by {self.intervention} in {self.model_name}, calibrated for "
            f"{self.settings['false_alarm']:.1%} false alarms on {len(self.calibration_scores):,} clean images",
            f"Flagged: {Rate.of(self.flagged)}",
            f"{self.rate_name.capitalize()} of the groups' vote: {Rate.of(self.recovered == self.labels)}",
            *([f"After {self.origin}", UNAWARE_ATTACKER] if self.origin else []),
            *self._data_line(),
        ]

    def _columns(self) -> dict[str, Any]:
        found = {"score": self.scores, "flagged": self.flagged, "recovered": self.class_names(self.recovered)}
        return super()._columns() | found


def run_detection(
    model: ModelSource, images: ImageSource, settings: DetectSettings, *, calibration: ImageSource
) -> Run[DetectionResult]:
    inputs = open_inputs(model, images)
    clean = open_calibration(inputs, calibration, settings)
    work, size = partial(_read_chunk, settings), max(1, inputs.runner.chunk_size // 2)
    first = len(clean.images) / (len(clean.images) + len(inputs.images))
    scores = (yield from stage(clean.gather(work, settings, size), 0, first))["scores"]
    build = partial(
        DetectionResult,
        origin=inputs.images.origin,
        calibration_scores=scores,
        threshold=threshold(scores, settings.false_alarm),
        intervention=inputs.once(Groups, inputs.runner, settings).intervention.name,
    )
    run = inputs.walk(work, build, settings, size)
    return (yield from relay(run, lambda step: Progress(first + (1 - first) * step.fraction, 1, step.so_far)))


def _read_chunk(settings: DetectSettings, inputs: Inputs, chunk: Chunk) -> Run[Columns]:
    yield Progress(0.5)
    reading = inputs.once(Groups, inputs.runner, settings).read_all(chunk.images)
    return {
        "images": chunk.images,
        "predictions": chunk.logits.argmax(1),
        "scores": reading.scores,
        "votes": reading.alone.argmax(2),
        "recovered": reading.vote,
    }


def open_calibration(inputs: Inputs, source: Any, settings: DetectSettings, limit: int | None = None) -> Inputs:
    clean = open_inputs(inputs.model, load_for_method(source, inputs.model, learns=True, limit=limit))
    if clean.images.origin:
        raise InputError(f"The calibration images must be clean, and these come from {clean.images.origin}.")
    if clean.runner.shape != inputs.runner.shape:
        raise InputError("The calibration images differ in size from the images to be judged.")
    calibration_rank(len(clean.images), settings.false_alarm)
    return clean
