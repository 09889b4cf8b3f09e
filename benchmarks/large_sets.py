"""A set that is larger than memory: peak memory as it grows tenfold, and what reading adds to the time. Linux only.

python -m benchmarks.large_sets DATA WORK

WORK gets 20,000 crops of DATA/imagenet-sample as JPEG files, and needs about 35 GB.
"""

import resource
import sys
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

import explorer as ex
from benchmarks.timing import race, timed

SIZES, SIDE, CLASSES, TIMED, GALLERY = (2_000, 20_000), 224, 10, 512, 50_000


def write_crops(photographs: Path, folder: Path) -> None:
    draws = np.random.default_rng(0)
    sources = [Image.open(each).convert("RGB").resize((320, 320)) for each in sorted(photographs.rglob("*.JPEG"))]
    for row in range(max(SIZES)):
        left, top = draws.integers(320 - SIDE, size=2).tolist()
        (path := folder / str(row % CLASSES) / f"{row:05}.jpg").parent.mkdir(parents=True, exist_ok=True)
        sources[row % len(sources)].crop((left, top, left + SIDE, top + SIDE)).save(path, quality=90)


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def evaluate_save_and_open(folder: Path, count: int, path: Path) -> str:
    torch.manual_seed(0)
    tiny = nn.Sequential(nn.Conv2d(3, 8, 16, 16), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, CLASSES))
    images = ex.load_images(sorted(folder.rglob("*.jpg"))[:count])
    seconds, result = timed(lambda: ex.evaluate(tiny, images, eps=8 / 255))
    report = f"{count:,} images: evaluate {seconds:.0f} s, peak {peak_gigabytes():.2f} GB"
    seconds, _ = timed(lambda: result.save(path))
    report += f"; save {seconds:.0f} s for {path.stat().st_size / 1e9:.1f} GB, peak {peak_gigabytes():.2f} GB"
    seconds, _ = timed(lambda: ex.load_result(path).images[-1])
    return f"{report}; load_result {seconds:.2f} s, peak {peak_gigabytes():.2f} GB"


def reading_share(folder: Path) -> str:
    resnet = ex.load_model("timm/resnet18.a1_in1k", device="cpu")
    # Without labels, so that every image counts as right and is attacked.
    on_demand = ex.load_images(sorted(folder.rglob("*.jpg"))[:TIMED], model=resnet)
    in_memory = ex.load_images(on_demand.images[:].clone())
    runs = {
        name: lambda images=images: ex.evaluate(resnet, images, eps=4 / 255, numbers_only=True)
        for name, images in (("files", on_demand), ("memory", in_memory))
    }
    (files, _), (memory, _) = race(runs, rounds=3).values()
    return f"ResNet-18, {TIMED} images: {files:.1f} s from files, {memory:.1f} s from memory: {files / memory - 1:+.1%}"


def gallery_seconds(folder: Path, path: Path) -> str:
    """At 64 pixels, to spare the disk: opening reads a header and a few images, whatever their size."""
    files = sorted(folder.rglob("*.jpg"))
    model = ex.load_model(nn.Sequential(nn.Flatten(), nn.Linear(3 * 64 * 64, CLASSES)), size=64)
    ex.attack(model, [files[row % len(files)] for row in range(GALLERY)], "fgsm").save(path)
    ex.attack(model, files[:2], "fgsm")._repr_mimebundle_()
    seconds, _ = timed(lambda: ex.load_result(path)._repr_mimebundle_())
    return f"Opening and showing a result of {GALLERY:,} images: {seconds:.2f} s"


def in_a_fresh_process(function: Callable[..., str], *arguments: Any) -> None:
    with get_context("spawn").Pool(1) as fresh:
        print(fresh.apply(function, arguments), flush=True)


if __name__ == "__main__":
    data, work = map(Path, sys.argv[1:])
    if not (crops := work / "crops").is_dir():
        write_crops(data / "imagenet-sample", crops)
    for size in SIZES:
        in_a_fresh_process(evaluate_save_and_open, crops, size, work / "result.safetensors")
    in_a_fresh_process(gallery_seconds, crops, work / "result.safetensors")
    in_a_fresh_process(reading_share, crops)
