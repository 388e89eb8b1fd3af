"""What ten times the patches cost a training step, and peak memory, on bags of 1,024 features.

    python -m benchmarks.large_bag [--models clam ...] [--patches 10000 100000] [--threads 2]

Each model runs in a fresh process, whose peak resident memory includes Python, torch, the bags so
far and a prediction. The sizes then take turns. The learning rate is zero, as in `slide_training`.
"""

import argparse
import math
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import torch

from bagbench.bags.batch import LoadedBags
from bagbench.config.registry import ModelSpec, entry
from bagbench.models.build import build
from bagbench.tasks import TWO_CLASSES
from bagbench.training.adam import train_epoch
from bagbench.training.device import claim_device
from bagbench.training.predict import bag_logits
from benchmarks import timing

WIDTH = 1024
MODELS = ["dsmil", "clam", "bayes_mil_apcrf"]
TARGET = 1.1  # the most that a patch may cost in a larger bag, against one in the smallest


def one_bag(patches):
    rows, columns = np.divmod(np.arange(patches), math.isqrt(patches))
    positions = torch.from_numpy(np.stack([columns, rows], axis=1))
    return LoadedBags(torch.randn(patches, WIDTH), np.array([patches]), positions, np.ones(1, "i1"))


def measure(name, sizes, threads):
    """For each size, the seconds of a step, those of a prediction, and the peak in GB."""
    claim_device("cpu", threads)
    options = {"attention_kl": 1e-6} if "attention_kl" in entry(name).axes else {}
    model = build(ModelSpec(name, options), WIDTH, task=TWO_CLASSES)
    optimiser = torch.optim.Adam(model.parameters(), 0.0, fused=True)

    def steps(bag, count):
        train_epoch(model, optimiser, bag, [np.array([0])] * count, TWO_CLASSES)

    bags, predictions, peaks = {}, [], []
    for size in sizes:
        bags[size] = one_bag(size)
        steps(bags[size], 1)
        predictions.append(timing.seconds(bag_logits, model, [bags[size].batch([0])]))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)
    contenders = {size: partial(steps, bag) for size, bag in bags.items()}
    times = timing.in_turns(contenders, clock=timing.torch_clock())
    return list(zip(times.values(), predictions, peaks, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--patches", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    sizes = sorted(set(args.patches))
    columns = ("Patches", "Step, s", "Ratio", "Target", "Prediction, s", "Peak, GB")
    timing.print_row("Model", *columns, header=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in args.models:
            rows = pool.submit(measure, name, sizes, args.threads).result()
            for size, (step, prediction, peak) in zip(sizes, rows, strict=True):
                ratio = f"{step / rows[0][0]:.1f}", f"≤ {TARGET * size / sizes[0]:.3g}"
                growth = ratio if size > sizes[0] else ("", "")
                rest = f"{prediction:.3g}", f"{peak:.1f}"
                timing.print_row(f"`{name}`", f"{size:,}", f"{step:.3g}", *growth, *rest)


if __name__ == "__main__":
    main()
