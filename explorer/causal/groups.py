"""The detector's question: do groups of patches, each seen alone, say what the whole image says?"""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from explorer.causal.interventions import choose_intervention
from explorer.causal.settings import DetectSettings
from explorer.core.errors import InputError
from explorer.core.runner import Runner


class Reading(NamedTuple):
    whole: Tensor
    """(N, classes): the logits of the whole images."""
    alone: Tensor
    """(N, groups, classes): those of each group."""
    scores: Tensor
    """Higher is more suspect."""

    @property
    def vote(self) -> Tensor:
        """The class with the most probability over the groups."""
        return self.alone.softmax(2).mean(1).argmax(1)


class Groups:
    """Each group is spread evenly over the image: a chessboard for 2, and for more, a finer lattice."""

    def __init__(self, runner: Runner, settings: DetectSettings) -> None:
        self.runner, self.intervention, self.score_name = runner, choose_intervention(runner), settings.score
        row, column = torch.meshgrid(*(torch.arange(each) for each in self.intervention.grid), indexing="ij")
        layouts = {
            2: (row + column) % 2,
            4: 2 * (row % 2) + column % 2,
            8: 4 * (row % 2) + (column + 2 * (row // 2)) % 4,
        }
        layout = layouts[settings.groups].flatten().to(runner.device)
        self.masks = layout == layout.unique()[:, None]
        """(groups, patches). A tiny image has fewer groups than were asked for."""

    def read(self, images: Tensor) -> Reading:
        """One batch, with gradients flowing to the pixels."""
        passes = [partial(self.runner, images)]
        passes += [partial(self.intervention.logits, images, each.expand(len(images), -1)) for each in self.masks]
        if self.score_name == "kl":
            logits = torch.stack([each() for each in passes], dim=1)
            beliefs = logits.log_softmax(2)
            scores = (beliefs[:, :1].exp() * (beliefs[:, :1] - beliefs[:, 1:])).sum(2).mean(1)
        else:
            # An attack needs many patches at once, so the features that it makes are missing from the groups.
            logits, features = (
                torch.stack(each, dim=1) for each in zip(*map(self.runner.with_features, passes), strict=True)
            )
            scores = (features[:, 0] - features[:, 1:].mean(1)).norm(dim=1)
        return Reading(logits[:, 0], logits[:, 1:], scores)

    def read_all(self, images: Tensor) -> Reading:
        with torch.no_grad():
            return Reading(*self.runner.in_batches(lambda rows: self.read(images[rows]), len(images)))


def calibration_rank(count: int, false_alarm: float) -> int:
    """Which of the sorted clean scores a new clean one exceeds with chance at most `false_alarm`, counted from 1."""
    rank = math.ceil(round((count + 1) * (1 - false_alarm), 9))
    if rank > count:
        least = math.ceil(round(1 / false_alarm - 1, 9))
        raise InputError(
            f"A false-alarm rate of {false_alarm:g} needs {least} calibration images or more, not {count}."
        )
    return rank


def threshold(clean_scores: Tensor, false_alarm: float) -> float:
    return float(clean_scores.kthvalue(calibration_rank(len(clean_scores), false_alarm)).values)
