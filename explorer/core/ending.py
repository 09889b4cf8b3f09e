"""From what a network ends in (probabilities, votes, or one score for two classes) back to logits."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor

from explorer.core.errors import InputError
from explorer.core.trail import Trail

Pass = Callable[[Trail], Tensor]
"""Runs the network on the same few images, along a trail, and gives its scores."""

# Made-up logits this far apart leave no doubt in any squashing.
_CERTAIN = 20.0
_MOST_WEIGHED = 16


@dataclass(frozen=True)
class Layout:
    """How the tensors that are squashed hold a row of scores for each image and each member of an ensemble."""

    width: int
    class_axis: int
    members_first: bool
    sign: int

    def fits(self, source: Tensor, count: int) -> bool:
        has_classes = self.width == 1 or (source.ndim > 1 and source.shape[self.class_axis] == self.width)
        return has_classes and source.numel() > 0 and source.numel() % (count * self.width) == 0

    def members(self, source: Tensor, count: int) -> Tensor:
        """(member, image, class)"""
        rows = source if self.width == 1 else source.movedim(self.class_axis, -1)
        if self.members_first:
            return rows.reshape(-1, count, self.width)
        return rows.reshape(count, -1, self.width).transpose(0, 1)

    def logits(self, sources: Iterable[Tensor], count: int) -> Tensor | None:
        found = [self.members(each, count).float() for each in sources if self.fits(each, count)]
        if not found:
            return None
        scores = self.sign * torch.cat(found)
        return two_logits(scores) if self.width == 1 else scores

    def made_up(self, source: Tensor, logits: Tensor) -> Tensor:
        """Like `source`, but holding these logits."""
        places = self.members(torch.arange(source.numel(), device=source.device).view(source.shape), logits.shape[1])
        scores = logits[..., 1:] - logits[..., :1] if self.width == 1 else logits
        return source.new_empty(source.numel()).index_put_((places,), self.sign * scores.to(source)).view(source.shape)


@dataclass(frozen=True)
class Ending:
    layout: Layout | None = None
    """Set where the scores that lie behind the output can be reached."""
    weights: tuple[float, ...] = ()
    """Each member's say, in an ensemble."""
    are_probabilities: bool = False
    threshold: float = 0.0
    """A single score means class 1 above this."""
    hidden_threshold: float = 0.0
    """The same, as a logit."""

    @property
    def is_squashed(self) -> bool:
        return self.layout is not None or self.are_probabilities

    def logits(self, scores: Tensor, sources: Iterable[Tensor] = ()) -> Tensor:
        """Logits whose largest is always the class that the network's own scores choose."""
        is_single = scores.shape[1] == 1
        own = two_logits(scores - self.threshold) if is_single else scores
        members = None if self.layout is None else self.layout.logits(sources, len(scores))
        if members is not None:
            hidden = self._joined(members)
        elif self.are_probabilities:
            # The fallback, since it is flat once a probability rounds to 0.
            hidden = scores.float().clamp_min(1e-37).log()
            hidden = two_logits(hidden - (1 - scores.float()).clamp_min(1e-37).log()) if is_single else hidden
        else:
            return own.float()
        if is_single:
            hidden = hidden - hidden.new_tensor([0, self.hidden_threshold])
        return _deferring(hidden, own.float() if own.dtype == torch.bool else own)

    def _joined(self, members: Tensor) -> Tensor:
        """An average of probabilities is flat wherever the members are sure, and a count of votes everywhere.

        The average of each class's lead is not. asinh compresses it, so that a member that is already won over
        cannot make up for those that are not.
        """
        if len(members) == 1:
            return members[0]
        members = members.clamp_min(-1e30)
        top = members.topk(2).values
        leads = members - torch.where(members == top[..., :1], top[..., 1:], top[..., :1])
        weights = members.new_tensor(self.weights if len(self.weights) == len(members) else [1] * len(members))
        return (leads.asinh() * weights[:, None, None]).sum(0) / weights.sum()


def two_logits(score: Tensor) -> Tensor:
    return torch.cat([torch.zeros_like(score), score], -1)


def _deferring(hidden: Tensor, own: Tensor) -> Tensor:
    """Raise the network's own choice to the top where it is not there, as in a tie or a split vote."""
    chosen, values = own.argmax(1, keepdim=True), hidden.detach()
    low, high = values.nan_to_num(neginf=0.0).aminmax(dim=1, keepdim=True)
    behind = high - values.gather(1, chosen)
    # The lead is clear of rounding, and shrinks as the hidden scores move on, so that an attack sees its progress.
    lead = (1 + high - low + high.abs()) * 1e-3 + 0.1 / (1 + behind)
    lift = (behind + lead) * (values.argmax(1, keepdim=True) != chosen)
    return hidden.scatter_add(1, chosen, lift.nan_to_num()).masked_fill(own.isnan().any(1, keepdim=True), torch.nan)


def find_ending(run: Pass, trail: Trail, scores: Tensor, threshold: float | None) -> Ending:
    """`scores` came from a pass along `trail`. Only a squashed output costs more passes."""
    count, width = scores.shape
    sources = trail.behind(scores)
    layouts = (each for each in _layouts(width) if any(each.fits(one, count) for one in (sources or {}).values()))
    layout = next((each for each in layouts if _decides(run, each, count)), None)
    ending = Ending(layout, are_probabilities=bool(trail.sources(scores)) and bool((scores >= 0).all()))
    if layout is not None:
        ending = replace(ending, weights=_weights(run, layout, list((sources or {}).values()), count))
    if width > 1:
        if threshold is not None:
            raise InputError(f"threshold= is for a model with one output, and this one has {width}.")
        return ending
    if layout is not None:
        low, middle, high = (float(_told(run, layout, torch.full((count,), each))[0]) for each in (0, -1, 1))
    elif sources != {} and ((scores >= 0) & (scores <= 1)).all() and not (sources and (scores % 1 == 0).all()):
        ending, (low, middle, high) = replace(ending, are_probabilities=True), (0.0, 0.5, 1.0)
    elif sources != {} and (scores % 1 == 0).all():
        raise InputError("The model must return one score for each class, and it returns a label for each image.")
    else:
        return Ending(threshold=threshold or 0.0)
    if threshold is None:
        return replace(ending, threshold=middle if low < middle < high else (low + high) / 2)
    if not low < threshold < high:
        raise InputError(f"The model's output lies between {low:.2f} and {high:.2f}, so threshold must too.")
    fraction = torch.tensor((threshold - low) / (high - low), dtype=torch.float64)
    return replace(ending, threshold=threshold, hidden_threshold=float(fraction.logit()))


def _layouts(width: int) -> Iterator[Layout]:
    widths = {1: (1, 2), 2: (2, 1)}.get(width, (width,))
    for sign, each, axis, members_first in product((1, -1), widths, (-1, 1), (True, False)):
        if each > 1 or axis == -1:
            yield Layout(each, axis, members_first, sign)


def _told(run: Pass, layout: Layout, classes: Tensor, dissenter: int | None = None, among: int = 0) -> Tensor:
    """The output when every member is sure of these classes, or undecided at -1. A dissenter is sure of class 1."""
    sure = _CERTAIN * (classes[:, None] == torch.arange(max(layout.width, 2))).float()
    seen = 0

    def made_up(source: Tensor) -> Tensor | None:
        nonlocal seen
        if not layout.fits(source, len(classes)):
            return None
        logits = sure.repeat(len(layout.members(source, len(classes))), 1, 1)
        if dissenter is not None and 0 <= dissenter - seen < len(logits):
            logits[dissenter - seen] = sure.roll(1, 1)
        seen += len(logits)
        return layout.made_up(source, logits)

    scores = run(Trail(made_up)).detach().float().cpu()
    # Hidden layers of the same width may have been counted as members.
    return scores if dissenter is None or seen == among else torch.full_like(scores, torch.nan)


def _decides(run: Pass, layout: Layout, count: int) -> bool:
    """Whether the output follows made-up scores that are put in this way."""
    last = max(layout.width, 2) - 1
    classes = torch.arange(count) % (last + 1)
    # The user's code can fail in any way on scores that it did not make.
    with suppress(Exception):
        first, second = _told(run, layout, classes), _told(run, layout, last - classes)
        if first.shape[1] == 1:
            low, high = (_told(run, layout, torch.full_like(classes, each)) for each in (0, 1))
            return bool(((first - second)[:, 0] * (2 * classes - 1) > 0).all() and (low < high).all())
        return torch.equal(first.argmax(1), classes) and torch.equal(second.argmax(1), last - classes)
    return False


def _weights(run: Pass, layout: Layout, sources: list[Tensor], count: int) -> tuple[float, ...]:
    """How far each member alone can raise a class's score. Equal, where that cannot be measured."""
    members = sum(len(layout.members(each, count)) for each in sources if layout.fits(each, count))
    if 1 < members <= _MOST_WEIGHED:
        zeros = torch.zeros(count, dtype=torch.long)
        raised = torch.stack([_told(run, layout, zeros, each, members) for each in range(members)])
        rises = (raised - _told(run, layout, zeros))[:, 0, :2][:, -1]
        if (rises > 0).all() and rises.isfinite().all():
            return tuple(rises.tolist())
    return (1.0,) * members
