"""Writes each bundled model's measured accuracies into its card, from the recorded runs and the whole test set.

python scripts/write_cards.py DATA
"""

import sys
from pathlib import Path

import torch

import explorer as ex
from explorer.causal.interventions import choose_intervention, logits_from
from explorer.core.assets import ASSETS
from explorer.core.classifier import Classifier
from explorer.core.rates import Rate
from explorer.core.result import Result
from explorer.data.image_set import ImageSet
from explorer.models.load import bundled_models
from explorer.smoothing.result import CertificationResult
from explorer.training.card import describe_card
from explorer.training.comparison import WORST, DefenceComparison


def measure(model: Classifier, images: ImageSet, runs: list[Result]) -> dict[str, Rate]:
    runner = model.runner(images.images.shape[1:])
    found = {"Clean test accuracy": Rate.of(runner.logits(images.images).argmax(1).cpu() == images.labels)}
    if model.card["token_drop"]:
        removal = choose_intervention(runner)
        order = torch.rand(len(images), removal.grid[0] * removal.grid[1], generator=torch.manual_seed(0)).argsort(1)
        logits = logits_from(removal, images.images, (order % 2 == 0).to(runner.device))
        found["From a random half of its tokens"] = Rate.of(logits.argmax(1).cpu() == images.labels)
    for run in runs:
        if isinstance(run, DefenceComparison) and runner.weights_hash in run.model_hashes:
            found[f"Under evaluate at {run.budget}"] = run.rates()[WORST][run.model_hashes.index(runner.weights_hash)]
        if (
            isinstance(run, CertificationResult)
            and run.model_hash == runner.weights_hash
            and run.settings["n"] >= 10_000
        ):
            sigma, n = run.settings["sigma"], run.settings["n"]
            found |= {f"Certified at {r:g} (σ {sigma:g}, {n:,} draws)": run.rate_at(r) for r in (0, 0.25, 0.5, 0.75)}
    return found


if __name__ == "__main__":
    # A sweep can train the very same weights, and tests them on fewer images.
    paths = [each for each in sorted((ASSETS / "recorded").glob("*.safetensors")) if not each.stem.startswith("sweep")]
    recorded = [ex.load_result(path) for path in paths]
    test_sets = {name: ex.load_images(Path(sys.argv[1]) / name) for name in ("cifar10", "mnist")}
    for name in bundled_models():
        model = ex.load_model(name)
        rates = measure(model, test_sets[name.partition("-")[0]], recorded)
        model.card["measured"] = {what: [rate.count, rate.total] for what, rate in rates.items()}
        model.save(ASSETS / "models" / f"{name}.safetensors")
        print(name, *describe_card(model.card), sep="\n  ")
