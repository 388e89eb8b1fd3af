"""Every metric, in NumPy alone."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def auroc(labels: ArrayLike, scores: ArrayLike) -> NDArray[np.float64]:
    """The area under the ROC curve along the last axis, with ties counted as half.

    Leading axes broadcast, so one call scores every grid cell or bootstrap draw. The result is NaN
    where only one class is present or a score is NaN.
    """
    truth, values = np.broadcast_arrays(np.asarray(labels, dtype=bool), np.asarray(scores))
    count = values.shape[-1]
    order = np.argsort(values, axis=-1)
    ranked = np.take_along_axis(values, order, axis=-1)
    # A run of equal scores shares the mean of its first and last place.
    edges = np.ones((*values.shape[:-1], count + 1), dtype=bool)
    edges[..., 1:-1] = ranked[..., 1:] != ranked[..., :-1]
    places = np.arange(count)
    first = np.maximum.accumulate(np.where(edges[..., :-1], places, 0), axis=-1)
    last = np.minimum.accumulate(np.where(edges[..., 1:], places, count)[..., ::-1], axis=-1)
    ranks = (first + last[..., ::-1]) / 2
    positives = truth.sum(axis=-1)
    wins = (ranks * np.take_along_axis(truth, order, axis=-1)).sum(axis=-1)
    wins -= positives * (positives - 1) / 2
    pairs = positives * (count - positives)
    defined = (pairs > 0) & ~np.isnan(values).any(axis=-1)
    return np.where(defined, wins / np.maximum(pairs, 1), np.nan)


def nll(labels: ArrayLike, logits: ArrayLike) -> NDArray[np.float64]:
    """The mean negative log-likelihood along the last axis, from log-odds."""
    signs = np.where(np.asarray(labels, dtype=bool), -1.0, 1.0)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.logaddexp(0, signs * np.asarray(logits)).mean(axis=-1))
