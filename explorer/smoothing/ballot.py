"""Counting a model's answers on noisy copies of images, in batches that mix images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.runner import Runner
from explorer.core.scores import predicted


@dataclass(eq=False)
class Poll:
    """One image's votes for one purpose. Its noise depends on nothing but the seed, the purpose and the image."""

    image: Tensor
    noise: torch.Generator
    counts: Tensor
    """Votes for each class. Where the model returns NaN, the draw is a vote for none."""
    draws: int = 0
    wanted: int = 0

    def up_to(self, draws: int) -> "Poll":
        self.wanted = draws
        return self


class Ballot:
    def __init__(
        self, runner: Runner, sigma: float, seed: int, seeded: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        if runner.traits.depends_on_batch:
            raise InputError(
                "The model's output for an image depends on the rest of the batch, so its votes are not independent "
                "and no certificate would hold. BatchNorm without running statistics does this, as does normalising "
                "by a batch's own mean or range."
            )
        self.runner, self.sigma, self.seed, self.seeded = runner, sigma, seed, seeded
        # Noise comes in blocks that depend on the image's size alone, so that batch sizes cannot change it.
        self.block = max(1, min(2**18 // torch.Size(runner.shape).numel(), 50))
        self.blocks_at_once = max(1, runner.chunk_size // self.block)

    def poll(self, image: Tensor, purpose: str) -> Poll:
        (noise,) = image_streams(image[None], self.seed, purpose, self.runner.device)
        return Poll(image, noise, torch.zeros(self.runner.class_count, dtype=torch.long))

    def count(self, polls: Iterable[Poll]) -> Iterator[list[Poll]]:
        """Bring each poll up to the draws that it wants. After each batch, yields those that have got there."""
        batch: list[tuple[Poll, int]] = []
        for poll in polls:
            for start in range(poll.draws, poll.wanted, self.block):
                batch.append((poll, min(self.block, poll.wanted - start)))
                if len(batch) == self.blocks_at_once:
                    yield self._count_batch(batch)
                    batch = []
        if batch:
            yield self._count_batch(batch)

    def _count_batch(self, batch: list[tuple[Poll, int]]) -> list[Poll]:
        runner, sizes = self.runner, [size for _, size in batch]
        noisy, start = torch.empty(len(batch) * self.block, *runner.shape, device=runner.device), 0
        for poll, size in batch:
            # What a short last block does not need is overwritten by the next.
            noisy[start : start + self.block].normal_(0, self.sigma, generator=poll.noise).add_(
                poll.image.to(runner.device)
            )
            start += size
        with self.seeded():
            # Votes must be independent, and a random model may make some of its draws once for a whole batch.
            pieces = noisy[:start].split(1 if runner.is_random else start)
            answers = torch.cat([predicted(runner.logits(each)) for each in pieces]).cpu()
        for (poll, size), part in zip(batch, answers.split(sizes), strict=True):
            poll.counts += (part + 1).bincount(minlength=runner.class_count + 1)[1:]
            poll.draws += size
        return [poll for poll in dict.fromkeys(poll for poll, _ in batch) if poll.draws == poll.wanted]
