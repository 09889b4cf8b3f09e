"""Counting a model's answers on noisy copies of images, in batches that mix images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from explorer.core.draws import image_streams
from explorer.core.errors import InputError
from explorer.core.progress import Progress, Run
from explorer.core.runner import Runner
from explorer.core.scores import predicted


@dataclass(eq=False)
class Sample:
    """One image's noisy copies for one purpose. They depend on nothing but the seed, the purpose and the image."""

    image: Tensor
    noise: torch.Generator
    counts: Tensor
    """For each class. Where the model returns NaN, the draw counts for none."""
    n: int = 0


class NoiseSampler:
    def __init__(self, runner: Runner, sigma: float, seed: int) -> None:
        if runner.traits.depends_on_batch:
            raise InputError(
                "The model's output for an image depends on the rest of the batch, so its votes are not independent "
                "and no certificate would hold. BatchNorm without running statistics does this, as does normalising "
                "by a batch's own mean or range."
            )
        self.runner, self.sigma, self.seed = runner, sigma, seed
        # Noise comes in blocks that depend on the image's size alone, so that batch sizes cannot change it.
        self.block = max(1, min(2**18 // torch.Size(runner.shape).numel(), 50))
        self.blocks_at_once = max(1, runner.chunk_size // self.block)

    def counts(self, images: Tensor, n: int, purpose: str) -> Run[Tensor]:
        """(images, classes): how often each class is returned in n draws. Cohen et al.'s SampleUnderNoise."""
        samples = [self.start(image, purpose) for image in images]
        for _ in self.draw((each, n) for each in samples):
            yield Progress(sum(each.n for each in samples), n * len(samples))
        return torch.stack([each.counts for each in samples])

    def start(self, image: Tensor, purpose: str) -> Sample:
        (noise,) = image_streams(image[None], self.seed, purpose, self.runner.device)
        return Sample(image, noise, torch.zeros(self.runner.class_count, dtype=torch.long))

    def draw(self, wanted: Iterable[tuple[Sample, int]]) -> Iterator[list[Sample]]:
        """Bring each sample up to its size. After each batch, yields those that have got there."""
        batch: list[tuple[Sample, int]] = []
        complete: list[Sample] = []
        for sample, n in wanted:
            for start in range(sample.n, n, self.block):
                batch.append((sample, min(self.block, n - start)))
                complete += [sample] * (start + self.block >= n)
                if len(batch) == self.blocks_at_once:
                    self._count(batch)
                    yield complete
                    batch, complete = [], []
        if batch:
            self._count(batch)
            yield complete

    def _count(self, batch: list[tuple[Sample, int]]) -> None:
        runner, start = self.runner, 0
        noisy = torch.empty(len(batch) * self.block, *runner.shape, device=runner.device)
        for sample, size in batch:
            # What a short last block does not need is overwritten by the next.
            block = noisy[start : start + self.block]
            block.normal_(0, self.sigma, generator=sample.noise).add_(sample.image.to(block))
            start += size
        # Draws must be independent, and a random model may make some of its own once for a whole batch.
        pieces = noisy[:start].split(1 if runner.is_random else start)
        answers = torch.cat([predicted(runner.logits(each)) for each in pieces]).cpu()
        for (sample, size), part in zip(batch, answers.split([size for _, size in batch]), strict=True):
            sample.counts += (part + 1).bincount(minlength=runner.class_count + 1)[1:]
            sample.n += size
