"""Queries a second in zeroth-order training, against what the bare decoder and black box can answer.

python -m benchmarks.queries
"""

from statistics import median

import torch

import explorer as ex
from benchmarks.timing import race
from explorer.smoothing.denoising import new_defence
from explorer.smoothing.settings import RobustifySettings

QUERIES = 40_000


def compare(name: str, images: str, **options: object) -> None:
    model, options = (
        ex.load_model(name, device="cpu"),
        {"denoiser_epochs": 0, "autoencoder_epochs": 1, "epochs": 1000, **options},
    )
    pixels, settings = ex.load_images(images, limit=512).images, RobustifySettings(**options)
    defence = new_defence(tuple(pixels.shape[1:]), settings).to(memory_format=torch.channels_last).requires_grad_(False)
    runner, count = model.runner(pixels.shape[1:]), QUERIES if "mnist" in name else QUERIES // 4
    latent = defence.encoder(pixels[:1])

    def bare(size: int) -> None:
        batch = latent.repeat(size, 1, 1, 1).contiguous(memory_format=torch.channels_last)
        for _ in range(count // size):
            runner.logits(defence.decoder(batch))

    def ours() -> None:
        trained = ex.robustify(model, pixels, query_budget=count, **options)
        rates.append(trained.queries / sum(each["seconds"] for each in trained.history if each["stage"] == "stability"))

    sizes, rates = (64, 256, 1024), []
    results = race({"ours": ours} | {size: lambda size=size: bare(size) for size in sizes}, rounds=3)
    rate = median(rates)
    best = max(count // size * size / results[size][0] for size in sizes)
    print(f"{name}, {settings.variant}: {rate:,.0f} queries a second, bare {best:,.0f}: {rate / best:.0%}")


if __name__ == "__main__":
    compare("mnist-standard", "mnist-sample", estimator="cge")
    compare("mnist-standard", "mnist-sample", estimator="rge")
    compare("mnist-standard", "mnist-sample", estimator="rge", directions=20)
    compare("cifar10-standard", "cifar10-sample", estimator="cge")
