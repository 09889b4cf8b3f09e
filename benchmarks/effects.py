"""One effect map of DeiT-Tiny, exact and first-order, beside Captum's FeatureAblation; and an intervention.

python -m benchmarks.effects DATA
"""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

import torch
from captum.attr import FeatureAblation
from scipy.stats import spearmanr
from torch import Tensor, nn

import explorer as ex
from benchmarks.timing import as_a_peer_gets_it, best_batch_size, race
from explorer.core.classifier import Classifier
from explorer.core.scores import log_odds
from explorer.data.image_set import ImageSet

MODEL, RANKED_IMAGES = "timm/deit_tiny_patch16_224.fb_in1k", 10


def by_captum(network: nn.Module, image: Tensor, patches: int, batch_size: int) -> Tensor:
    """Captum cannot remove a token, so it does the same number of passes with the patches blacked out."""
    explained = network(image).argmax(1)
    numbers = torch.arange(196, device=image.device).clamp_max(patches - 1).view(1, 1, 14, 14)
    ablation = FeatureAblation(lambda batch: log_odds(network(batch), explained.expand(len(batch))))
    mask = numbers.repeat_interleave(16, 2).repeat_interleave(16, 3)
    return ablation.attribute(image, feature_mask=mask, perturbations_per_eval=batch_size)


def compare(model: Classifier, image: ImageSet, sizes: Sequence[int] = (2, 4, 8, 16, 32)) -> None:
    captum = partial(by_captum, as_a_peer_gets_it(model).requires_grad_(False), image.images.to(model.device))
    size = best_batch_size(partial(captum, max(sizes)), sizes)
    runs = {
        f"Captum, batch {size}": partial(captum, 196, size),
        "exact": partial(ex.causal_effects, model, image),
        "first order": partial(ex.causal_effects, model, image, exact=False),
    }
    results = race(runs, rounds=3)
    print(f"One effect map, {model.name}")
    for label, (seconds, _) in results.items():
        print(f"  {label:20}{seconds:7.3f} s {next(iter(results.values()))[0] / seconds:6.1f}x")


if __name__ == "__main__":
    model = ex.load_model(MODEL, device="cpu")
    images = ex.load_images(Path(sys.argv[1]) / "imagenet-sample", model=model, limit=RANKED_IMAGES)
    compare(model, images[0])
    maps = (ex.causal_effects(model, images, exact=each).effects.flatten(1) for each in (True, False))
    agreement = [spearmanr(*pair).statistic for pair in zip(*maps, strict=True)]
    print(f"Spearman over {len(images)} images: median {median(agreement):.2f}, lowest {min(agreement):.2f}")
