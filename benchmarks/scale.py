"""`evaluate` at the ends of its range: one image, ImageNet size, and memory as the set grows tenfold.

python -m benchmarks.scale DATA
"""

import resource
import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torchattacks

import explorer as ex
from benchmarks.autoattack_verdicts import run_autoattack
from benchmarks.timing import as_a_peer_gets_it, race, timed
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet


def beside_autoattack(title: str, model: Classifier, images: ImageSet, eps: float, batch_size: int) -> None:
    network = as_a_peer_gets_it(model).requires_grad_(False)
    theirs, survived = timed(lambda: run_autoattack(network, images, "linf", eps, batch_size))
    ours, report = race({"": lambda: ex.evaluate(model, images, eps=eps)}, rounds=3)[""]
    print(
        f"{title}: AutoAttack {theirs:.1f} s, {int(survived.sum())} survive; "
        f"ours {ours:.2f} s, {int(report.still_right.sum())} survive: {theirs / ours:.0f}x"
    )


def beside_torchattacks(title: str, model: Classifier, images: ImageSet) -> None:
    attack = torchattacks.PGD(as_a_peer_gets_it(model).requires_grad_(False), 4 / 255, 1 / 255, 20)
    runs = {
        "theirs": lambda: attack(images.images, images.labels),
        "ours": lambda: ex.attack(model, images, eps=4 / 255),
    }
    (theirs, _), (ours, _) = race(runs, rounds=3).values()
    print(f"{title}, PGD-20: torchattacks {theirs:.3f} s, ours {ours:.3f} s: {theirs / ours:.2f}x")


def working_megabytes(data: Path, count: int) -> float:
    """The rise in peak memory during `evaluate`, less the result's own two copies of the images. Linux only."""
    model, images = ex.load_model("cifar10-standard"), ex.load_images(data / "cifar10", limit=count)
    ex.evaluate(model, images[0])
    Path("/proc/self/clear_refs").write_text("5")
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    ex.evaluate(model, images, eps=2 / 255)
    peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return (peak - before - 2 * images.images.nbytes) / 1e6


if __name__ == "__main__":
    data = Path(sys.argv[1])
    robust, sample = ex.load_model("cifar10-robust", device="cpu"), ex.load_images("cifar10-sample")
    survivor = sample[ex.evaluate(robust, sample).still_right][0]
    beside_autoattack("One robust CIFAR-10 image", robust, survivor, 8 / 255, 1)
    beside_torchattacks("One CIFAR-10 image", robust, survivor)
    photographs = ex.load_images(data / "cifar10", limit=100)
    budgets = {"one": 8 / 255, "curve": [each / 255 for each in (0.5, 1, 2, 4, 6, 8, 12, 16)]}
    runs = {name: partial(ex.evaluate, robust, photographs, eps=each) for name, each in budgets.items()}
    (one, _), (curve, _) = race(runs, rounds=3).values()
    print(f"100 CIFAR-10 images: {one:.1f} s at one budget, and {curve / one:.1f} times that at 8")

    resnet = ex.load_model("timm/resnet18.a1_in1k", device="cpu")
    photos = ex.load_images(data / "imagenet-sample", model=resnet)
    beside_autoattack("ResNet-18, 8 images at 4/255", resnet, photos[:8], 4 / 255, 4)
    beside_torchattacks("ResNet-18, 4 images", resnet, photos[:4])
    for count, eps in [(len(photos), 4 / 255), (20, 0.1 / 255)]:
        seconds, report = timed(lambda count=count, eps=eps: ex.evaluate(resnet, photos[:count], eps=eps))
        print(
            f"ResNet-18 at {255 * eps:g}/255: {seconds:.1f} s; clean {report.clean_accuracy:.1%}, "
            f"robust {report.rate_at(eps)}"
        )

    for count in (256, 2560):
        with get_context("spawn").Pool(1) as fresh:
            print(f"Working memory for {count:,} images: {fresh.apply(working_megabytes, (data, count)):.0f} MB")
