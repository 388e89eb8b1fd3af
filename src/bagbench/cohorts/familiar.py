"""Whether a bag is like the training bags, by the Mahalanobis distance of its mean features.

The covariance is that of probabilistic PCA: a few axes, and one variance for all other directions.
It is stored with the weights, so each axis must be shared by many bags.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagbench.cohorts.moments import Array, rounded

_FEWEST = 4  # bags; with fewer, nothing is stored
_AXES, _BAGS_PER_AXIS = 32, 10
_LEVERAGE = 0.5  # the most that the axes may owe to one bag
_FOLDS = 5
_RARE = 0.01  # the share of familiar bags that is flagged; well under 5%, as hospitals differ
_SURE = 0.95  # the confidence that it is no more


def familiar_region(means: Array, groups: Array) -> dict[str, Any] | None:
    """From (B, M) training bags' means. The `cut` comes from distances of held-out groups.

    It is their upper quantile. A few bags cannot show that, so it is at least the tolerance limit
    of a log-normal distribution that is fitted to their upper half.
    """
    from scipy.stats import nct, norm

    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    if len(means) < _FEWEST or not folds.any():
        return None
    parts = [folds == fold for fold in np.unique(folds)]
    held = np.concatenate([_distances(_shape(means[~part]), means[part]) for part in parts])
    logs, count = np.log(held.clip(1e-3)), len(held)
    spread = np.sqrt(2 * np.square((logs - np.median(logs)).clip(0)).mean())
    factor = nct.ppf(_SURE, count / 2, norm.isf(_RARE) * count**0.5) / count**0.5
    limit = np.exp(min(np.median(logs) + factor * spread, 60))
    cut = max(limit, np.quantile(held, 1 - _RARE, method="higher"))
    return {name: rounded(values) for name, values in (_shape(means) | {"cut": cut}).items()}


def remoteness(region: Mapping[str, Any], means: Array) -> Array:
    """(B,) each bag's distance as a multiple of the cut. Above 1 it is unfamiliar."""
    return np.asarray(_distances(region, means) / region["cut"])


def _shape(means: Array) -> dict[str, Any]:
    from sklearn.utils.extmath import randomized_svd

    centre, scale = means.mean(axis=0), means.std(axis=0)
    scale[scale <= 1e-6 * np.abs(centre)] = 1  # a constant feature
    rows = (means - centre) / scale
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)  # so that no bag stands out
    width = rows.shape[1]
    rank = min(_AXES, len(rows) // _BAGS_PER_AXIS, width - 1)
    loadings, lengths, axes = randomized_svd(rows, rank + 1, n_iter=3, random_state=0)
    rank = int((np.square(loadings[:, :rank]).cumsum(axis=1).max(axis=0) <= _LEVERAGE).sum())
    shares = lengths[:rank] ** 2 / len(rows)
    rest = max(1 - shares.sum(), 0.01) / (width - rank)
    shrinking = 1 - np.sqrt(rest / shares.clip(rest))
    axes = (axes[:rank] * np.sqrt(shrinking)[:, None]).round(5)
    return {"centre": centre, "scale": scale * width * np.sqrt(rest), "axes": axes}


def _distances(shape: Mapping[str, Any], means: Array) -> Array:
    """Each axis has the length that shrinks its direction to the variance of the others."""
    rows = (means - shape["centre"]) / shape["scale"]
    axes = np.reshape(shape["axes"], (-1, rows.shape[1]))
    return np.asarray(np.linalg.norm(rows - rows @ axes.T @ axes, axis=1))
