"""What tells that two runs had the same set. It holds no id, no label and no bag's features."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bagbench.bags.store import read_bags
from bagbench.io.atomic import StrPath
from bagbench.tasks.base import Array

_BLOCK, _DIRECTIONS = 16, 8  # bags that are summed, and the numbers that are kept of each sum
# Half precision moves a sum by under 1%, another bag in its block by 35%, another encoder by 140%.
_TOLERANCE = 0.05


def digest(values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def of_bags(files: Iterable[StrPath]) -> dict[str, Any]:
    sizes, means = [], []
    for bags in map(read_bags, files):
        sizes += bags.sizes.tolist()
        means += [bag.mean(0, dtype=float) for bag in np.split(bags.features, bags.starts[1:])]
    return of_means(sizes, np.array(means))


def of_means(sizes: list[int], means: Array) -> dict[str, Any]:
    """From each bag's size and mean features: random projections of sums with random signs.

    A digest would refuse features whose last bits differ, as those of two processors do.
    """
    source = np.random.RandomState(0)  # whose stream numpy never changes
    projected = means @ source.standard_normal((means.shape[1], _DIRECTIONS))
    centre = projected.mean(axis=0)
    signed = (projected - centre) * source.choice([-1, 1], projected.shape)
    sums = [block.sum(axis=0) for block in np.array_split(signed, max(1, len(means) // _BLOCK))]
    sketch = [[float(f"{value:.4g}") for value in row] for row in (centre, *sums)]
    return {"sizes of bags": digest(sizes), "features": sketch}


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The keys of `ours` that `theirs` has otherwise."""

    def agrees(key: str, one: Any, other: Any) -> bool:
        if key != "features" or np.shape(one) != np.shape(other):
            return bool(one == other)
        apart, size = np.linalg.norm([np.subtract(one, other), other], axis=2)
        return bool((apart <= _TOLERANCE * size).all())

    return [key for key, value in ours.items() if not agrees(key, value, theirs.get(key))]
