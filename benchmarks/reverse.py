"""What a reversal costs: one image, the paper's settings against its bare passes, and fitting a head.

python -m benchmarks.reverse DATA
"""

import sys
from pathlib import Path

import explorer as ex
from benchmarks.timing import race, timed

PASSES = 160

if __name__ == "__main__":
    model = ex.load_model("cifar10-robust", device="cpu")
    images = ex.load_images(Path(sys.argv[1]) / "cifar10", split="train", limit=5000)
    runner, some = model.runner((3, 32, 32)), images[:32]
    ((one, _),) = race({"one": lambda: ex.reverse(model, images[0])}, rounds=11).values()
    print(f"One image, quick: {1000 * one:.0f} ms")
    views = some.images.repeat(4, 1, 1, 1)
    runs = {
        "paper": lambda: ex.reverse(model, some, preset="paper"),
        "bare": lambda: [runner.gradient(views, lambda logits, _: logits[:, 0]) for _ in range(PASSES // 4)],
    }
    (paper, _), (bare, _) = race(runs, rounds=3).values()
    print(f"{len(some)} images, paper: {paper:.2f} s; {PASSES} bare passes each: {bare:.2f} s ({paper / bare:.2f}x)")
    print(f"Fitting a head on {len(images):,} images: {timed(lambda: ex.fit_reverser(model, images))[0]:.0f} s")
