"""PGD, projected gradient descent (Madry et al., 2018), and then our variants of it."""

from collections.abc import Callable

import torch
from torch import Tensor

from explorer.attacks.losses import Loss, cross_entropy, margin_loss
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress, stage
from explorer.core.schedules import annealed
from explorer.threats.threat import per_image


def pgd(batch: Batch, steps: int, step_size: float, loss: Loss = cross_entropy, start: Tensor | None = None) -> Attack:
    """From a random point within the budget, step down the loss and project back, again and again.

    The paper ascends the cross-entropy. All our losses are lower where the attacker does better, so `cross_entropy`
    is the label's log-odds, and descending that goes in the same direction.

    In L∞ a step is `x - step_size * gradient.sign()`, and projecting clips each pixel to within eps of the clean one.
    """
    x = batch.random_start() if start is None else start
    for step in batch.steps(steps):
        gradient, _ = batch.gradient(x, loss)
        x = batch.project(batch.threat.step(x, gradient, step_size))
        (x,) = batch.drop_finished(x)
        yield Progress(step + 1, steps)
    batch.query(x, loss)


def pgd_with_shortcut(batch: Batch, steps: int, step_size: float, loss: Loss = cross_entropy) -> Attack:
    """PGD that, with `stop_early`, also tries one step across the whole ball along its first gradient.

    That costs one forward pass. On an undefended model it fools most images, which then skip the remaining steps.
    """
    across = 2 * batch.threat.radius
    if not batch.state.stop_early or steps * step_size < across:
        return (yield from pgd(batch, steps, step_size, loss))
    x = batch.random_start()
    gradient, _ = batch.gradient(x, loss)
    batch.query(batch.project(batch.threat.step(x, gradient, across)), loss)
    (x,) = batch.drop_finished(batch.project(batch.threat.step(x, gradient, step_size)))
    yield Progress(1, steps)
    yield from stage(pgd(batch, steps - 1, step_size, loss, x), 1 / steps, 1 - 1 / steps)


def annealed_pgd(
    batch: Batch,
    x: Tensor,
    steps: int,
    sizes: tuple[float, float],
    loss: Loss = margin_loss,
    *,
    momentum: float = 0,
    disturb: Callable[[Tensor, int], Tensor] | None = None,
) -> Attack:
    """PGD whose steps shrink from the first of `sizes` to the last, in units of the budget.

    With `momentum`, it follows a running sum of normalised gradients (Dong et al., 2018). With `disturb`, each
    gradient is taken at `disturb(x, step)`, and the last point is not judged.
    """
    # Without momentum the velocity is never read, so one number an image stands in, which is cheap to cut.
    velocity = torch.zeros_like(x) if momentum else x.new_zeros(len(x))
    for step in batch.steps(steps):
        gradient, _ = batch.gradient(x if disturb is None else disturb(x, step), loss)
        if momentum:
            normalised = (gradient / per_image(batch.threat.dual_norm(gradient))).nan_to_num_(0.0, 0.0, 0.0)
            gradient = velocity = normalised.add_(velocity, alpha=momentum)
        x = batch.project(batch.threat.step(x, gradient, annealed(*sizes, step / (steps - 1)) * batch.threat.radius))
        x, velocity = batch.drop_finished(x, velocity)
        yield Progress(step + 1, steps)
    if disturb is None:
        batch.query(x, loss)
