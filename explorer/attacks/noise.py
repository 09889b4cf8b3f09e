"""Random noise, as the control that shows what the gradient adds."""

from explorer.attacks.losses import Loss, margin_loss
from explorer.attacks.state import Attack, Batch
from explorer.core.progress import Progress


def noise(batch: Batch, steps: int, loss: Loss = margin_loss) -> Attack:
    """The whole budget, spent in a random direction. The worst of `steps` draws counts."""
    for step in batch.steps(steps):
        batch.query(batch.random_start(f"{batch.draws} {step}", extreme=True), loss)
        batch.drop_finished()
        yield Progress(step + 1, steps)
