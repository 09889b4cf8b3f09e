"""The attacks of Carlini and Wagner (2017), in the paper's variant that clips to the pixel range after each step."""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from explorer.attacks.minimal import bisect, from_both_sides
from explorer.attacks.state import Attack, Batch
from explorer.core.errors import InputError
from explorer.core.progress import Progress
from explorer.core.schedules import annealed
from explorer.threats.l2 import L2
from explorer.threats.linf import Linf
from explorer.threats.threat import per_image

_ROUNDS = 9


def cw_l2(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Each round minimises |x - clean|² + c * max(margin, 0) with Adam. The weight c is bisected between rounds."""
    # The margin is measured in units of its own slope, so one range of weights suits any scale of logits.
    c = 1 / batch.threat.norm(batch.gradient(start)[0]).nan_to_num().clamp_min(1e-20)
    too_low, enough = torch.zeros_like(c), torch.full_like(c, math.inf)
    for done in range(_ROUNDS):
        x, adam = start, _Adam(batch, steps, math.sqrt(start[0].numel()))
        has_fooled = torch.zeros_like(c, dtype=torch.bool)
        for step in range(steps):
            gradient, seen = batch.gradient(x)
            has_fooled |= seen.fools
            x = batch.project(adam.step(x, 2 * (x - batch.clean) + per_image(c * ~seen.fools) * gradient))
            yield Progress(done + (step + 1) / steps, _ROUNDS)
        batch.query(x)
        enough, too_low = torch.where(has_fooled, c, enough), torch.where(has_fooled, too_low, c)
        c = torch.where(enough.isfinite(), (too_low + enough) / 2, 10 * c)


def cw_linf(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Each round lowers the margin with Adam, under a threshold tau just below the best distance so far.

    The paper penalises pixels over the threshold, and accepts only results with none. We clip them.
    """
    for done in range(_ROUNDS):
        x, adam = batch.best if done else start, _Adam(batch, steps, 1)
        for step in range(steps):
            gradient, _ = batch.gradient(x)
            tau = ((1 - 0.1 * 0.6**done) * batch.smallest_distance).clamp_max(1)
            x = batch.project(Linf(tau).project(batch.clean, adam.step(x, gradient)))
            yield Progress(done + (step + 1) / steps, _ROUNDS)
        batch.query(x)


class _Adam:
    """For one round, at a rate that follows the size of the best perturbation so far."""

    def __init__(self, batch: Batch, steps: int, distance_per_pixel: float) -> None:
        self.batch, self.steps, self.distance_per_pixel, self.count = batch, steps, distance_per_pixel, 0
        self.mean = self.square = torch.zeros_like(batch.clean)

    def step(self, x: Tensor, gradient: Tensor) -> Tensor:
        rate = (0.3 * self.batch.smallest_distance / self.distance_per_pixel).nan_to_num(posinf=0.02)
        rate, gradient = rate * annealed(1, 0.02, self.count / self.steps), gradient.nan_to_num()
        self.mean, self.square = self.mean.lerp(gradient, 0.1), self.square.lerp(gradient**2, 0.001)
        self.count += 1
        direction = self.mean / (1 - 0.9**self.count) / ((self.square / (1 - 0.999**self.count)).sqrt() + 1e-12)
        return x - per_image(rate) * direction


def cw_from_both_sides(batch: Batch, steps: int, restart: int) -> Attack:
    return from_both_sides(batch, restart, partial(_without_budget, steps=steps))


def _without_budget(batch: Batch, start: Tensor, steps: int) -> Attack:
    """Adam's steps are not steepest in either norm, so a budget would hold them back. It is applied at the end."""
    if (rounds := {L2: cw_l2, Linf: cw_linf}.get(type(batch.threat))) is None:
        raise InputError("Carlini and Wagner define their attack for linf and l2 only.")
    state = replace(batch.state, threat=batch.threat.resized(math.inf), stop_early=False)
    state.slack = batch.state.slack
    free = Batch(state, batch.rows)
    for progress in rounds(free, start, steps):
        yield progress
        if batch.state.stop_early and progress.done % 1 == 0 and (free.smallest_distance <= batch.threat.eps).all():
            break
    yield from bisect(state)
    batch.query(batch.project(free.best))
    batch.state.zero_gradient = state.zero_gradient
