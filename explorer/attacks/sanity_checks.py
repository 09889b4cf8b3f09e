"""Sanity checks: reasons, in plain words, not to believe an attack's numbers."""

import math

from torch import Tensor

from explorer.attacks.result import AttackResult
from explorer.core.rates import Rate
from explorer.core.runner import VERDICT_DRAWS, Runner
from explorer.threats.norms import ball, describe_distance


def of_result(result: AttackResult, runner: Runner) -> list[str]:
    found = []
    if runner.is_random:
        # Only the built-in attacks have the option.
        how = "over several passes" if result.settings.get("method", "own") == "own" else "(eot)"
        found.append(
            f"The model's output is random, so an attack must average its gradients {how}. "
            f"Each verdict is the mean over {VERDICT_DRAWS} fresh draws."
        )
    if runner.traits.depends_on_batch:
        found.append(
            "The model's output for an image depends on the rest of the batch, so each image went through it alone. "
            "In a batch, its answers can differ."
        )
    if (ending := runner.plain.ending) and ending.layout is not None:
        found.append(
            "The model returns probabilities or votes, not logits. The attack and the result's logits use the scores "
            "that lie behind them. Each prediction is the model's own."
        )
    elif ending and ending.are_probabilities:
        found.append(
            "The model returns probabilities, not logits, and the scores behind them could not be reached. "
            "The attack uses their logarithm, which can saturate."
        )
    if result.targets is not None and (count := int((result.targets == result.labels).sum())):
        found.append(f"The target is the label itself for {count} of the images. Each such image counts as a failure.")
    if excess := describe_excess(result, runner, result.distance, result.within_budget):
        is_one = int((~result.within_budget).sum()) == 1
        found.append(f"{excess}, and {'counts as a failure' if is_one else 'count as failures'} of the attack.")
    if count := int(((result.predictions < 0) & result.within_budget).sum()):
        found.append(f"The model returns NaN on {count} of the attacked images: neither a success nor robust.")
    clean = Rate.of(~result.already_wrong)
    if result.labelled and len(result) >= 20 and clean.interval[0] <= 1.5 / len(result.classes) and clean.value < 0.6:
        found.append("Clean accuracy is at chance level. Check the labels, the class order, and mean= and std=.")
    return found


def describe_excess(result: AttackResult, runner: Runner, distance: Tensor, within_budget: Tensor) -> str:
    """How many of these images break the result's budget, and how. Empty if none does."""
    if within_budget.all():
        return ""
    norm, eps = result.settings["norm"], max(result.budgets)
    is_far = ~ball(norm, eps).admits(distance.nan_to_num(0), math.prod(runner.shape))
    ways = []
    if count := int(is_far.sum()):
        farthest = float(distance[is_far].max())
        by, reach = (describe_distance(norm, each) for each in (farthest - eps, farthest))
        ways.append(
            f"{count} of the images {'is' if count == 1 else 'are'} over budget, by up to {by} (a distance of {reach})"
        )
    if count := int((~within_budget & ~is_far).sum()):
        ways.append(f"{count} of the images {'has' if count == 1 else 'have'} pixels that are NaN or outside 0 to 1")
    return "; ".join(ways)


def of_gradients(zero_gradient: Tensor, advice: str) -> list[str]:
    if count := int(zero_gradient.sum()):
        return [f"The gradient is zero or NaN on {count} of the images. That is not robustness: {advice}"]
    return []
