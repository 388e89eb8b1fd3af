"""Memory and run time to ask a cluster for, estimated from a job's size and doubled on each retry.

The rates are cautious guesses, not measurements. A fit that runs out of time resumes when retried.
"""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bagbench.config.process import SLIDE_PATCHES, Process
from bagbench.config.registry import FLOOR, entry
from bagbench.config.synthetic import Sgd, ShiftedMean
from bagbench.io.atomic import StrPath

_PYTHON_MB = 3000  # torch with a CUDA context
_START_MINUTES = 10  # imports and inputs from a busy shared disk
_LONGEST_MINUTES = 24 * 60  # a common limit of partitions
_FLOPS = {True: 2e12, False: 2e10}  # sustained, by whether the job has a GPU
_STEP_SECONDS = 0.02  # what a step costs however small it is
_READ_MB_PER_SECOND = 500
_SLIDE_WIDTH = 1024
_CACHE_GB = 80  # unless `cache_gb` is set: room for CAMELYON16
_SEARCH_PASSES = 100  # over the bags, for a model that fits itself
_ENCODED_MB_PER_SECOND = {True: 2.0, False: 0.03}


@dataclass(frozen=True)
class Estimate:
    megabytes: float
    seconds: float
    cache_mb: float = 0  # for the bags that a fit keeps, which is no guess and so is not doubled

    @property
    def working_mb(self) -> int:
        return math.ceil(_PYTHON_MB + self.megabytes)

    def mem_mb(self, attempt: int) -> int:
        return (self.working_mb << (attempt - 1)) + math.ceil(self.cache_mb)

    def runtime(self, attempt: int) -> int:
        """In minutes."""
        minutes = math.ceil(_START_MINUTES + self.seconds / 60) << (attempt - 1)
        return min(minutes, _LONGEST_MINUTES)


def megabytes(paths: Iterable[StrPath]) -> list[float]:
    """The sizes of those files that exist. By the time a job is submitted, all its inputs do."""
    return [path.stat().st_size / 1e6 for path in map(Path, paths) if path.is_file()]


def holding(values: float) -> Estimate:
    """A job that makes or reads so many feature values at once."""
    return Estimate(1.5 * 4e-6 * values, values / 1e7)


def reading(inputs: Iterable[StrPath]) -> Estimate:
    return holding(sum(megabytes(inputs)) * 1e6 / 4)


def scoring(inputs: Iterable[StrPath]) -> Estimate:
    """Every way to read a map is kept, sorted, for the bootstrap."""
    size = sum(megabytes(inputs))
    return Estimate(1000 + 20 * size, 1200 + size)


def generating(data: ShiftedMean, bags: int) -> Estimate:
    return holding(2 * bags * _largest_bag(data) * data.m)


def synthetic_fit(
    model: str, data: ShiftedMean, bags: int, cells: int, sgd: Sgd, gpu: bool
) -> Estimate:
    instances = min(bags, sgd.batch_size) * _largest_bag(data)
    step = _step(model, data.m, instances * cells, gpu)
    held = holding(1.25 * bags * _largest_bag(data) * data.m)
    steps = sgd.total_steps(bags)
    if entry(model).fits_itself:
        steps = fit_passes(model, 0) * sgd.steps_per_epoch(bags)
    return Estimate(held.megabytes + step.megabytes, 1.25 * steps * step.seconds)


def fit_passes(model: str, epochs: int) -> int:
    """How often a fit goes through its bags."""
    if model == FLOOR:
        return 1
    return _SEARCH_PASSES if entry(model).fits_itself else epochs


def slide_passes(
    model: str,
    bag_mb: Sequence[float],
    passes: int,
    cache_gb: float | None,
    gpu: bool,
    batch: int = 1,
) -> Estimate:
    """A job that takes a model through a cohort's bags, a `batch` at a time."""
    patches = [size * 1e6 / (4 * _SLIDE_WIDTH) for size in bag_mb] or [0]
    mean = _step(model, _SLIDE_WIDTH, sum(patches) / len(patches), gpu)
    largest = _step(model, _SLIDE_WIDTH, sum(sorted(patches)[-batch:]), gpu)
    node_mb = float(os.environ.get("BAGBENCH_NODE_MB") or math.inf)  # from the Slurm profile
    limit = min(1000 * _CACHE_GB, node_mb / 2) if cache_gb is None else 1000 * cache_gb
    kept = min(limit, sum(bag_mb)) if passes > 1 else 0
    read = 2 * sum(bag_mb) + (passes - 1) * (sum(bag_mb) - kept)  # once more for their digests
    seconds = passes * len(patches) * mean.seconds + read / _READ_MB_PER_SECOND
    return Estimate(5 * sum(sorted(bag_mb)[-batch:]) + largest.megabytes, seconds, kept)


def encoding(file_mb: Sequence[float], gpu: bool) -> Estimate:
    """Its memory is bounded, and its patches follow the file's size: 2 GB if that is not known."""
    return Estimate(3000, sum(file_mb or [2000]) / _ENCODED_MB_PER_SECOND[gpu])


def _largest_bag(data: ShiftedMean) -> int:
    if (process := Process.of(data)).layout == "slide":  # the largest are too rare to plan by
        return max(process.min_patches, math.ceil(SLIDE_PATCHES[0.9] * process.scale))
    return data.s_high**2 if process.layout == "grid" else data.s_high


def _step(model: str, width: int, instances: float, gpu: bool) -> Estimate:
    """One training step, from the multiplications and the activations that an instance costs."""
    if model.startswith(("max_", "mean_")) or model in (FLOOR, "supervised"):
        products, activations = width, 8
    elif model.endswith("_pred"):
        products, activations = width + 1000, 64
    elif model in ("abmil_emb", "smap_emb", "subbag"):
        products, activations = 128 * width, 4000
    elif model.startswith(("clam", "dsmil", "bayes_mil")) or model in ("auto", "scan"):
        products, activations = 512 * (width + 1024), 10_000
    else:  # transformers, and models that we know nothing of
        products, activations = 4 * max(width, 768) ** 2, 30_000
    seconds = _STEP_SECONDS + 6 * products * instances / _FLOPS[gpu]
    return Estimate(0 if gpu else 4e-6 * activations * instances, seconds)
