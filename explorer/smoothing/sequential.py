"""Our variant of CERTIFY: look at the counts again and again, and stop as soon as the radii of interest are decided."""

from collections.abc import Iterator

import torch
from torch import Tensor

from explorer.core.progress import Progress, Run
from explorer.smoothing.cohen import Certificate, certificate
from explorer.smoothing.rule import Rule
from explorer.smoothing.sampling import NoiseSampler, Sample

Table = dict[str, Tensor]
"""The per-image fields of a `CertificationResult`."""

_FIELDS = ("predictions", "radii", "votes", "samples", "majorities")


def new_table(count: int, looks: int) -> Table:
    table = {name: torch.zeros(count, dtype=torch.float32 if name == "radii" else torch.long) for name in _FIELDS}
    history = torch.full((count, looks), -1, dtype=torch.int32)
    return table | {"settled": torch.zeros(count, dtype=torch.bool), "vote_history": history}


def enter(table: Table, row: int, look: int, found: Certificate, *, is_settled: bool) -> None:
    for name, value in zip(_FIELDS, found, strict=True):
        table[name][row] = value
    table["vote_history"][row, look:] = -1
    table["vote_history"][row, look], table["settled"][row] = found.n_a, is_settled


def certify_sequentially(sampler: NoiseSampler, images: Tensor, n0: int, rule: Rule, table: Table) -> Run[Table]:
    """Fill the table's unsettled rows. All take their first look, then the undecided their second, and so on."""
    selections: dict[Sample, int] = {}
    undecided: dict[Sample, int] = {}
    top_class, p_lower = [0] * len(images), [0.0] * len(images)

    def first_look() -> Iterator[tuple[Sample, int]]:
        for row in (~table["settled"]).nonzero()[:, 0].tolist():
            selection, estimation = sampler.start(images[row], "selection"), sampler.start(images[row], "estimation")
            selections[selection] = undecided[estimation] = row
            yield from ((selection, n0), (estimation, rule.looks[0]))

    for look, n in enumerate(rule.looks):
        for complete in sampler.draw([(each, n) for each in undecided] if look else first_look()):
            for sample in complete:
                if sample in selections:
                    top_class[selections.pop(sample)] = int(sample.counts.argmax())
                    continue
                row = undecided[sample]
                n_a = int(sample.counts[top_class[row]])
                p_lower[row] = max(p_lower[row], rule.bound(n_a, n))
                if is_settled := rule.is_settled(p_lower[row], n_a, n):
                    del undecided[sample]
                found = certificate(top_class[row], p_lower[row], rule.sigma, sample.counts, n)
                enter(table, row, look, found, is_settled=is_settled)
            yield _progress(table, rule.n)
    return table


def _progress(table: Table, n: int) -> Progress:
    """Of the draws that may still be needed, which is too low, as most images stop early."""
    samples = table["samples"]
    reached = int(samples.count_nonzero())
    # A copy, as it may be built later, from another thread.
    so_far = {name: each[:reached].clone() for name, each in table.items()}.copy if reached else None
    return Progress(int(samples.sum()), int(samples.where(table["settled"], n).sum()), so_far)
