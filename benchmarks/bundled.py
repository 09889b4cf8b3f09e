"""The accuracy of the bundled models, and what the reverse attack does for two of them.

python -m benchmarks.bundled DATA
"""

import sys
from pathlib import Path

import explorer as ex
from explorer.core.rates import Rate

if __name__ == "__main__":
    images = ex.load_images(Path(sys.argv[1]) / "cifar10")
    for name in ("cifar10-standard", "cifar10-robust", "cifar10-vit", "cifar10-smooth"):
        clean, attacked = ex.attack(name, images, eps=0), ex.attack(name, images[:1000], eps=8 / 255, stop_early=True)
        print(f"{name}: clean {Rate.of(clean.still_right)}; PGD-20 {Rate.of(attacked.still_right)}")
    for name in ("cifar10-standard", "cifar10-robust"):
        for given in (images[:500], ex.attack(name, images[:500], eps=8 / 255)):
            print(" | ".join(ex.reverse(name, given).summary()[:4]))
