"""Interventions on chosen patches of one attacked image."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.causal.interventions import Intervention, choose_intervention, logits_from, pixel_mask
from explorer.core.errors import InputError, a_kind
from explorer.core.progress import Progress, Run
from explorer.core.scores import margin
from explorer.models.load import ModelSource, load_model

REMOVE, REPAIR, KEEP = "remove", "repair", "keep"
# A repair adds this fraction of the patches between two gradients.
_STRIDE = 1 / 32


def intervene(
    model: ModelSource, attack: AttackResult, patches: Sequence[int], action: str = REPAIR
) -> tuple[Tensor, Tensor]:
    """The attack's first image and its logits, after acting on some patches, which are numbered row by row.

    Args:
        model: As for `load_model`.
        attack: The result of an attack; index it for the image that you want.
        patches: Their numbers, from 0.
        action: "remove" the patches, "repair" them by undoing the attack there, or "keep" the attack only there.
    """
    if not isinstance(attack, AttackResult):
        raise InputError(f"intervene takes the result of an attack, not {a_kind(attack)}.")
    if action not in (REMOVE, REPAIR, KEEP):
        raise InputError(f"action must be one of {REMOVE}, {REPAIR}, {KEEP}, not {action!r}.")
    intervention = choose_intervention(load_model(model).runner(attack.images.shape[1:]))
    if not set(map(int, patches)) <= set(range(count := math.prod(intervention.grid))):
        raise InputError(f"patches must be numbers from 0 to {count - 1}.")
    return edit(intervention, attack, patches, action)


def edit(
    intervention: Intervention, attack: AttackResult, patches: Sequence[int], action: str
) -> tuple[Tensor, Tensor]:
    """The image and its logits once the patches are removed, repaired, or left as the only attacked ones.

    A removed patch is drawn in grey, whatever the model saw of it.
    """
    runner = intervention.runner
    chosen = torch.zeros(1, math.prod(intervention.grid), dtype=torch.bool, device=runner.device)
    chosen[0, list(patches)] = True
    mask = pixel_mask(intervention, chosen).bool()
    clean, attacked = attack.clean[:1].to(runner.device), attack.images[:1].to(runner.device)
    if action == REMOVE:
        if chosen.all():
            raise InputError("Leave the model at least one patch.")
        return attacked.masked_fill(mask, 0.5)[0].cpu(), logits_from(intervention, attacked, ~chosen)[0].cpu()
    pixels = torch.where(mask == (action == REPAIR), clean, attacked)
    return pixels[0].cpu(), runner.logits(pixels)[0].cpu()


def run_repair(model: ModelSource, attack: AttackResult, patch_size: int | None = None) -> Run[list[int]]:
    """A small set of patches whose repair restores the label: grown along the gradient, and then thinned."""
    if attack.already_wrong[0]:
        raise InputError("The model misses the clean image too, so no repair restores the label.")
    intervention = choose_intervention(load_model(model).runner(attack.images.shape[1:]), patch_size)
    runner, count = intervention.runner, math.prod(intervention.grid)
    label, undoing = attack.labels[:1].to(runner.device), (attack.clean[:1] - attack.images[:1]).to(runner.device)
    patch_of_pixel = pixel_mask(intervention, torch.arange(1, count + 1, device=runner.device)).long().flatten()
    repaired: list[int] = []
    while len(repaired) < count:
        pixels, _ = edit(intervention, attack, repaired, REPAIR)
        logits, slope = runner.gradient(pixels[None].to(runner.device), lambda logits, _: margin(logits, label))
        if logits.argmax() == label:
            break
        gains = slope.new_zeros(count + 1).index_add_(0, patch_of_pixel, (slope * undoing).sum(1).flatten())[1:]
        gains[repaired] = -torch.inf
        repaired += gains.topk(min(math.ceil(_STRIDE * count), count - len(repaired))).indices.tolist()
        yield Progress(len(repaired), 2 * count)
    for tried, patch in enumerate(candidates := repaired[::-1]):
        others = [each for each in repaired if each != patch]
        if edit(intervention, attack, others, REPAIR)[1].argmax() == attack.labels[0]:
            repaired = others
        yield Progress(1 + tried / len(candidates), 2)
    return sorted(repaired)
