"""Finding a network's weights among all that a checkpoint holds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from explorer.core.errors import InputError
from explorer.core.unwrap import WRAPPED_NAMES
from explorer.models.state_dicts import StateDicts

_USUAL_PLACES = ("state_dict", "model_state_dict", "model", "net")


@dataclass(frozen=True)
class Choice:
    weights: dict[str, Tensor]
    beside: dict[str, Tensor] = field(default_factory=dict)
    """The rest of their state dict, outside their prefix."""
    title: str = ""
    """Which weights these are, where the file holds others."""
    warnings: list[str] = field(default_factory=list)


def without_wrappers(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in WRAPPED_NAMES)


def choose_weights(network: nn.Module, state_dicts: StateDicts, key: str | None) -> Choice:
    """Those that `key` names, or else the raw ones. Where none fit, the likeliest, for `load_weights` to refuse."""
    wanted = _comparable(network.state_dict())
    fitting = {
        without_wrappers(f"{place}.{prefix}").strip("."): found
        for place, tensors in state_dicts.items()
        for prefix, found in _under_prefixes(tensors, wanted).items()
    }
    if not fitting:
        place = max(state_dicts, key=lambda each: (each == key, each in _USUAL_PLACES, len(state_dicts[each])))
        return Choice(state_dicts[place])
    place = _default(fitting) if key is None else _named(key, fitting)
    chosen = fitting[place]
    others = [each for each in fitting if not _same(fitting[each].weights, chosen.weights)]
    unfit = [each for each in state_dicts if _is_ema(each) and not any(name.startswith(each) for name in fitting)]
    if not others and not unfit:
        return chosen
    kind = "EMA " if _is_ema(place) else "raw " if any(map(_is_ema, others + unfit)) else ""
    title = f"{kind}weights from {place or 'the top level'}"
    also = f"weights_key={others[0] or 'raw'!r} takes the others." if others else f"{unfit[0]} does not fit the model."
    warnings = [f"The file holds several sets of weights, and the {title} were taken. {also}"] if key is None else []
    return Choice(chosen.weights, chosen.beside, title, warnings)


def stored_normaliser(beside: dict[str, Tensor]) -> tuple[dict[str, list[float]], list[str]]:
    """The mean and std that a wrapper kept beside its network, if it plainly did, and the keys that remain."""
    found, used = {}, []
    for name, pattern in (("mean", r"(?<!running_)mean|mu"), ("std", "std|sigma")):
        keys = [key for key in beside if re.search(rf"(^|[._])({pattern})$", key) and beside[key].numel() in (1, 3)]
        values = {tuple(beside[key].flatten().tolist()) for key in keys}
        # Larger numbers are for pixels to 255, and the file does not say where those are scaled.
        if len(values) != 1 or not all(0 <= each <= 1 and (each or name == "mean") for each in next(iter(values))):
            return {}, list(beside)
        found[name] = list(values.pop())
        used += keys
    return found, [key for key in beside if key not in used]


def _comparable(keys: Iterable[str]) -> set[str]:
    # Older checkpoints lack BatchNorm's counter, which torch makes up.
    return {without_wrappers(key) for key in keys if not key.endswith("num_batches_tracked")}


def _under_prefixes(tensors: dict[str, Tensor], wanted: set[str]) -> dict[str, Choice]:
    """Each prefix under which lie exactly the wanted keys."""
    anchor = max(wanted, key=len, default="")
    prefixes = {
        key[:end]
        for key in tensors
        for end in (0, *(dot.end() for dot in re.finditer(r"\.", key)))
        if without_wrappers(key[end:]) == anchor
    }
    # The counter of torch's AveragedModel is no weight.
    found, rest = {}, {key: each for key, each in tensors.items() if key.rpartition(".")[2] != "n_averaged"}
    for prefix in sorted(prefixes, key=lambda each: (-len(each), each)):
        weights = {key.removeprefix(prefix): each for key, each in rest.items() if key.startswith(prefix)}
        if _comparable(weights) == wanted:
            found[prefix] = weights
            rest = {key: each for key, each in rest.items() if not key.startswith(prefix)}
    if rest and not any(without_wrappers(prefix) for prefix in found):
        # With no wrapper of the user's around the network, these are extra keys of the network itself.
        return {}
    return {prefix: Choice(weights, rest) for prefix, weights in found.items()}


def _default(fitting: dict[str, Choice]) -> str:
    raw = sorted([each for each in fitting if not _is_ema(each)] or fitting)
    if usual := [each for each in _USUAL_PLACES if each in raw]:
        return usual[0]
    if all(_same(fitting[raw[0]].weights, fitting[each].weights) for each in raw[1:]):
        return raw[0]
    raise InputError(f"Several sets of weights fit the model: {', '.join(raw)}. Name one with weights_key=.")


def _named(key: str, fitting: dict[str, Choice]) -> str:
    by_kind = [each for each in fitting if key.lower() == ("ema" if _is_ema(each) else "raw")]
    found = [key] if key in fitting else [each for each in fitting if f".{key}." in f".{each}."] or by_kind
    if len(found) != 1:
        known = ", ".join(each or "raw" for each in fitting)
        raise InputError(f"weights_key={key!r} must name one of the sets of weights that fit the model: {known}.")
    return found[0]


def _is_ema(place: str) -> bool:
    return re.search(r"(?<![a-z])ema|EMA|Ema", place) is not None


def _same(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first is second or (len(first) == len(second) and all(map(torch.equal, first.values(), second.values())))
