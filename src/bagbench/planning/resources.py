"""Memory and run time to ask a cluster for, estimated from a job's size and doubled on each retry.

The rates are cautious guesses, not measurements. A fit that runs out of time resumes when retried.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_PYTHON_MB = 3000  # torch with a CUDA context
_START_MINUTES = 10  # imports and inputs from a busy shared disk
_LONGEST_MINUTES = 24 * 60  # a common limit of partitions
_FLOPS = {True: 2e12, False: 2e10}  # sustained, by whether the job has a GPU
_STEP_SECONDS = 0.02  # what a step costs however small it is
_ENCODED_MB_PER_SECOND = {True: 2.0, False: 0.03}


@dataclass(frozen=True)
class Estimate:
    megabytes: float
    seconds: float

    def mem_mb(self, attempt: int) -> int:
        return math.ceil(_PYTHON_MB + self.megabytes) << (attempt - 1)

    def runtime(self, attempt: int) -> int:
        """In minutes."""
        minutes = math.ceil(_START_MINUTES + self.seconds / 60) << (attempt - 1)
        return min(minutes, _LONGEST_MINUTES)


def megabytes(paths: Iterable[str]) -> list[float]:
    """The sizes of those files that exist. By the time a job is submitted, all its inputs do."""
    return [path.stat().st_size / 1e6 for path in map(Path, paths) if path.is_file()]


def holding(values: float) -> Estimate:
    """A job that makes or reads so many feature values at once."""
    return Estimate(1.5 * 4e-6 * values, values / 1e7)


def fitting(
    model: str, width: int, cells: int, steps: int, instances: float, held: float, gpu: bool
) -> Estimate:
    """A fit with `instances` in a step, and `held` feature values in memory."""
    if model.startswith(("max_", "mean_")) or model == "logistic":
        weights, activations = width, 8
    elif model.endswith("_pred"):
        weights, activations = width + 1000, 64
    elif model in ("abmil_emb", "smap_emb"):
        weights, activations = 128 * width, 128 * 30
    else:  # transformers, the slide study's models, and users' own
        weights, activations = 8 * max(width, 512) ** 2, 30 * max(width, 512)
    step = _STEP_SECONDS + 6 * weights * instances * cells / _FLOPS[gpu]
    working = cells * (8 * weights + (0 if gpu else activations * instances))
    return Estimate(holding(held).megabytes + 4e-6 * working, 1.25 * steps * step)


def encoding(file_mb: float, gpu: bool) -> Estimate:
    """An encode job. Its memory is bounded, and its patches follow the size of the file."""
    return Estimate(3000, file_mb / _ENCODED_MB_PER_SECOND[gpu])
