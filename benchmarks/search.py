"""The rules on NAS-RobBench-201, and the recorded MNIST search's result beside three random architectures.

python -m benchmarks.search DATA {table,train}
"""

import random
import sys
from pathlib import Path

import torch

import explorer as ex
from explorer.core.assets import ASSETS
from explorer.core.rates import Mean, Rate
from explorer.nas.problems import Rewards, TableProblem
from explorer.nas.search import run_search
from explorer.nas.settings import RULES, SearchSettings
from explorer.run.finish import finish

SEEDS = range(1000, 1300)


def compare_rules(data: Path) -> None:
    rewards = Rewards(next((data / "nas-table").glob("*.csv")), "pgd_8")
    for noise in (0, 0.03):
        for rule in RULES:
            runs = (SearchSettings(rule=rule, noise=noise, seed=seed, baselines=False) for seed in SEEDS)
            found = [finish(run_search(TableProblem(rewards, each), settings=each), rule).true_reward for each in runs]
            print(f"Noise {noise}, {rule}: {Mean.of(100 * torch.tensor(found)):.2f}")


def compare_architectures(data: Path) -> None:
    searched, draws = ex.load_result(ASSETS / "recorded" / "search-mnist.safetensors"), random.Random(0)
    designs = {f"searched in {searched.seconds:.0f} s": searched.design}
    for number in (1, 2, 3):
        designs[f"random {number}"] = searched.design | {
            "operations": {edge: draws.choice(searched.operations) for edge in searched.edges}
        }
    training, test = (
        ex.load_images(data / "mnist", split="train", limit=15_000),
        ex.load_images(data / "mnist", limit=500),
    )
    for name, design in designs.items():
        model = ex.train(training, "fast", architecture=design, epochs=2, eps=0.1, exclude="mnist-sample").model
        report, size = ex.evaluate(model, test, eps=0.1), sum(each.numel() for each in model.parameters())
        print(
            f"{name}: {size:,} parameters; clean {Rate.of(~report.already_wrong)}; evaluate {report.rate_at(0.1)}",
            flush=True,
        )


if __name__ == "__main__":
    {"table": compare_rules, "train": compare_architectures}[sys.argv[2]](Path(sys.argv[1]))
