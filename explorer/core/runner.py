"""The one fast path: a frozen private copy of a classifier, run in batches that suit the device."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from explorer.core.device import full_precision
from explorer.core.draws import global_state_kept, stream
from explorer.core.errors import InputError, a_kind
from explorer.core.hooks import forward_hook
from explorer.core.pipeline import Pipeline, private_copy
from explorer.core.rewrite import rewrites
from explorer.core.scores import log_odds
from explorer.core.survey import Survey, survey
from explorer.core.traits import examine

# Values in a batch's widest activation: what a CPU's cache holds, or what keeps a GPU busy.
_BATCH_VALUES = {"cpu": 1 << 21, "gpu": 1 << 26}
# Multiply-adds between two reports of progress: a fraction of a second.
_CHUNK_WORK = {"cpu": 10**10, "gpu": 10**12}
VERDICT_DRAWS = 32


class Runner:
    """Never changes after it is built, apart from its batch size, so threads can share it."""

    def __init__(self, model: Pipeline, shape: tuple[int, ...], device: torch.device, weights_hash: str) -> None:
        self.shape, self.device, self.weights_hash = shape, device, weights_hash
        with global_state_kept(), torch.inference_mode(False), full_precision(device):
            self.plain = private_copy(model).eval().requires_grad_(False).to(device)
            probe = torch.rand(2, *shape, generator=stream(0, "probe")).to(device)
            self.traits = examine(self.plain, probe)
            self.class_count, self.is_random = self.traits.class_count, self.traits.is_random
            self.survey = survey(self.plain, probe)
            self.fast, self.path = _checked_rewrite(self.plain, self.survey, probe, is_random=self.is_random)
        kind = "cpu" if device.type == "cpu" else "gpu"
        self.chunk_size = max(
            1,
            min(_CHUNK_WORK[kind] // max(self.survey.multiply_adds, 1), _BATCH_VALUES[kind] // probe[0].numel(), 1024),
        )
        """How many images to work on between two reports of progress."""
        fitting = max(1, min(_BATCH_VALUES[kind] // self.survey.widest_activation, self.chunk_size))
        self.batch_size = 1 << (fitting.bit_length() - 1)
        self.chunk_size -= self.chunk_size % self.batch_size

    def __call__(self, pixels: Tensor) -> Tensor:
        """The logits of one batch, with gradients flowing to the pixels."""
        layout = torch.contiguous_format if self.fast is self.plain else torch.channels_last
        return self.fast(pixels.to(self.device).contiguous(memory_format=layout))

    def in_batches(
        self, work: Callable[[slice], tuple[Tensor, ...]], count: int, passes: int = 1
    ) -> tuple[Tensor, ...]:
        """Join the outputs of `work` over `count` rows, each of which goes through the network `passes` times."""
        parts, start = [], 0
        with full_precision(self.device):
            while start < count:
                rows = slice(start, min(start + max(1, self.batch_size // passes), count))
                try:
                    parts.append(work(rows))
                    start = rows.stop
                except torch.OutOfMemoryError:
                    if rows.stop - start == 1:
                        raise
                    self.batch_size = (rows.stop - start) * passes // 2
        return parts[0] if len(parts) == 1 else tuple(torch.cat(each) for each in zip(*parts, strict=True))

    def logits(self, pixels: Tensor) -> Tensor:
        with torch.no_grad():
            return self.in_batches(lambda rows: (self(pixels[rows]),), len(pixels))[0]

    def verdict(self, pixels: Tensor) -> Tensor:
        """The logits to report. A random model is scored on fresh draws, and not on one lucky miss."""
        if not self.is_random:
            return self.logits(pixels)
        return (
            torch.stack([self.logits(pixels).softmax(1) for _ in range(VERDICT_DRAWS)]).mean(0).clamp_min(1e-37).log()
        )

    def gradient(self, pixels: Tensor, loss: Callable[[Tensor, slice], Tensor]) -> tuple[Tensor, Tensor]:
        """The logits, and the gradient in the pixels of `loss(logits, rows)`, which gives a value an image."""
        return self.differentiate(lambda batch, rows: (logits := self(batch), loss(logits, rows)), pixels)

    def differentiate(
        self, compute: Callable[[Tensor, slice], tuple[Tensor, Tensor]], pixels: Tensor, passes: int = 1
    ) -> tuple[Tensor, Tensor]:
        """`compute(batch, rows)` gives a value to report and a loss. Returns that value, and the loss's gradient."""

        def work(rows: slice) -> tuple[Tensor, Tensor]:
            with torch.enable_grad():
                value, losses = compute(batch := pixels[rows].detach().requires_grad_(), rows)
                return value.detach(), input_gradient(losses, batch)

        value, gradient = self.in_batches(work, len(pixels), passes)
        return value, gradient

    def features(self, pixels: Tensor, layer: str | None = None) -> Tensor:
        """One batch's features, with gradients flowing to the pixels.

        They are what the last linear layer or convolution receives, or else what the named layer returns.
        """
        if layer is None:
            return self.with_features(lambda: self(pixels))[1]
        # The plain path, as folding BatchNorm changes what a layer returns.
        layers = dict(self.plain.network.named_modules())
        if layer not in layers:
            raise InputError(
                f"The model has no layer {layer!r}. Its last ones are: {', '.join(list(layers)[1:][-8:])}."
            )
        received: list[Tensor] = []
        with forward_hook(layers[layer], lambda _, output: received.append(_pooled(output))):
            self.plain(pixels.to(self.device).contiguous())
        if not received:
            raise InputError(f"The model's forward never calls its layer {layer!r}.")
        return self.plain.gathered(received, len(pixels))

    def with_features(self, one_pass: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        """What `one_pass` through this runner returns, and the features of that pass."""
        if self.survey.last_weighted is None:
            raise InputError("Features are read from the last linear layer or convolution, and this model shows none.")
        received: list[Tensor] = []
        last_layer = self.fast.get_submodule(self.survey.last_weighted)
        with forward_hook(last_layer, lambda given, _: received.append(_pooled(given))):
            logits = one_pass()
        return logits, self.plain.gathered(received, len(logits))


def _pooled(values: Tensor) -> Tensor:
    """A vector for each image: the mean over a map's places, or over a sequence's tokens."""
    if not isinstance(values, Tensor):
        raise InputError(f"Features must be a tensor, and that layer gives {a_kind(values)}.")
    values = values.float()
    # A copy, as the next layer may work in place.
    return values.clone() if values.ndim == 2 else values.mean(1) if values.ndim == 3 else values.flatten(2).mean(2)


def input_gradient(losses: Tensor, pixels: Tensor) -> Tensor:
    """Zero where the model cuts the graph; callers report that and never take it for robustness."""
    if not losses.requires_grad:
        return torch.zeros_like(pixels)
    return torch.autograd.grad(losses.sum(), pixels, allow_unused=True, materialize_grads=True)[0]


def _checked_rewrite(plain: Pipeline, seen: Survey, probe: Tensor, *, is_random: bool) -> tuple[Pipeline, str]:
    """The first rewrite whose logits and gradients match the plain network's, or else that one; and its name."""

    def behaviour(network: Pipeline, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The logits without a graph and with one, for which kernels differ, and a gradient."""
        with torch.enable_grad():
            logits = network(pixels), network(pixels.requires_grad_())
            first_class = pixels.new_zeros(len(pixels), dtype=torch.long)
            return torch.stack(logits).detach(), input_gradient(log_odds(logits[1], first_class), pixels)

    if is_random:
        return plain, "plain: the model is random"
    # A rewrite's kernels have no second derivative, and look at the switch that such a network turns off.
    if plain.handling.takes_gradients or plain.handling.switches_off:
        return plain, "plain: the model takes gradients, or switches them off"
    if plain.scale.dtype != torch.float32:
        return plain, "plain: the weights are not float32"
    expected, failures = cache(lambda: behaviour(plain, probe.clone())), list[str]()
    for name, rewrite in rewrites(plain, seen).items():
        try:
            fast = rewrite()
            logits, gradient = behaviour(fast, probe.clone(memory_format=torch.channels_last))
            plain_logits, plain_gradient = expected()
        except Exception as error:  # The user's code can fail on a rewrite in any way, as `view` does on channels-last.
            failures.append(f"{name} failed with {type(error).__name__}")
            continue
        same_logits = (logits - plain_logits).abs().max() <= 1e-4 * plain_logits.abs().max()
        # Rounding can flip a ReLU or a pooling choice, which moves a few gradient entries.
        if same_logits and (gradient - plain_gradient).norm() <= 0.05 * plain_gradient.norm():
            return fast, ": ".join([name, *failures])
        failures.append(f"{name} gave other answers")
    return plain, f"plain: {'; '.join(failures) or 'PyTorch has global hooks or patched layers'}"
