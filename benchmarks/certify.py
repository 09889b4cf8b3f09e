"""Certification at n = 10,000 beside ART.

python -m benchmarks.certify
"""

from functools import partial

from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from torch import nn

import explorer as ex
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, race

SIGMA, DRAWS = 0.25, 10_000

if __name__ == "__main__":
    model, images = ex.load_model("cifar10-smooth", device="cpu"), ex.load_images("cifar10-sample", limit=2)
    art = PyTorchRandomizedSmoothing(
        as_a_peer_gets_it(model),
        nn.CrossEntropyLoss(),
        (3, 32, 32),
        10,
        device_type="cpu",
        sample_size=100,
        scale=SIGMA,
    )
    by_art = partial(art.certify, images.images.numpy())
    size = best_batch_size(partial(by_art, 500), (16, 32, 64, 128, 256))
    runs = {
        f"ART, batch {size}": lambda: by_art(DRAWS, size)[1],
        "ours": lambda: ex.certify(model, images, sigma=SIGMA, n=DRAWS).radii.numpy(),
    }
    results = race(runs, rounds=3)
    for label, (seconds, radii) in results.items():
        ratio = results[f"ART, batch {size}"][0] / seconds
        print(f"{label:16}{seconds / len(images):6.2f} s an image {ratio:5.2f}x   radii {radii.round(3)}")
