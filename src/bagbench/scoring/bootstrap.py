"""The paired bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float

    def around(self, estimate: float) -> "Interval":
        """Widened, if need be, to hold the estimate. Few patients can skew the draws past it."""
        ends = np.minimum(self.low, estimate), np.maximum(self.high, estimate)
        return Interval(estimate, *map(float, ends))

    @classmethod
    def of(cls, draws: NDArray[np.float64], level: float = 0.95) -> Self:
        """The percentile interval of the draws in which the statistic is defined."""
        defined = draws[~np.isnan(draws)]
        if not len(defined):
            return cls(np.nan, np.nan, np.nan)
        low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2])
        return cls(float(defined.mean()), float(low), float(high))


def bootstrap(
    statistic: Callable[[NDArray[np.int64]], ArrayLike],
    units: ArrayLike,
    draws: int = 500,
    seed: int = 0,
) -> NDArray[np.float64]:
    """Evaluate `statistic(rows)` on each of `draws` resamples.

    `units` names, for each row, what is drawn with replacement: a bag, or a patient with all their
    rows. The resamples depend only on `units`, `draws` and `seed`, so the draws of two calls are
    paired and can be subtracted.
    """
    _, unit_of_row, sizes = np.unique(units, return_inverse=True, return_counts=True)
    rows, starts = np.argsort(unit_of_row, kind="stable"), np.cumsum(sizes) - sizes
    generator = np.random.default_rng(seed)
    values = []
    for _ in range(draws):
        drawn = generator.integers(len(sizes), size=len(sizes))
        counts = sizes[drawn]
        shifts = np.repeat(starts[drawn] - (np.cumsum(counts) - counts), counts)
        values.append(statistic(rows[shifts + np.arange(counts.sum())]))
    return np.asarray(values, dtype=np.float64)
