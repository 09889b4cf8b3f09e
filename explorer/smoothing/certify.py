"""`certify`: CERTIFY of Cohen, Rosenfeld and Kolter (2019), at a fixed n or sequentially."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from explorer.core.classifier import Classifier
from explorer.core.cluster import Cluster, connected
from explorer.core.errors import InputError
from explorer.core.options import read_number
from explorer.core.progress import Progress, Run, finish, outcome
from explorer.core.resume import checkpointed, is_same_run
from explorer.core.scores import predicted
from explorer.core.storage import PathLike
from explorer.data.image_set import ImageSet
from explorer.data.inputs import Inputs, open_inputs
from explorer.models.load import ModelSource
from explorer.smoothing.ballot import Ballot, Poll
from explorer.smoothing.bounds import radius
from explorer.smoothing.collapse import collapse
from explorer.smoothing.result import CertificationResult
from explorer.smoothing.rule import Rule
from explorer.smoothing.settings import CertifySettings

_SECONDS_BETWEEN_SAVES = 1.0
_DRAWS_IN_A_PIECE, _LEAST_PIECES = 50_000, 64


def certify(
    model: ModelSource,
    images: Any,
    *,
    sigma: float = CertifySettings.sigma,
    decide_at: Sequence[float] | None = None,
    client: Any = None,
    checkpoint: PathLike | None = None,
    **options: Any,
) -> CertificationResult:
    """Certify the class that `model` returns most often under Gaussian noise, within an L2 radius.

    Args:
        sigma: The noise level, in pixel units. The model should have been trained with it.
        decide_at: Radii of interest. Sampling stops once each is certified or out of reach.
        client: A Dask client or a scheduler's address, whose workers then share the images.
        checkpoint: A file that keeps the rows as they finish. The same call goes on from it.
        options: The other fields of `CertifySettings`: `n`, `n0`, `alpha` and `seed`.
    """
    settings = CertifySettings.of(sigma=sigma, **options)
    start = partial(run_certification, model, images, settings, decide_at, client=client)
    return finish(checkpointed(start, CertificationResult, checkpoint), "Certifying")


def run_certification(
    model: ModelSource,
    images: Any,
    settings: CertifySettings,
    decide_at: Sequence[float] | None = None,
    earlier: CertificationResult | None = None,
    client: Any = None,
) -> Run[CertificationResult]:
    if decide_at is not None:
        decide_at = sorted(read_number("decide_at", each) for each in np.ravel(decide_at).tolist())
        if not decide_at or decide_at[0] < 0:
            raise InputError("decide_at must list one or more radii, none below 0.")
    tally = _Tally(open_inputs(model, images), settings, decide_at)
    if earlier is not None:
        tally.take_over(earlier)
    saved_at, saved_rows = time.monotonic(), int(tally.settled.sum())
    with connected(client, tally.inputs.model) as cluster:
        for _ in tally.rounds() if cluster is None else tally.rounds_on(cluster):
            rows = int(tally.settled.sum())
            if is_milestone := rows > saved_rows and time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                saved_at, saved_rows = time.monotonic(), rows
            yield Progress(tally.share_done(), 1, tally.snapshot() if tally.reached else None, is_milestone)
    result = tally.snapshot()()
    result.warnings += tally.signs_of_collapse()
    return result


def _certify_alone(
    settings: CertifySettings, decide_at: list[float] | None, model: Classifier, images: ImageSet
) -> CertificationResult:
    return outcome(run_certification(model, images, settings, decide_at))


class _Tally:
    """Every image's state. All take their first look, and then all that are unsettled take their second, and so on."""

    def __init__(self, inputs: Inputs, settings: CertifySettings, decide_at: list[float] | None) -> None:
        self.inputs, self.settings, self.decide_at = inputs, settings, decide_at
        self.ballot = Ballot(inputs.runner, settings.sigma, settings.seed, inputs.seeding(settings))
        self.rule = Rule(settings.sigma, settings.n, settings.alpha, decide_at, self.ballot.block)
        count = len(inputs.images)
        self.columns = {
            **{name: torch.zeros(count, dtype=torch.long) for name in ("labels", "predictions", "votes", "samples")},
            "majorities": torch.full((count,), -1),
            "radii": torch.zeros(count, dtype=torch.float32),
            "settled": torch.zeros(count, dtype=torch.bool),
            "vote_history": torch.full((count, len(self.rule.looks)), -1, dtype=torch.int32),
        }
        self.settled = self.columns["settled"]
        self.candidates, self.shares = [0] * count, [0.0] * count
        self.images_hash, self.reached, self.unreported = inputs.images.content_hash(), 0, 0
        self.started = time.perf_counter()

    def take_over(self, earlier: CertificationResult) -> None:
        """Its settled rows. The others start again, and meet the same draws as before."""
        same = (earlier.images_hash, earlier.model_hash) == (self.images_hash, self.inputs.runner.weights_hash)
        now = asdict(self.settings) | {"decide_at": self.decide_at}
        then = replace(earlier, settings=earlier.settings | {"decide_at": earlier.decide_at})
        if not is_same_run(then, now, self.inputs.model_identity, same_inputs=same):
            return
        for name, column in self.columns.items():
            column[: len(earlier)] = getattr(earlier, name)
        self.reached, self.started = len(earlier), self.started - earlier.seconds

    def rounds(self) -> Iterator[None]:
        """Yields after each batch."""
        selections: dict[Poll, int] = {}
        estimations: dict[Poll, int] = {}

        def first_polls() -> Iterator[Poll]:
            for row in (~self.settled).nonzero()[:, 0].tolist():
                image, given = self.inputs.images.images[row], self.inputs.images.labels
                self.columns["labels"][row] = (
                    self.inputs.chunk(slice(row, row + 1)).labels[0] if given is None else given[row]
                )
                self.columns["vote_history"][row] = -1
                selection, estimation = self.ballot.poll(image, "selection"), self.ballot.poll(image, "estimation")
                selections[selection] = estimations[estimation] = row
                yield from (selection.up_to(self.settings.n0), estimation.up_to(self.rule.looks[0]))

        for look, draws in enumerate(self.rule.looks):
            for counted in self.ballot.count([each.up_to(draws) for each in estimations] if look else first_polls()):
                for poll in counted:
                    if poll in selections:
                        self.candidates[selections.pop(poll)] = int(poll.counts.argmax())
                    elif self._look(estimations[poll], look, poll):
                        del estimations[poll]
                self.unreported = 0 if look else sum(each.draws for each in estimations if each.draws < draws)
                yield

    def rounds_on(self, cluster: Cluster) -> Iterator[object]:
        """As `rounds`, with each worker taking a few images through all of their looks."""
        if not len(open_rows := (~self.settled).nonzero()[:, 0]):
            return
        parts = open_rows.split(max(1, min(_DRAWS_IN_A_PIECE // self.settings.n, len(open_rows) // _LEAST_PIECES)))
        work = partial(_certify_alone, self.settings, self.decide_at)
        for rows, future in zip(parts, cluster.start(work, [self.inputs.images[each] for each in parts]), strict=True):
            found = yield from cluster.wait(future)
            for name, column in self.columns.items():
                column[rows] = getattr(found, name)
            self.reached = max(self.reached, int(rows[-1]) + 1)
            yield None

    def _look(self, row: int, look: int, poll: Poll) -> bool:
        """Record what the image's votes prove, and say whether that settles it."""
        votes = int(poll.counts[self.candidates[row]])
        share = self.shares[row] = max(self.shares[row], self.rule.bound(votes, poll.draws))
        found = {
            "predictions": self.candidates[row] if share > 0.5 else -1,
            "majorities": int(poll.counts.argmax()) if 2 * poll.counts.max() > poll.draws else -1,
            "radii": radius(share, self.settings.sigma),
            "votes": votes,
            "samples": poll.draws,
            "settled": self.rule.is_settled(share, votes, poll.draws),
        }
        for name, value in found.items():
            self.columns[name][row] = value
        self.columns["vote_history"][row, look], self.reached = votes, max(self.reached, row + 1)
        return bool(found["settled"])

    def signs_of_collapse(self) -> list[str]:
        runner, images, labels = self.inputs.runner, self.inputs.images, self.columns["labels"]

        def clean() -> Tensor:
            if images.labels is None:
                return labels
            with self.inputs.seeding(self.settings)():
                return predicted(runner.verdict(images.images)).cpu()

        return collapse(labels, self.columns["majorities"], clean, runner.class_count, self.settings.sigma)

    def share_done(self) -> float:
        """Of the draws that may still be needed. It is too low for a sequential run, most of which stop early."""
        samples = self.columns["samples"]
        done = int(samples.sum()) + self.unreported
        return done / max(1, int(samples.where(self.settled, self.settings.n).sum()))

    def snapshot(self) -> Callable[[], CertificationResult]:
        """Builds the result as it stands now, even if it is called later from another thread."""
        rows: dict[str, Any] = {name: column[: self.reached].clone() for name, column in self.columns.items()}
        shared = self.inputs.shared_fields(self.settings, self.reached)
        if unsettled := int((~rows["settled"]).sum()):
            shared["warnings"].append(f"Stopped with {unsettled:,} images undecided. They count for what is proven.")
        return partial(
            CertificationResult,
            **shared,
            **rows,
            image_count=len(self.settled),
            decide_at=self.decide_at,
            looks=self.rule.looks,
            last_look_share=self.rule.last_look_share,
            images_hash=self.images_hash,
            seconds=time.perf_counter() - self.started,
        )
