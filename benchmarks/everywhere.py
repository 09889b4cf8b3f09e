"""Every feature from Python and the command line, for 1 image and 1,000, at 32 and 224 pixels.

python -m benchmarks.everywhere DATA

The images are CIFAR-10's last test images and ImageNet photographs, on which nothing was tuned. A run on 1,000 that
would take longer than a few seconds is timed on fewer and scaled, and marked ~.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import explorer as ex
from benchmarks.timing import timed
from explorer.data.image_set import ImageSet

SECONDS_EACH = 4


def features(model: Any, eps: float, others: ImageSet) -> dict[str, Callable[[ImageSet], Any]]:
    return {
        "attack": partial(ex.attack, model, eps=eps),
        "evaluate": partial(ex.evaluate, model, eps=eps),
        "reverse": partial(ex.reverse, model),
        "causal_effects": partial(ex.causal_effects, model),
        "causal_effects, preview": partial(ex.causal_effects, model, exact=False),
        "attributions": partial(ex.attributions, model),
        "detect": partial(ex.detect, model, calibration=others[:4], false_alarm=0.25),
        "certify, n = 100": partial(ex.certify, model, n=100, n0=10),
        "train, one epoch, on 4 images at least": lambda images: ex.train(
            images[[0] * 4] if len(images) < 4 else images, "standard", architecture=model, epochs=1, validation=0
        ),
    }


def for_one_and_a_thousand(run: Callable[[ImageSet], Any], images: ImageSet) -> str:
    one = min(timed(lambda: run(images[0]))[0] for _ in range(2))
    count = int(np.clip(SECONDS_EACH / one, 4, len(images)))
    seconds = timed(lambda: run(images[:count]))[0]
    return f"{one:.2f} s | {'~' * (count < 1000)}{seconds * 1000 / count:,.0f} s"


def command_seconds(*words: object) -> float:
    command = [sys.executable, "-m", "explorer", *map(str, words)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


if __name__ == "__main__":
    data = Path(sys.argv[1])
    small, large = ex.load_model("cifar10-standard", device="cpu"), ex.load_model("timm/resnet18.a1_in1k", device="cpu")
    reading_small, tiny = timed(lambda: ex.load_images(data / "cifar10"))
    reading_large, photos = timed(lambda: ex.load_images(data / "imagenet-sample", model=large))
    print(f"Reading 1,000 from Parquet: {1000 * reading_small / len(tiny):.2f} s")
    print(f"Reading 1,000 from JPEG: ~{1000 * reading_large / len(photos):.1f} s")
    large = ex.fit_reverser(large, photos[-8:], updates=1)
    columns = [(features(small, 8 / 255, tiny), tiny[-1000:]), (features(large, 4 / 255, photos[-4:]), photos)]
    for name in columns[0][0]:
        print(
            f"| {name} | {' | '.join(for_one_and_a_thousand(runs[name], images) for runs, images in columns)} |",
            flush=True,
        )
    print(f"explorer --help: {min(command_seconds('--help') for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := f"{scratch}/last.npz", images=tiny.images[-1000:], labels=tiny.labels[-1000:])
        for words in (
            *((verb, small.name, file, "--limit", 1) for verb in ("attack", "evaluate", "reverse", "causal-effects")),
            ("certify", small.name, file, "--limit", 1, "--n", 100),
            ("evaluate", small.name, file, "--output", f"{scratch}/result"),
            ("attack", large.name, data / "imagenet-sample", "--limit", 1),
        ):
            print(f"explorer {words[0]} {words[1]} {words[3]}: {command_seconds(*words):.1f} s")
