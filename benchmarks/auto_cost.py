"""What a fit of `auto` costs beside one of CLAM, and how it grows, on bags that stay on disk.

    python -m benchmarks.auto_cost [--bags 24] [--patches 64 1024 4096] [--grids 16 64 400]

The bags have 1,024 correlated features, offsets and smooth neighbours, so that `auto` runs every
search that it has. Each size has a fresh process and no cache of features. CLAM has the published
network, and one epoch of it is timed: the published protocol takes from 51 to 200. Times are
processor seconds. For the second table, 20 bags of 256 patches and 16 features lie at random in a
grid of each side.
"""

import argparse
import math
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import uniform_filter

import bagbench
from bagbench.bags.store import Bags, write_bags
from bagbench.bags.stream import StreamedBags
from bagbench.config.registry import ModelSpec
from bagbench.config.slides import Adam
from bagbench.tasks import TWO_CLASSES
from bagbench.training import adam
from bagbench.training.device import claim_device
from benchmarks import timing

WIDTH, FACTORS = 1024, 64


def cohort(folder, count, patches):
    """Training bags, and a quarter as many to validate."""
    generator, side = np.random.default_rng(0), math.isqrt(patches)
    mixing = generator.standard_normal((FACTORS, WIDTH), dtype=np.float32) / math.sqrt(FACTORS)
    places = np.stack(np.divmod(np.arange(side**2), side), axis=1)
    labels = np.arange(count + count // 4, dtype=np.int8) % 2
    paths = [Path(folder, f"{index}.parquet") for index in range(len(labels))]
    for path, label in zip(paths, labels, strict=True):
        factors = uniform_filter(generator.standard_normal((side, side, FACTORS)), (2, 2, 1))
        factors += 0.3 * generator.standard_normal(FACTORS)
        factors[:3, :3, 0] += 3 * label
        features = generator.standard_normal((side**2, WIDTH), dtype=np.float32)
        features += factors.reshape(-1, FACTORS).astype(np.float32) @ mixing
        write_bags(path, Bags([path.stem], np.array([side**2]), features, places, 1))
    return StreamedBags(paths[:count], labels[:count]), StreamedBags(paths[count:], labels[count:])


def measure(count, patches, threads):
    """The seconds of `auto`, the peak in GB after it, and the seconds of CLAM's fewest epochs."""
    claim_device("cpu", threads)

    def fit(name, parts, cell, epochs=1):
        start = time.process_time()
        adam.fit(ModelSpec(name), *parts, [cell], Adam(epochs=epochs), 0, task=TWO_CLASSES)
        return time.process_time() - start

    with TemporaryDirectory() as folder:
        parts = cohort(folder, count, patches)
        auto = fit("auto", parts, {})
        peak = peak_gb()
        fit("clam", [StreamedBags(part.paths[:2], part.labels[:2]) for part in parts], {"lr": 1e-4})
        epoch = fit("clam", parts, {"lr": 1e-4})  # the first has warmed up
    return auto, peak, (Adam().min_epochs + 1) * epoch


def subsampled(side):
    """The seconds of `auto`, and the peak in GB."""
    claim_device("cpu", 1)
    generator, labels = np.random.default_rng(0), np.arange(20, dtype=np.int8) % 2
    cells = np.concatenate([generator.choice(side**2, 256, replace=False) for _ in labels])
    places = np.stack(np.divmod(cells, side), axis=1)
    features = generator.standard_normal((len(cells), 16), dtype=np.float32)
    features[:, 0] += 2 * labels.repeat(256) * (places.max(axis=1) < side / 4)
    bags = Bags(list(map(str, range(20))), np.full(20, 256), features, places, 1, labels=labels)
    times = [
        timing.seconds(bagbench.fit, "auto", bags, bags, clock=time.process_time) for _ in "ab"
    ]
    return times[1], peak_gb()


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--bags", type=int, default=24)
    parser.add_argument("--patches", nargs="*", type=int, default=[64, 1024, 4096])
    parser.add_argument("--grids", nargs="*", type=int, default=[16, 64, 400])
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    columns = "Features, GB", "`auto`, s", "Peak, GB", "CLAM's 51 epochs, s", "Ratio"
    timing.print_row("Bags", "Patches", *columns, header=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for patches in args.patches:
            auto, peak, clam = pool.submit(measure, args.bags, patches, args.threads).result()
            size = 1.25 * args.bags * patches * WIDTH * 4 / 1e9
            numbers = (
                f"{size:.2f}",
                f"{auto:.1f}",
                f"{peak:.1f}",
                f"{clam:.1f}",
                f"{auto / clam:.2f}",
            )
            timing.print_row(args.bags, f"{patches:,}", *numbers)
        timing.print_row("Grid", "`auto`, s", "Peak, GB", header=True)
        for side in args.grids:
            seconds, peak = pool.submit(subsampled, side).result()
            timing.print_row(f"{side} × {side}", f"{seconds:.1f}", f"{peak:.1f}")


if __name__ == "__main__":
    main()
