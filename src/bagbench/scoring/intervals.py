"""A cohort's scores with their intervals, from resamples of its groups. docs/intervals.md has why.

Percentiles of the resamples are too narrow for small folds, and have no width at a perfect score.
So the resamples give only a standard error, and the interval is built on that.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from bagbench.tasks import Metric

DIFFERENCE = ["difference", "low", "high", "lowest_seed", "highest_seed"]

_SHARED_NOISE = 0.6
_PRIOR = 0.25  # the weight, in cases, of the sample size that a perfect score is judged by


@dataclass(frozen=True)
class Sample:
    """What a score rests on."""

    groups: float  # independent ones, as if they were of equal size
    cases: float  # as many independent answers, each right or wrong, would say as much
    reciprocity: float  # of the pairs of a tested and a training group, the share that also swap


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    draws: NDArray[np.float64]  # the score in each resample
    seeds: "pd.Series[float]"  # the score of each seed

    @classmethod
    def exact(cls, value: float, like: "Estimate") -> "Estimate":
        return cls(value, value, value, like.draws * 0 + value, like.seeds * 0 + value)

    def minus(self, other: "Estimate") -> dict[str, float]:
        """The `DIFFERENCE` on shared resamples, by Newcombe's (1998) sum of the intervals' arms."""
        correlation = _correlation(self.draws, other.draws)

        def arm(ours: float, theirs: float) -> float:
            return math.sqrt((ours - theirs) ** 2 + 2 * (1 - correlation) * ours * theirs)

        difference, seeds = self.value - other.value, self.seeds - other.seeds
        low = difference - arm(self.value - self.low, other.high - other.value)
        high = difference + arm(self.high - self.value, other.value - other.low)
        return dict(zip(DIFFERENCE, (difference, low, high, seeds.min(), seeds.max()), strict=True))


def interval(
    metric: Metric, value: float, draws: NDArray[np.float64], sample: Sample, level: float
) -> tuple[float, float]:
    draws = draws[np.isfinite(draws)]
    bottom, top = metric.limits
    if math.isnan(value):
        return math.nan, math.nan
    if sample.groups < 1.5 or len(draws) < 2:
        return bottom, top
    freedom = sample.groups - 1
    error = draws.std(ddof=1) * math.sqrt(sample.groups / freedom)
    t = float(stdtrit(freedom, (1 + level) / 2))
    noise = 1.0
    if metric.chance is not None:
        noise = 1 - min(1, abs(value - metric.chance) / (top - metric.chance))
    t *= math.sqrt(1 + _SHARED_NOISE * sample.reciprocity * noise)
    if math.isinf(bottom) and math.isinf(top):
        return value - t * error, value + t * error
    if math.isinf(top - bottom):  # on a log scale of the distance from the one limit
        limit = top if math.isinf(bottom) else bottom
        stretch = math.exp(min(t * error / abs(value - limit), 50)) if value != limit else 1
        low, high = sorted(limit + (value - limit) * factor for factor in (stretch, 1 / stretch))
        return low, high
    span = top - bottom
    low, high = _wilson(min(max((value - bottom) / span, 0), 1), error / span, sample.cases, t)
    return min(value, bottom + span * low), max(value, bottom + span * high)


def _wilson(share: float, error: float, cases: float, t: float) -> tuple[float, float]:
    """Wilson's interval, for the sample size that has this standard error (Kott and Carr, 1997)."""
    size = (share * (1 - share) + _PRIOR / cases) / (error**2 + _PRIOR / cases**2)
    pull = t**2 / size
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side) / (1 + pull) for side in (-half, half))
    return max(low, 0), min(high, 1)


def _correlation(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    both = np.stack([first, second])[:, np.isfinite(first + second)]
    if both.shape[1] < 2 or np.ptp(both, axis=1).min() < 1e-12:
        return 0.0
    return float(np.asarray(np.corrcoef(both))[0, 1])
