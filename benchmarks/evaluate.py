"""`evaluate` beside AutoAttack's standard version, on 200 test images: survivors and time, as a Markdown table.

python -m benchmarks.evaluate DATA [MODEL...]

AutoAttack takes over an hour, so its verdicts and times are kept in benchmarks/cache. Empty that on another machine,
or after a model has changed.
"""

import json
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch
from torch import Tensor, nn

import explorer as ex
from benchmarks.autoattack_verdicts import run_autoattack
from benchmarks.subjects import BUDGETS, load_subject
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, timed
from explorer.core.classifier import Classifier
from explorer.core.storage import write_atomically
from explorer.data.image_set import ImageSet
from explorer.threats.norms import describe_distance, describe_norm

CACHE = Path(__file__).with_name("cache")


def autoattack_like_work(network: nn.Module, images: ImageSet, size: int) -> None:
    """Gradients and plain passes in about AutoAttack's proportion, to find its best batch size in seconds."""
    for batch in images.images.split(size):
        torch.autograd.grad(network(batch := batch.clone().requires_grad_()).sum(), batch)
        with torch.no_grad():
            for _ in range(3):
                network(batch)


def by_autoattack(path: Path, model: Classifier, images: ImageSet, norm: str, eps: float) -> tuple[float, Tensor]:
    """Its time and its survivors, from the file if that is there."""
    if not path.exists():
        network = as_a_peer_gets_it(model).requires_grad_(False)
        size = best_batch_size(partial(autoattack_like_work, network, images), (50, 100, 200))
        seconds, survived = timed(lambda: run_autoattack(network, images, norm, eps, size))
        write_atomically(
            path, json.dumps({"seconds": seconds, "broken": (~survived).nonzero()[:, 0].tolist()}).encode()
        )
    record = json.loads(path.read_text())
    return record["seconds"], ~torch.isin(torch.arange(len(images)), torch.tensor(record["broken"]))


def compare(name: str, data: Path, norm: str, eps: float) -> tuple[int, int, float]:
    """Prints a row. Our time includes building the fast path."""
    model, images = load_subject(name, data)
    their_seconds, theirs = by_autoattack(CACHE / f"{name}-{norm}-{eps:.4f}.json", model, images, norm, eps)
    seconds, report = timed(lambda: ex.evaluate(model, images, eps=eps, norm=norm))
    ours, missed = report.still_right, report.still_right & ~theirs
    # An image's course depends on it alone, so this says whether thorough could leave more than AutoAttack.
    left = ex.evaluate(model, images[missed], eps=eps, norm=norm, preset="thorough").still_right if missed.any() else []
    print(
        f"| `{name}` | {describe_norm(norm)} {describe_distance(norm, eps)} | {theirs.sum()} | {ours.sum()} | "
        f"{missed.sum()}, {sum(left)} | {their_seconds:.0f} | {seconds:.1f} | {their_seconds / seconds:.0f}x |",
        flush=True,
    )
    return int(theirs.sum()), int(ours.sum()), their_seconds / seconds


if __name__ == "__main__":
    print("| Model | Budget | AutoAttack | Ours | Missed: default, thorough | AutoAttack, s | Ours, s | Ratio |")
    rows = [compare(name, Path(sys.argv[1]), *each) for name in sys.argv[2:] or BUDGETS for each in BUDGETS[name]]
    theirs, ours, ratios = zip(*rows, strict=True)
    print(
        f"Survivors: {sum(theirs)} and {sum(ours)}. Speed: {geometric_mean(ratios):.1f}x, at least {min(ratios):.1f}x"
    )
