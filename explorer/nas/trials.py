"""The reward of an architecture: train its path through shared weights a little, then measure it under attack."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.draws import global_draws, stream
from explorer.core.progress import Progress, Run
from explorer.core.storage import prefixed, under
from explorer.data.image_set import ImageSet
from explorer.models.cells import CellNetwork, edge_names
from explorer.models.operations import OPERATIONS
from explorer.nas.problems import Problem
from explorer.nas.settings import SearchSettings
from explorer.threats.norms import describe_budget, usual_budget
from explorer.training.inner_attack import Batch, perturb
from explorer.training.optimiser import restore_momenta, stored_momenta
from explorer.training.settings import TrainSettings
from explorer.training.split import class_count_of, labels_of, split_off_validation

_WEIGHTS, _MOMENTA = "weights.", "momenta."
# BatchNorm takes its statistics from each batch of validation images, which should not be small.
_VALIDATION_BATCH = 64


class Trials(Problem):
    sizes: dict[str, int]

    def __init__(self, images: ImageSet, settings: SearchSettings, device: torch.device) -> None:
        self.seed, self.device, self.warnings = settings.seed, device, images.warnings
        self.data_fields = images.result_fields()
        held_out = min(settings.validation_count, len(images) // 2)
        self.training, self.validation = split_off_validation(images, held_out, stream(self.seed, "search"))
        self.channels, self.class_count = images.images.shape[1], class_count_of(images)
        self.attack = TrainSettings(
            method="fast", eps=usual_budget("linf", self.channels) if settings.eps is None else settings.eps
        )
        self.edges, self.operations = edge_names(settings.cells, settings.nodes), list(OPERATIONS)
        self.sizes = {"width": settings.channels, "stem_stride": settings.stem_stride, "head_grid": settings.head_grid}
        self.is_papers = settings.preset == "paper"
        self.batch_size, self.warmup = settings.batch_size, settings.warmup
        self.updates = settings.updates or max(1, len(self.training) // self.batch_size)
        self.details = {"eps": self.attack.eps, "validation_count": held_out}
        self.reward_name = f"accuracy under FGSM, {describe_budget('linf', self.attack.eps)}, n = {held_out:,}"
        self.identity = images.content_hash()
        self.warm_up_fraction = self.warmup / (self.warmup + 200 * self.updates)

    def start(self, state: dict[str, Tensor]) -> Run[None]:
        draws = stream(self.seed, "warm-up")
        with global_draws(draws):
            self.network = CellNetwork(
                dict.fromkeys(self.edges, self.operations), self.channels, self.class_count, self.sizes
            )
        for layer in self.network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # With shared weights, running statistics would mix those of different architectures.
                layer.track_running_stats = False
                layer.running_mean = layer.running_var = layer.num_batches_tracked = None
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.weights = list(self.network.parameters())
        # Each operation is updated only now and then, which Adam copes with in far fewer batches than the paper's SGD.
        self.optimiser = (
            torch.optim.SGD(self.weights, 0.025, momentum=0.9, weight_decay=3e-4, foreach=True)
            if self.is_papers
            else torch.optim.Adam(self.weights, 0.004, foreach=True)
        )
        if state:
            self.network.load_state_dict(under(_WEIGHTS, state))
            restore_momenta([self.optimiser], under(_MOMENTA, state))
            return
        # Without a warm-up, early rewards say when an operation was tried, and not how good it is.
        for done in range(self.warmup):
            self._update(torch.randint(len(self.operations), (len(self.edges),), generator=draws).tolist(), draws)
            yield Progress(done, self.warmup)

    def state(self) -> dict[str, Tensor]:
        weights = {name: each.to("cpu", copy=True) for name, each in self.network.state_dict().items()}
        return prefixed(_WEIGHTS, weights) | prefixed(_MOMENTA, stored_momenta([self.optimiser]))

    def _update(self, choice: list[int], draws: torch.Generator) -> None:
        """One batch of single-step adversarial training, for the operations on this path."""
        rows = torch.randperm(len(self.training), generator=draws)[: self.batch_size]
        forward, batch = partial(self.network, choice=choice), self._batch(self.training, rows, draws)
        # Operations off the path get no gradient, so neither momentum nor decay moves them.
        self.optimiser.zero_grad()
        with torch.enable_grad():
            F.cross_entropy(forward(perturb(forward, batch, self.attack)), batch.labels).backward()
        nn.utils.clip_grad_norm_(self.weights, 5.0, foreach=True)
        self.optimiser.step()

    def reward(self, choice: list[int], evaluation: int) -> Run[float]:
        # Each evaluation has draws of its own, so a resumed search goes on exactly as the killed one would have.
        draws, forward, right = stream(self.seed, f"evaluation {evaluation}"), partial(self.network, choice=choice), 0
        for done in range(self.updates):
            self._update(choice, draws)
            yield Progress(0.7 * done / self.updates)
        count = len(self.validation)
        for rows in torch.arange(count).tensor_split(max(1, count // max(_VALIDATION_BATCH, self.batch_size))):
            batch = self._batch(self.validation, rows, draws)
            attacked = perturb(forward, batch, self.attack)
            with torch.no_grad():
                right += int((forward(attacked).argmax(1) == batch.labels).sum())
            yield Progress(0.7 + 0.3 * int(rows[-1]) / count)
        return right / count

    def _batch(self, images: ImageSet, rows: Tensor, draws: torch.Generator) -> Batch:
        return Batch(images.images[rows].to(self.device), labels_of(images)[rows].to(self.device), draws)
