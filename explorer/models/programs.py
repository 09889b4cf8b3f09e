"""Models that are saved with their code: TorchScript and torch.export. Opening one runs that code."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError
from explorer.models.file_kinds import EXPORTED, TORCHSCRIPT, kind_of

_REFUSED = ContextVar("programs_refused", default=False)


@contextmanager
def programs_refused() -> Iterator[None]:
    """For files from strangers, in this thread."""
    token = _REFUSED.set(True)
    try:
        yield
    finally:
        _REFUSED.reset(token)


def is_program(path: Path) -> bool:
    return path.is_file() and kind_of(path) in (TORCHSCRIPT, EXPORTED)


def open_program(path: Path, device: torch.device) -> tuple[nn.Module, InputSpec]:
    kind = TORCHSCRIPT if kind_of(path) == TORCHSCRIPT else EXPORTED
    if _REFUSED.get():
        raise InputError(
            f"{path} is {kind.name}, and opening it could run code. Upload its state dict, "
            "or start the page with it: explorer serve --model FILE."
        )
    try:
        if kind == EXPORTED:
            return _open_exported(path, device)
        # That TorchScript is deprecated is no news to act on for someone who only has the file.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            network = torch.jit.load(path, map_location=device).eval()
    except Exception as error:  # Missing operators, other versions and damage fail in many ways.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{path} is {kind.name}, which torch {torch.__version__} cannot open: {reason}") from error
    channels = first_kernel_channels(network)
    return network, InputSpec(channels if channels in (1, 3) else None)


def first_kernel_channels(network: nn.Module) -> int | None:
    return next((each.shape[1] for each in network.parameters() if each.ndim == 4), None)


def _open_exported(path: Path, device: torch.device) -> tuple[nn.Module, InputSpec]:
    from torch.export.passes import move_to_device_pass

    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file), device)
    inputs = [each.meta["val"] for each in program.graph.nodes if each.name in program.graph_signature.user_inputs]
    if len(inputs) != 1 or inputs[0].ndim != 4:
        raise InputError("it must take one batch of images, of shape (N, C, H, W).")
    batch, *shape = inputs[0].shape
    if isinstance(batch, int):
        least = most = batch
    else:
        bounds = program.range_constraints[batch.node.expr]
        least, most = int(bounds.lower), int(min(bounds.upper, 2**31))
    # The graph alone: what torch puts around it refuses `eval`, and has no identity that lasts.
    guarded = program.module(check_guards=False)
    graph = torch.fx.GraphModule(guarded, guarded.graph)
    shape = [each if isinstance(each, int) else None for each in shape]
    spec = InputSpec(shape[0], None if None in shape[1:] else shape[1:])
    return ExportedGraph(graph, shape, least, most).eval(), spec


class ExportedGraph(nn.Module):
    """Takes any number of images, though the graph was exported for batches of `least` to `most`."""

    def __init__(self, module: nn.Module, shape: list[int | None], least: int, most: int) -> None:
        super().__init__()
        self.module, self.shape, self.least, self.most = module, shape, least, most

    def forward(self, images: Tensor) -> Any:
        if any(fixed not in (None, given) for fixed, given in zip(self.shape, images.shape[1:], strict=True)):
            raise ValueError(f"it was exported for the shape {self.shape}")
        batches = list(images.split(self.most))
        if (lacking := self.least - len(batches[-1])) > 0:
            batches[-1] = torch.cat([batches[-1], images[-1:].detach().expand(lacking, -1, -1, -1)])
        return tree_map(lambda *parts: torch.cat(parts)[: len(images)], *map(self.module, batches))
