"""A cohort's scores with their intervals, from resamples of its groups.

Percentiles of the resamples are too narrow for small folds, and have no width at a perfect score.
So the resamples give only a standard error, and the interval is built on that.
docs/reference/intervals.md has the method.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from bagbench.tasks import Metric

DIFFERENCE = ["difference", "low", "high", "lowest_seed", "highest_seed"]

# When two groups each train the model that tests the other, their scores are correlated. For a
# model at chance, that adds this share to the variance. It adds less as the true score rises.
_FOLD_COVARIANCE = 0.6
_FADES = 2.5  # standard errors from chance, at which half of it is left
_PRIOR = 0.1  # the weight, in cases, of `Sample.cases`; it alone sets a perfect score's interval


@dataclass(frozen=True)
class Sample:
    """The effective size of the sample behind a score."""

    freedom: float  # the standard error's degrees of freedom
    cases: float  # the number of independent right-or-wrong answers that would be as informative
    reciprocity: float  # of the pairs of a tested and a training group, the share that also swap


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    draws: NDArray[np.float64]  # the score in each resample
    seeds: "pd.Series[float]"  # the score of each seed

    def minus(self, other: "Estimate") -> dict[str, float]:
        """The `DIFFERENCE` on shared resamples, from both intervals' half-widths (Newcombe, 1998).

        The more the two scores are correlated, the more their intervals' asymmetries cancel.
        """
        correlation = _correlation(self.draws, other.draws)
        unequal = ((self.high - self.low) - (other.high - other.low)) / 2

        def arm(ours: float, theirs: float) -> float:
            apart = (1 - correlation) * (ours**2 + theirs**2)
            return math.sqrt(apart + max(correlation, 0) * unequal**2)

        difference, seeds = self.value - other.value, self.seeds - other.seeds
        low = difference - arm(self.value - self.low, other.high - other.value)
        high = difference + arm(self.high - self.value, other.value - other.low)
        return dict(zip(DIFFERENCE, (difference, low, high, seeds.min(), seeds.max()), strict=True))


def interval(
    metric: Metric, value: float, draws: NDArray[np.float64], sample: Sample, level: float
) -> tuple[float, float]:
    """Its ends lie within the metric's limits, and are those limits if no spread can be seen."""
    (bottom, top), draws = metric.limits, draws[np.isfinite(draws)]
    if sample.freedom < 0.5 or len(draws) < 2:
        return bottom, top
    error = draws.std(ddof=1) * math.sqrt(1 + 1 / sample.freedom)
    t = float(stdtrit(sample.freedom, (1 + level) / 2))

    def widened(strength: float = 0.5) -> float:
        return t * widening(sample.reciprocity * strength)

    if math.isinf(bottom) and math.isinf(top):
        return value - widened() * error, value + widened() * error
    if math.isinf(span := top - bottom):  # symmetric in the log of the distance from the one limit
        limit = top if math.isinf(bottom) else bottom
        factor = math.exp(min(widened() * error / abs(value - limit), 50)) if value != limit else 1
        low, high = sorted(limit + (value - limit) * f for f in (factor, 1 / factor))
        return low, high

    # Wilson's interval for the sample size that has this standard error (Kott and Carr, 1997).
    share = min(max((value - bottom) / span, 0), 1)
    size = share * (1 - share) + _PRIOR / sample.cases
    size /= (error / span) ** 2 + _PRIOR / sample.cases**2

    def end(side: int) -> float:
        """The covariance depends on the true score, taken to be this end. So it is iterated."""
        strength = 0.5
        for _ in range(4):
            pull = widened(strength) ** 2 / size
            reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
            place = bottom + span * (share + pull / 2 + side * reach) / (1 + pull)
            if metric.chance is not None:
                strength = 1 / (1 + 4 * size * ((place - metric.chance) / (span * _FADES)) ** 2)
        return min(max(place, bottom), top)

    return min(end(-1), value), max(end(1), value)


def widening(reciprocity: float) -> float:
    """The factor on the standard error of a model at chance, for folds that train each other."""
    return math.sqrt(1 + _FOLD_COVARIANCE * reciprocity)


def _correlation(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    both = np.stack([first, second])[:, np.isfinite(first + second)]
    if both.shape[1] < 2 or np.ptp(both, axis=1).min() < 1e-12:
        return 0.0
    return float(np.asarray(np.corrcoef(both))[0, 1])
