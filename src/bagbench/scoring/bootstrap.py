"""The paired bootstrap of the synthetic study's test bags."""

import numpy as np
from numpy.typing import NDArray

from bagbench.metrics import auroc


def resampled_auroc(
    labels: NDArray[np.generic], scores: NDArray[np.generic], draws: int
) -> NDArray[np.float64]:
    """The resamples depend only on the number of bags, so two calls' draws can be subtracted."""
    generator = np.random.default_rng(0)
    resamples = (generator.integers(len(labels), size=len(labels)) for _ in range(draws))
    return np.array([auroc(labels[rows], scores[rows]) for rows in resamples])


def percentile_interval(draws: NDArray[np.float64], level: float) -> tuple[float, float, float]:
    """The mean and both ends, of the draws in which the statistic is defined."""
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return np.nan, np.nan, np.nan
    low, high = np.quantile(defined, [(1 - level) / 2, (1 + level) / 2])
    return float(defined.mean()), float(low), float(high)
