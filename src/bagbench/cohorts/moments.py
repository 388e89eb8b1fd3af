"""Summary statistics of a cohort's features, which reveal features from another encoder."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# How far beyond every training bag new features may lie: in standard deviations, and as a factor.
_FARTHER, _LARGER = 1.25, 2.5
_FEWEST = 8  # features, and training bags, needed to compare patterns of means
_FAINT = 0.2  # shifts and correlations below this are ignored


def moments_of(bags: Iterable[Array]) -> dict[str, Any]:
    """Each feature's mean and deviation over a cohort, and how far single bags depart from them."""
    means, squares = _by_bag(bags)
    mean, sizes = means.mean(axis=0), np.sqrt(squares).mean(axis=1)
    sd = np.sqrt(np.maximum(squares.mean(axis=0) - mean**2, 0))
    agreement = 0.0
    if min(means.shape) >= _FEWEST:
        agreement = np.quantile([_correlation(m, len(means) * mean - m) for m in means], 0.1)
    return {
        "mean": rounded(mean),
        "sd": rounded(sd),
        "shift": rounded(max(_shift(own, mean, sd) for own in means)),
        "sizes": rounded([sizes.min(), sizes.max()]),
        "agreement": rounded(agreement),
    }


def unlike(trained: Mapping[str, Any], bags: Iterable[Array]) -> str:
    """How the bags' features differ grossly from those with these moments, or "" if they do not.

    Each encoder has its own pattern of high and low feature means. Other tissue keeps a part of
    that pattern, and another encoder none of it. Less agreement is required of a few slides, or of
    features that have shifted only slightly.
    """
    means, squares = _by_bag(bags)
    mean, size = means.mean(axis=0), np.sqrt(squares).mean()
    shift = _shift(mean, np.array(trained["mean"]), np.array(trained["sd"]))
    smallest, largest = trained["sizes"]
    if not smallest / _LARGER <= size <= largest * _LARGER:
        return f"their typical size is {size:.3g}, against {smallest:.3g} to {largest:.3g}"
    if shift > trained["shift"] + _FARTHER:
        return f"a typical feature's mean lies {shift:.1f} standard deviations away"
    doubt = len(means) ** -0.5
    expected = min(
        np.clip(shift - 0.5, 0.25 - 0.4 * doubt, 0.6), trained["agreement"] - 0.6 * doubt
    )
    correlation = _correlation(mean, np.array(trained["mean"]))
    if min(shift, trained["agreement"]) > _FAINT and correlation < expected:
        return f"their means have a correlation of {correlation:.2f} with the training means"
    return ""


def _by_bag(bags: Iterable[Array]) -> tuple[Array, Array]:
    """(B, M) each bag's mean of every feature, and of its square."""
    both = np.array(
        [(bag.mean(0, dtype=float), np.square(bag, dtype=float).mean(0)) for bag in bags]
    )
    return both[:, 0], both[:, 1]


def _shift(own: Array, mean: Array, sd: Array) -> float:
    """The median distance from the mean, in standard deviations, of the features that vary."""
    varies = sd > 1e-6 * np.abs(mean)
    return float(np.median(np.abs(own - mean)[varies] / sd[varies])) if varies.any() else 0.0


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if np.ptp(one) and np.ptp(other) else 0.0


def rounded(values: Any) -> Any:
    return np.vectorize(lambda value: float(f"{value:.7g}"), [float])(values).tolist()
