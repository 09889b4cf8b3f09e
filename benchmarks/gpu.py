"""Checks a GPU's findings against the CPU's, and times it beside the peers. It needs no data and no download.

python -m benchmarks.gpu [check] [pgd] [evaluate] [certify] [effects] [train]
"""

import sys
from functools import cache, partial

import timm
import torch
from torch import Tensor, nn
from torchvision.transforms import v2

import explorer as ex
from benchmarks import effects, pgd, train
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, for_art, race, timed
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

SIGMA = 0.25


@cache
def untrained(name: str) -> Classifier:
    torch.manual_seed(0)
    network = timm.create_model(name)
    return ex.load_model(network, mean=0.45, std=0.25, device="cuda").but(name=f"{name} with random weights")


@cache
def cifar(count: int) -> ImageSet:
    """Shifted and mirrored copies of the 20 bundled images."""
    torch.manual_seed(0)
    bundled, rows = ex.load_images("cifar10-sample"), torch.arange(count) % 20
    vary = v2.Compose([v2.RandomCrop(32, 4, padding_mode="reflect"), v2.RandomHorizontalFlip()])
    return ex.load_images(torch.stack([vary(each) for each in bundled.images[rows]]), labels=bundled.labels[rows])


@cache
def photographs(model: Classifier, count: int) -> ImageSet:
    """Crops of the bundled photographs, with the model's own answers for labels."""
    torch.manual_seed(0)
    bundled, crop = ex.load_images("photos").images, v2.RandomResizedCrop(224)
    pixels = torch.stack([crop(bundled[each % len(bundled)]) for each in range(count)]).clamp(0, 1)
    return ex.load_images(pixels, labels=model.runner(pixels.shape[1:]).logits(pixels).argmax(1).cpu())


def check() -> None:
    """Counts may differ by the few images that rounding, or other noise, decides."""
    digits = ex.load_images("mnist-sample")[::10]
    findings = {
        "survive PGD": ("cifar10-robust", lambda model: ex.attack(model, cifar(100)).still_right),
        "survive evaluate": ("cifar10-robust", lambda model: ex.evaluate(model, cifar(100)).still_right),
        "survive evaluate in L2": (
            "mnist-pgd",
            lambda model: ex.evaluate(model, digits, eps=1.5, norm="l2").still_right,
        ),
        "certified at 0.25": ("cifar10-smooth", lambda model: ex.certify(model, cifar(20), n=1000).radii >= 0.25),
        "restored": ("cifar10-robust", lambda model: ex.reverse(model, cifar(20)).predictions == cifar(20).labels),
    }
    for finding, (name, find) in findings.items():
        cpu, gpu = (find(ex.load_model(name, device=device)) for device in ("cpu", "cuda"))
        print(f"{name}, of {len(cpu)} {finding}: CPU {cpu.sum()}, GPU {gpu.sum()}; {(cpu != gpu).sum()} differ")
    maps = [ex.causal_effects(ex.load_model("cifar10-vit", device=each), cifar(4)).effects for each in ("cpu", "cuda")]
    print(f"cifar10-vit, effects up to {maps[0].abs().max():.2f} differ by {(maps[0] - maps[1]).abs().max():.1e}")


def time_pgd() -> None:
    robust = ex.load_model("cifar10-robust", device="cuda")
    for count, sizes in ((1, [1]), (256, [256]), (8192, [2048, 8192])):
        pgd.compare(robust, cifar(count), sizes)
    for name, count in (("resnet50", 1), ("resnet50", 128), ("vit_small_patch16_224", 128)):
        pgd.compare(untrained(name), photographs(untrained(name), count), [count])


def time_evaluation() -> None:
    from benchmarks.autoattack_verdicts import run_autoattack

    digits = ex.load_images("mnist-sample")
    for name, images, norm, eps in (
        ("cifar10-robust", cifar(1000), "linf", 8 / 255),
        ("mnist-pgd", digits, "linf", 0.3),
        ("mnist-pgd", digits, "l2", 1.5),
    ):
        model = ex.load_model(name, device="cuda")
        network = as_a_peer_gets_it(model).requires_grad_(False)
        theirs, survived = timed(partial(run_autoattack, network, images, norm, eps, len(images)))
        ((ours, report),) = race({"ours": partial(ex.evaluate, model, images, eps=eps, norm=norm)}, rounds=3).values()
        print(
            f"{name}, {norm} {eps:.3g}, {len(images):,} images: AutoAttack {theirs:.1f} s, {survived.sum()} survive; "
            f"ours {ours:.2f} s ({theirs / ours:.1f}x), {report.still_right.sum()} survive"
        )


@torch.no_grad()
def count_votes(network: nn.Module, image: Tensor, draws: int, size: int) -> Tensor:
    """The sampling loop that a researcher would write. ART draws its noise on the host, so this is the faster peer."""
    image = image.cuda()
    sizes = [min(size, draws - start) for start in range(0, draws, size)]
    noisy = (image + SIGMA * torch.randn(each, *image.shape[1:], device="cuda") for each in sizes)
    return torch.cat([network(each).argmax(1) for each in noisy]).bincount().cpu()


def time_certification() -> None:
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    large = untrained("resnet50")
    for model, image, draws, sizes in (
        (ex.load_model("cifar10-smooth", device="cuda"), cifar(1), 100_000, (1000, 10_000)),
        (large, photographs(large, 1), 2000, (100, 500)),
    ):
        network = as_a_peer_gets_it(model).requires_grad_(False)
        art = for_art(network, image, PyTorchRandomizedSmoothing, sample_size=100, scale=SIGMA)
        size = best_batch_size(partial(count_votes, network, image.images, draws), sizes)
        runs = {
            "a plain loop": partial(count_votes, network, image.images, draws + 100, size),
            "ours": partial(ex.certify, model, image, sigma=SIGMA, n=draws),
        }
        times = {"ART": timed(partial(art.certify, image.images.numpy(), draws, size))[0]}
        times |= {label: seconds for label, (seconds, _) in race(runs, rounds=3).items()}
        print(f"certify, {model.name}, n = {draws:,}: {', '.join(f'{a} {b:.3f} s' for a, b in times.items())}")


def time_effects() -> None:
    for name in ("deit_tiny_patch16_224", "vit_base_patch16_224"):
        effects.compare(untrained(name), photographs(untrained(name), 1), (49, 196))


def time_training() -> None:
    train.compare("cifar10-standard", cifar(8192), "pgd", 8 / 255, "cuda")
    train.compare("cifar10-standard", cifar(8192), "fast", 8 / 255, "cuda")


PARTS = {
    "check": check,
    "pgd": time_pgd,
    "evaluate": time_evaluation,
    "certify": time_certification,
    "effects": time_effects,
    "train": time_training,
}

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for part in sys.argv[1:] or PARTS:
        print(f"({part} took {timed(PARTS[part])[0]:.0f} s)\n", flush=True)
