"""PGD-20 at 8/255 on 256 CIFAR-10 test images, beside torchattacks, Foolbox and ART.

python -m benchmarks.pgd DATA
"""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import foolbox
import torch
import torchattacks
from art.attacks.evasion import ProjectedGradientDescentPyTorch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

import explorer as ex
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, device_of, for_art, race
from explorer.core.classifier import Classifier
from explorer.data.image_set import ImageSet

EPS, STEP_SIZE, STEPS = 8 / 255, 2 / 255, 20
OUR_RUNS = {"ours, all steps": {}, "ours, stop_early": {"stop_early": True}}


def in_batches(attack: Callable[[Tensor, Tensor], Tensor], network: nn.Module, images: ImageSet, size: int) -> Tensor:
    pixels, labels = images.images.to(device_of(network)), images.labels.to(device_of(network))
    return torch.cat(list(map(attack, pixels.split(size), labels.split(size)))).cpu()


def by_torchattacks(network: nn.Module, images: ImageSet, steps: int, size: int) -> Tensor:
    return in_batches(torchattacks.PGD(network, EPS, STEP_SIZE, steps), network, images, size)


def by_foolbox(network: nn.Module, images: ImageSet, steps: int, size: int) -> Tensor:
    model = foolbox.PyTorchModel(network, (0, 1), device=device_of(network))
    attack = foolbox.attacks.LinfPGD(abs_stepsize=STEP_SIZE, steps=steps)
    return in_batches(lambda pixels, labels: attack(model, pixels, labels, epsilons=EPS)[1], network, images, size)


def by_art(network: nn.Module, images: ImageSet, steps: int, size: int) -> Tensor:
    model = for_art(network, images, PyTorchClassifier, clip_values=(0, 1))
    attack = ProjectedGradientDescentPyTorch(
        model, eps=EPS, eps_step=STEP_SIZE, max_iter=steps, num_random_init=1, batch_size=size, verbose=False
    )
    return torch.from_numpy(attack.generate(images.images.numpy(), images.labels.numpy()))


def compare(model: Classifier, images: ImageSet, sizes: Iterable[int] = (16, 32, 64, 128, 256)) -> None:
    # Frozen, so that no peer spends time on the weights' gradients.
    network = as_a_peer_gets_it(model).requires_grad_(False)
    runs = {}
    for peer, attack in {"torchattacks": by_torchattacks, "Foolbox": by_foolbox, "ART": by_art}.items():
        size = best_batch_size(partial(attack, network, images, 2), sizes)
        runs[f"{peer}, batch {size}"] = partial(attack, network, images, STEPS, size)
    peers = list(runs)
    for label, options in OUR_RUNS.items():
        runs[label] = lambda options=options: ex.attack(model, images, eps=EPS, steps=STEPS, **options).images
    results = race(runs, rounds=3)
    fastest = min(results[peer][0] for peer in peers)
    print(f"PGD-{STEPS}, {model.name}, {len(images):,} images")
    for label, (seconds, adversarial) in results.items():
        answers = torch.cat([network(each.to(model.device)).argmax(1).cpu() for each in adversarial.split(256)])
        accuracy = (answers == images.labels).float().mean()
        print(f"  {label:26}{seconds:7.3f} s {fastest / seconds:6.2f}x the best peer   accuracy {accuracy:.1%}")


if __name__ == "__main__":
    for bundled in ("cifar10-robust", "cifar10-standard"):
        compare(ex.load_model(bundled, device="cpu"), ex.load_images(Path(sys.argv[1]) / "cifar10", limit=256))
