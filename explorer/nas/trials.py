"""The reward of an architecture: train its path through shared weights a little, then measure it under attack."""

from collections.abc import Generator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from explorer.core.draws import global_draws, stream
from explorer.core.options import describe_budget, usual_budget
from explorer.data.image_set import ImageSet
from explorer.models.cells import CellNetwork, edge_names
from explorer.models.operations import OPERATIONS
from explorer.nas.problems import Problem
from explorer.nas.settings import SearchSettings
from explorer.training.inner_attack import Batch, perturb
from explorer.training.optimiser import restore_momenta, stored_momenta
from explorer.training.settings import TrainSettings
from explorer.training.split import class_count_of, split_off_validation

_WEIGHTS, _MOMENTA = "weights.", "momenta."
# BatchNorm takes its statistics from each batch of validation images, which should not be small.
_VALIDATION_BATCH = 64


class Trials(Problem):
    def __init__(self, images: ImageSet, settings: SearchSettings, device: torch.device) -> None:
        sizes = vars(settings)
        self.seed, self.device, self.warnings = settings.seed, device, images.warnings
        held_out = min(sizes["validation_count"], len(images) // 2)
        self.training, self.validation = split_off_validation(images, held_out, stream(self.seed, "search"))
        self.channels, self.class_count = images.images.shape[1], class_count_of(images)
        self.attack = TrainSettings(
            method="fast", eps=usual_budget("linf", self.channels) if settings.eps is None else settings.eps
        )
        self.edges, self.operations = edge_names(sizes["cells"], sizes["nodes"]), list(OPERATIONS)
        self.sizes = {"width": sizes["channels"], "stem_stride": sizes["stem_stride"], "head_grid": sizes["head_grid"]}
        self.is_papers = settings.preset == "paper"
        self.batch_size, self.warmup = sizes["batch_size"], sizes["warmup"]
        self.updates = settings.updates or max(1, len(self.training) // self.batch_size)
        self.details = {"eps": self.attack.eps, "validation_count": held_out}
        self.reward_name = f"accuracy under FGSM, {describe_budget('linf', self.attack.eps)}, n = {held_out:,}"
        self.identity = images.content_hash()
        self.warm_up_share = self.warmup / (self.warmup + 200 * self.updates)

    def start(self, state: dict[str, Tensor]) -> Generator[float, None, None]:
        assert self.sizes is not None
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
            weights, momenta = (
                {name.removeprefix(kind): state[name] for name in state if name.startswith(kind)}
                for kind in (_WEIGHTS, _MOMENTA)
            )
            self.network.load_state_dict(weights)
            restore_momenta([self.optimiser], momenta)
            return
        # Without a warm-up, early rewards say when an operation was tried, and not how good it is.
        for done in range(self.warmup):
            self._update(torch.randint(len(self.operations), (len(self.edges),), generator=draws).tolist(), draws)
            yield done / self.warmup

    def state(self) -> dict[str, Tensor]:
        weights = {_WEIGHTS + name: each.to("cpu", copy=True) for name, each in self.network.state_dict().items()}
        return weights | {_MOMENTA + name: each for name, each in stored_momenta([self.optimiser]).items()}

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

    def reward(self, choice: list[int], evaluation: int) -> Generator[float, None, float]:
        # Each evaluation has draws of its own, so a resumed search goes on exactly as the killed one would have.
        draws, forward, right = stream(self.seed, f"evaluation {evaluation}"), partial(self.network, choice=choice), 0
        for done in range(self.updates):
            self._update(choice, draws)
            yield 0.7 * done / self.updates
        count = len(self.validation)
        for rows in torch.arange(count).tensor_split(max(1, count // max(_VALIDATION_BATCH, self.batch_size))):
            batch = self._batch(self.validation, rows, draws)
            attacked = perturb(forward, batch, self.attack)
            with torch.no_grad():
                right += int((forward(attacked).argmax(1) == batch.labels).sum())
            yield 0.7 + 0.3 * int(rows[-1]) / count
        return right / count

    def _batch(self, images: ImageSet, rows: Tensor, draws: torch.Generator) -> Batch:
        assert images.labels is not None
        return Batch(images.images[rows].to(self.device), images.labels[rows].to(self.device), draws)
