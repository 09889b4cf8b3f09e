"""Finding the class scores among the things that a network returns."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import chain
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from explorer.core.errors import InputError
from explorer.core.scores import Readout, as_scores

_SCORE_NAMES = re.compile(r"\w*logits?|logits_per_image|(class_|cls_)?(scores?|prob\w*|pred\w*|out|outputs?)")
_OTHER_NAMES = re.compile(r"aux|(feat|emb|hidden|pool|latent|repr)(?!.*logit)")


def parts_of(output: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Everything in an output, each with its place, such as "1", "logits" or "heads.0"."""
    inside: Mapping[Any, Any]
    if isinstance(output, Mapping):
        inside = output
    elif isinstance(output, tuple | list):
        inside = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    elif is_dataclass(output):
        inside = {each.name: getattr(output, each.name) for each in fields(output)}
    elif isinstance(output, SimpleNamespace) or hasattr(output, "logits"):
        inside = {"logits": output.logits} if hasattr(output, "logits") else vars(output)
    else:
        yield place, output
        return
    for key, part in inside.items():
        yield from parts_of(part, f"{place}.{key}" if place else str(key))


def place_of_scores(output: Any, count: int, readout: Readout, network: nn.Module) -> str:
    """Where the scores of `count` images are: by the user's word, by name, by the number of classes, or by shape."""
    parts = dict(parts_of(output))
    if readout.output is not None:
        return _chosen(output, parts, str(readout.output))
    if "logits" in parts or "" in parts:
        return "logits" if "logits" in parts else ""
    widths = {place: width for place, part in parts.items() if (width := _width(part, count))}
    widths = {place: width for place, width in widths.items() if not _OTHER_NAMES.search(place.lower())}
    if fitting := {place: width for place, width in widths.items() if max(width, 2) == readout.class_count}:
        widths = {place: width for place, width in fitting.items() if width == max(fitting.values())}
    named = [place for place in widths if _SCORE_NAMES.fullmatch(place.rpartition(".")[2].lower())]
    widths = {place: widths[place] for place in named} or widths
    place = next(iter(widths), None) if len(widths) < 2 else _of_the_last_layer(widths, network)
    if place is None:
        raise InputError(
            f"The model returns {_listed(parts)}, and nothing shows which holds a score for each class. "
            "Name it with load_model(..., output=), or give the classes= that it scores."
        )
    return place


def _chosen(output: Any, parts: dict[str, Any], wanted: str) -> str:
    if "" in parts:
        raise InputError(f"output={wanted} chooses among several outputs, but the model returns only one.")
    if wanted not in parts and re.fullmatch(r"-?\d+", wanted) and isinstance(output, tuple | list | Mapping):
        tops = list(output) if isinstance(output, Mapping) else getattr(output, "_fields", range(len(output)))
        wanted = str(tops[int(wanted)]) if -len(tops) <= int(wanted) < len(tops) else wanted
    if wanted not in parts:
        raise InputError(f"output={wanted} names no tensor that the model returns. It returns {_listed(parts)}.")
    return wanted


def _width(part: Any, count: int) -> int:
    """How many scores it could hold for each image."""
    try:
        scores = as_scores(part, count)
    except InputError:
        return 0
    return scores.shape[1] if len(scores) == count else 0


def _of_the_last_layer(widths: dict[str, int], network: nn.Module) -> str | None:
    """Features have a width that some layer takes in. Logits have one that a layer makes and none takes."""
    shapes = {each.shape for each in chain(network.parameters(), network.buffers())}
    layers = {(shape[0], shape[1]) for shape in shapes if len(shape) == 2}
    if not any(outputs in widths.values() for outputs, _ in layers):
        layers = {(shape[0], shape[1]) for shape in shapes if shape[2:] == (1, 1)}
    taken = {inputs for _, inputs in layers}
    heads = {outputs for outputs, _ in layers if outputs in widths.values()} - taken
    first_place, first = next(iter(widths.items()))
    # One more number for each image, such as a confidence, is no rival to a head that comes first.
    rivals = {width for width in widths.values() if width > 1 or (1 in heads and first not in heads) or first == 1}
    if rivals == {first}:
        # Logits with auxiliary logits or with probabilities, unless layers could have made one from the other.
        return None if any((first, outputs) in layers for outputs, inputs in layers if inputs == first) else first_place
    if len(heads & rivals) != 1:
        return None
    (head,) = heads & rivals
    if head > first or any(width < head and width not in taken for width in rivals):
        return None
    return next(place for place, width in widths.items() if width == head)


def _listed(parts: dict[str, Any]) -> str:
    described = [
        f"{place} of shape {tuple(part.shape)}" if isinstance(part, Tensor) else f"{place} ({type(part).__name__})"
        for place, part in parts.items()
    ]
    return ", ".join(described[:8]) + (", ..." if len(described) > 8 else "") or "nothing"
