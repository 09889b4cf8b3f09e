"""Certification beside ART, and what stopping early costs in certified accuracy.

python -m benchmarks.certify DATA {time,gap}
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import explorer as ex
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, for_art, timed
from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet
from explorer.smoothing.cohen import radius
from explorer.smoothing.rule import Rule

SIGMA, DRAWS, ALPHA, RADII = 0.25, 100_000, 0.001, (0, 0.25, 0.5, 0.75)
ART_IMAGES, OUR_IMAGES, CHECKED_IMAGES = 5, 60, 6


def compare_time(model: Classifier, images: ImageSet) -> None:
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    art = for_art(as_a_peer_gets_it(model), images, PyTorchRandomizedSmoothing, sample_size=100, scale=SIGMA)
    size = best_batch_size(partial(art.certify, images.images[:1].numpy(), 1000), (16, 32, 64, 128, 256))
    theirs = timed(lambda: art.certify(images.images[:ART_IMAGES].numpy(), DRAWS, size))[0] / ART_IMAGES
    fixed = timed(lambda: ex.certify(model, images[0], sigma=SIGMA, n=DRAWS))[0]
    seconds, result = timed(lambda: ex.certify(model, images[:OUR_IMAGES], sigma=SIGMA, n=DRAWS, decide_at=RADII))
    print(
        f"ART, batch {size}: {theirs:.1f} s an image, on {ART_IMAGES}. Fixed n: {fixed:.1f} s ({theirs / fixed:.1f}x)."
    )
    print(
        f"Sequential: {seconds / OUR_IMAGES:.2f} s an image on {OUR_IMAGES} ({theirs * OUR_IMAGES / seconds:.0f}x), "
        f"{result.samples.float().mean():,.0f} draws on average; {[result.accuracy_at(r) for r in RADII]}"
    )


def simulate(rule: Rule, votes_at: dict[int, int]) -> float:
    share = 0.0
    for draws in rule.looks:
        share = max(share, rule.bound(votes_at[draws], draws))
        if rule.is_settled(share, votes_at[draws], draws):
            break
    return radius(share, SIGMA) if share > 0.5 else -1


def compare_accuracy(model: Classifier, images: ImageSet) -> None:
    """Both rules see the same simulated votes, from shares drawn around those of the recorded run."""
    recorded, draws = (
        ex.load_result(ASSETS / "recorded" / "certify-cifar10-smooth-0.25.safetensors"),
        np.random.default_rng(0),
    )
    right = recorded.predictions == recorded.labels
    votes, samples = (np.tile(each[right].numpy(), 4) for each in (recorded.votes, recorded.samples))
    fixed, sequential = Rule(SIGMA, DRAWS, ALPHA), Rule(SIGMA, DRAWS, ALPHA, RADII, block=50)
    found = []
    for share in draws.beta(votes + 0.5, samples - votes + 0.5):
        counts = draws.binomial(np.diff([0, *sequential.looks]), share).cumsum().tolist()
        found.append([simulate(rule, dict(zip(sequential.looks, counts, strict=True))) for rule in (fixed, sequential)])
    for r in RADII:
        print(f"Simulated, radius {r}: fixed n and sequential {(np.array(found) >= r).sum(0) / (4 * len(recorded))}")
    real = [ex.certify(model, images[:CHECKED_IMAGES], sigma=SIGMA, n=DRAWS, decide_at=each) for each in (None, RADII)]
    print(f"Real, {CHECKED_IMAGES} images: {[[each.rate_at(r).count for r in RADII] for each in real]}")


if __name__ == "__main__":
    task = {"time": compare_time, "gap": compare_accuracy}[sys.argv[2]]
    task(ex.load_model("cifar10-smooth", device="cpu"), ex.load_images(Path(sys.argv[1]) / "cifar10", limit=OUR_IMAGES))
