"""Which axis of an array counts its images, and which its channels."""

from collections.abc import Sequence
from typing import Any

from explorer.core.classifier import InputSpec
from explorer.core.errors import InputError

LAYOUTS = ("NCHW", "NHWC", "NHW", "CHW", "HWC", "HW")
_GREY_OR_RGB, _WITH_ALPHA = (1, 3), (1, 3, 4)


def layout_of(shape: Sequence[int], takes: InputSpec, *, is_one: bool, is_torch: bool) -> str:
    """By what the model takes, else by the shape. `is_one` says that it is an item of a list, and so no batch."""
    if len(shape) not in (2, 3, 4):
        raise InputError(f"Images must have the shape (N, C, H, W) or (N, H, W, C), not {tuple(shape)}.")
    if len(shape) == 2:
        return "HW"
    first, last = ("NCHW", "NHWC") if len(shape) == 4 else ("CHW", "HWC")
    front, middle, back = shape[-3:]
    may_be_greys = len(shape) == 3 and not is_one
    # A wide first layer may follow a rearrangement of ordinary pixels, and so does not overrule them.
    if takes.channels in _GREY_OR_RGB or not {front, back} & {*_GREY_OR_RGB}:
        sizes = {first: (front, middle, back), last: (back, front, middle)}
        fitting = [layout for layout, each in sizes.items() if each[0] == takes.channels]
        if len(fitting) > 1 and takes.size:
            fitting = [layout for layout in fitting if sizes[layout][1:] == tuple(takes.size)]
        if len(fitting) == 1:
            return fitting[0]
    if may_be_greys and takes.channels == 1 and (middle, back) == tuple(takes.size or ()):
        return "NHW"
    if front in _GREY_OR_RGB and back in _GREY_OR_RGB:
        found = first if is_torch else None
    elif may_be_greys and back not in _WITH_ALPHA and (front, takes.channels) in ((3, 1), (4, 3)):
        # One picture to convert, or a few grey ones.
        found = "NHW" if takes.channels == 1 and takes.size is None else None
    elif front in _GREY_OR_RGB:
        found = first
    elif back in _WITH_ALPHA and (back < front or may_be_greys):
        found = last
    elif back < min(front, middle) and (front == middle or 4 * back <= min(front, middle)):
        # Bands that come last, or very narrow pictures.
        found = None
    else:
        found = "NHW" if may_be_greys else first
    if found is None:
        options = " or ".join(f"layout={each!r}" for each in (first, last, *["NHW"] * may_be_greys))
        raise InputError(
            f"It is unclear which axis of the shape {tuple(shape)} holds the channels. Give load_images {options}"
            + ("." if takes.channels else ", or the model=.")
        )
    return found


def as_nchw(array: Any, layout: str) -> Any:
    if layout not in LAYOUTS or len(layout) != array.ndim:
        known = ", ".join(each for each in LAYOUTS if len(each) == array.ndim) or "none"
        raise InputError(f"layout={layout!r} does not fit the shape {tuple(array.shape)}. These do: {known}.")
    array = array if "N" in layout else array[None]
    if "C" not in layout:
        return array[:, None]
    return array.swapaxes(2, 3).swapaxes(1, 2) if layout.endswith("C") else array
