"""Reading a layer's output as a map over the image, whether it is channels-first, channels-last or tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

Grid = tuple[int, int]
# Class, distillation and register tokens, all told.
_MOST_EXTRA_TOKENS = 16
_CHANNEL_AXES = {"conv2d": 1, "batch_norm": 1, "group_norm": 1, "linear": -1, "layer_norm": -1, "rms_norm": -1}


@dataclass(frozen=True)
class Layout:
    grid: Grid
    channels_last: bool
    patches: tuple[int, ...] | None = None
    """For a sequence: the tokens that stand for places, row by row."""

    def as_map(self, values: Tensor) -> Tensor:
        """(channels, rows, columns), from what the layer gives for one image."""
        values = _without_batch(values)
        values = values.movedim(-1, 0) if self.channels_last else values
        return values if self.patches is None else values[:, list(self.patches)].unflatten(1, self.grid)


def _without_batch(values: Tensor) -> Tensor:
    """torch's own attention layers put the batch second."""
    return values[:, 0] if values.ndim == 3 and len(values) > 1 else values[0]


def is_for_one_image(values: Tensor) -> bool:
    """Attention within windows makes a batch of the windows, and that is no map."""
    return (values.ndim == 4 and len(values) == 1) or (values.ndim == 3 and 1 in values.shape[:2])


def possible_grids(seen: Iterable[Grid], size: Sequence[int]) -> set[Grid]:
    """Those of the 2-D layers, or else of square patches; and what merging neighbours makes of them."""
    height, width = size
    sides = (side for side in range(1, min(size)) if height % side == width % side == 0)
    grids = {each for each in seen if max(each) > 1} or {(height // side, width // side) for side in sides}
    for rows, columns in list(grids):
        for halvings in range(1, 6):
            step = 2**halvings
            grids |= {(rows // step, columns // step), (-(-rows // step), -(-columns // step))}
    return {each for each in grids if min(each) > 1} | {each for each in seen if max(each) > 1}


def constant_tokens(one: Tensor, other: Tensor) -> Tensor:
    """Which tokens of a sequence are the same for two images, as a class token is until it has attended."""
    return (_without_batch(one) == _without_batch(other)).all(1)


def layouts_of(values: Tensor, grids: set[Grid], constants: Sequence[Tensor]) -> list[Layout]:
    """Each reading that its shape allows, the usual one first. `constants` are from `constant_tokens`."""
    shape = tuple(_without_batch(values).shape)
    if len(shape) == 3:
        readings = [Layout((shape[1], shape[2]), False), Layout((shape[0], shape[1]), True)]
        return [each for each in readings if each.grid in grids]
    found = []
    fitting = [each for each in sorted(grids) if 0 <= shape[0] - each[0] * each[1] <= _MOST_EXTRA_TOKENS]
    if fitting:
        grid = max(fitting, key=lambda each: each[0] * each[1])
        extra = shape[0] - grid[0] * grid[1]
        in_front = torch.arange(shape[0]) < extra
        is_extra = next((each for each in constants if len(each) == shape[0] and each.sum() == extra), in_front)
        found.append(Layout(grid, True, tuple((~is_extra).nonzero()[:, 0].tolist())))
    return found + [
        Layout(each, False, tuple(range(shape[1]))) for each in sorted(grids) if each[0] * each[1] == shape[1]
    ]


class ChannelAxes(TorchFunctionMode):
    """Follows the channels through a pass in this thread. Shapes cannot, where there are as many channels as rows."""

    def __init__(self) -> None:
        super().__init__()
        self._axes = WeakTensorKeyDictionary()

    def are_last(self, values: Tensor) -> bool | None:
        """None if the trail was lost."""
        return None if values not in self._axes else self._axes[values] == values.ndim - 1

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = function(*args, **kwargs or {})
        if isinstance(output, Tensor) and output.ndim > 1:
            name = getattr(function, "__name__", "")
            known = (each for each in args if isinstance(each, Tensor) and each in self._axes)
            axes = [_CHANNEL_AXES.get(name), *(_carried(self._axes[each], each, output) for each in known)]
            if (axis := next((each for each in axes if each is not None), None)) is not None:
                self._axes[output] = axis % output.ndim
        return output


def _carried(axis: int, given: Tensor, output: Tensor) -> int | None:
    """Where an operation has put this axis of its argument."""
    size = given.shape[axis]
    if output.data_ptr() == given.data_ptr():
        # A view can reorder the axes, and each keeps its step through memory.
        steps = list(zip(output.shape, output.stride(), strict=True))
        return steps.index(step) if (step := (size, given.stride(axis))) in steps else None
    place = output.ndim - 1 if axis == given.ndim - 1 else axis
    return place if place < output.ndim and output.shape[place] == size else None
