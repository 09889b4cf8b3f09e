"""`evaluate` beside AutoAttack's standard version: time on 100 test images, and verdicts on 200.

python -m benchmarks.evaluate DATA {time,verdicts,thorough} [SUBJECT...]
"""

import json
import sys
from collections import Counter
from functools import partial

import torch
from torch import nn

import explorer as ex
from benchmarks.autoattack_verdicts import PART_SIZE, part_path, run_autoattack, verdicts
from benchmarks.subjects import SUBJECTS, TIMED
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, race, timed
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

CURVE = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 3 / 2, 2)


def autoattack_like_work(network: nn.Module, images: ImageSet, size: int) -> None:
    """Gradients and plain passes in about AutoAttack's proportion, to find its best batch size in seconds."""
    for batch in images.images.split(size):
        torch.autograd.grad(network(batch := batch.clone().requires_grad_()).sum(), batch)
        with torch.no_grad():
            for _ in range(3):
                network(batch)


def compare_time(name: str, model: Classifier, images: ImageSet) -> None:
    subject, images = SUBJECTS[name], images[:PART_SIZE]
    network = as_a_peer_gets_it(model).requires_grad_(False)
    size = best_batch_size(partial(autoattack_like_work, network, images), (25, 50, 100))
    theirs, survived = timed(lambda: run_autoattack(network, images, subject, size))
    part_path(name, model, 0).write_text(json.dumps(survived.tolist()))
    evaluate = partial(ex.evaluate, model, images, norm=subject.norm)
    runs = {
        "one": partial(evaluate, eps=subject.eps),
        "curve": partial(evaluate, eps=[subject.eps * each for each in CURVE]),
    }
    (one, report), (curve, _) = race(runs, rounds=3).values()
    print(
        f"{name}: AutoAttack (batch {size}) {theirs:.1f} s, {int(survived.sum())} survive; ours {one:.2f} s, "
        f"{int(report.still_right.sum())} survive: {theirs / one:.0f}x. A curve of 8 budgets: {curve / one:.1f}x one."
    )


def compare_verdicts(name: str, model: Classifier, images: ImageSet, preset: str = "default") -> None:
    subject, theirs = SUBJECTS[name], verdicts(name, model, images)
    seconds, report = timed(lambda: ex.evaluate(model, images, eps=subject.eps, norm=subject.norm, preset=preset))
    ours = report.still_right
    print(
        f"{name}, {preset}, {seconds:.0f} s: of {len(images)}, {int((~report.already_wrong).sum())} are right; "
        f"{int(theirs.sum())} survive AutoAttack and {int(ours.sum())} ours. Broken only by AutoAttack: "
        f"{int((ours & ~theirs).sum())}, only by ours: {int((theirs & ~ours).sum())}. "
        f"Stages: {dict(Counter(filter(None, report.found_by)))}. {' '.join(report.warnings)}"
    )


if __name__ == "__main__":
    tasks = {
        "time": compare_time,
        "verdicts": compare_verdicts,
        "thorough": partial(compare_verdicts, preset="thorough"),
    }
    for name in sys.argv[3:] or (TIMED if sys.argv[2] == "time" else SUBJECTS):
        tasks[sys.argv[2]](name, *SUBJECTS[name].load(sys.argv[1]))
