"""Every metric of bags, as a plain function. Those of maps are in `scoring.localisation`.

`times` says how often each of the B bags counts. With (D, B) of them, one call scores D resamples.
A metric is NaN where it is not defined.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Values = NDArray[np.float64]

_BINS = 15  # of the ECE
_NEWTON_STEPS = 50


def auroc(labels: ArrayLike, scores: ArrayLike, times: Array | None = None) -> Values:
    """The area under the ROC curve along the last axis, with ties counted as half.

    Leading axes broadcast, so one call scores every grid cell. The result is NaN where only one
    class is present or a score is NaN.
    """
    truth, values = np.broadcast_arrays(np.asarray(labels, dtype=bool), np.asarray(scores))
    if times is not None:
        high, low = times * truth, times * ~truth
        return _ratio((high * _ranks(values, low)).sum(-1), high.sum(-1) * low.sum(-1))
    areas = np.full(values.shape[:-1], np.nan)
    defined = truth.any(axis=-1) & ~truth.all(axis=-1) & ~np.isnan(values).any(axis=-1)
    for row in map(tuple, np.argwhere(defined)):  # sorting takes a fifth of the time of ranking
        high, low = (np.sort(values[row].compress(side)) for side in (truth[row], ~truth[row]))
        wins = (low.searchsorted(high, "left") + low.searchsorted(high, "right")).sum() / 2
        areas[row] = wins / (len(high) * len(low))
    return areas


def macro_auroc(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The mean over K classes of the AUROC of one's probability against the rest."""
    areas = [auroc(truth, odds, times) for truth, odds in _against_the_rest(labels, logits)]
    return np.asarray(np.mean(areas, axis=0))


def auprc(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The average precision. For more than two classes, the mean of each one's against the rest."""
    counts, areas = _counts(labels, times), []
    for truth, odds in _against_the_rest(labels, logits):
        order = np.argsort(-odds)
        last = np.searchsorted(-odds[order], -odds[truth], "right") - 1  # of each positive's ties
        found, called = (c[..., order].cumsum(-1)[..., last] for c in (counts * truth, counts))
        areas.append(_mean(_ratio(found, called), counts[..., truth] * (~truth).any()))
    return np.asarray(np.mean(areas, axis=0))


def nll(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The mean negative log-likelihood along the last axis, from log-odds."""
    errors = np.where(np.asarray(labels, dtype=bool), -1.0, 1.0) * np.asarray(logits)
    softplus = np.maximum(errors, 0) + np.log1p(np.exp(-np.abs(errors)))  # logaddexp is 5× slower
    return _mean(softplus, times)


def cross_entropy(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The mean negative log-likelihood of (B, K) logits."""
    from scipy.special import log_softmax

    logs = log_softmax(np.asarray(logits, dtype=np.float64), axis=1)
    return _mean(-logs[np.arange(len(logs)), np.asarray(labels)], times)


def accuracy(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The share of bags whose most probable class is the right one."""
    return _mean(_confidence(labels, logits)[1], times)


def balanced_accuracy(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The mean of each class's accuracy, over the classes that occur."""
    correct, counts = _confidence(labels, logits)[1], _counts(labels, times)
    each = [_mean(correct, counts * np.equal(labels, label)) for label in np.unique(labels)]
    return np.asarray(np.mean(each, axis=0))


def brier(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The squared error of the second class's probability, or its sum over more than two."""
    from scipy.special import expit

    errors = [np.square(truth - expit(odds)) for truth, odds in _against_the_rest(labels, logits)]
    return _mean(np.sum(errors, axis=0), times)


def ece(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The expected calibration error, with the bags pooled in equal bins of confidence."""
    (confidence, correct), counts = _confidence(labels, logits), _counts(labels, times)
    gaps = (counts * (confidence - correct)) @ _binned(confidence)
    return _ratio(np.abs(gaps).sum(-1), counts.sum(-1))


def ece_by_chance(labels: ArrayLike, logits: ArrayLike) -> float:
    """The mean ECE of so many bags if their confidences were right. It shrinks only as 1/√B."""
    confidence = _confidence(labels, logits)[0]
    variances = (confidence * (1 - confidence)) @ _binned(confidence)
    return float(np.sqrt(2 / np.pi * variances).sum() / len(confidence))


def ece_per_slide(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The mean of |confidence − correct|, which is the ECE of one bag at a time.

    Cui et al. report this as ECE. It is never below `ece`, and it is zero only for a model that
    is always right and sure, so it measures accuracy as much as calibration.
    """
    confidence, correct = _confidence(labels, logits)
    return _mean(np.abs(confidence - correct), times)


def calibration_slope(labels: ArrayLike, logits: ArrayLike, times: Array | None = None) -> Values:
    """The slope of a logistic regression of the label on the log-odds. Under 1 is too sure.

    For more than two classes, it is the mean of each one's against the rest.
    """
    slopes = []
    for truth, odds in _against_the_rest(labels, logits):
        scale = odds.std() if np.ptp(odds) else 1
        columns = np.stack([(odds - odds.mean()) / scale, np.ones(len(odds))], axis=1)
        slopes.append(_logistic_fit(truth, columns, 0, _counts(labels, times))[..., 0] / scale)
    return np.asarray(np.mean(slopes, axis=0))


def calibration_intercept(
    labels: ArrayLike, logits: ArrayLike, times: Array | None = None
) -> Values:
    """What must be added to the log-odds for the mean probability to be the prevalence.

    For more than two classes, it is the largest in size of each one's against the rest.
    """

    def shift(truth: Array, odds: Array, times: Array | None = None) -> Values:
        return _logistic_fit(truth, np.ones((len(odds), 1)), odds, _counts(labels, times))[..., 0]

    return shift(
        *max(_against_the_rest(labels, logits), key=lambda c: abs(float(shift(*c)))), times
    )


def net_benefit(truth: Array, chances: Values, thresholds: Values) -> Values:
    """Of acting at each threshold: true positives per bag, less false ones times its odds."""
    acts, odds = chances >= thresholds[:, None], thresholds / (1 - thresholds)
    return np.asarray((acts & truth).mean(axis=1) - odds * (acts & ~truth).mean(axis=1))


def spearman(labels: ArrayLike, values: ArrayLike, times: Array | None = None) -> Values:
    """The rank correlation. A constant prediction orders nothing, and gets 0."""
    counts = _counts(labels, times)
    middle = counts.sum(-1, keepdims=True) / 2
    first, second = (_ranks(np.asarray(side), counts) - middle for side in (labels, values))
    if np.ptp(labels) == 0 or np.ptp(values) == 0:
        return np.full(counts.shape[:-1], 0.0 if np.ptp(labels) else np.nan)
    spreads = (counts * first**2).sum(-1) * (counts * second**2).sum(-1)
    return _ratio((counts * first * second).sum(-1), np.sqrt(spreads))


def spearman_bias(labels: ArrayLike, values: ArrayLike) -> float:
    """Among B bags, Spearman's ρ leans towards Kendall's τ by about 3 / B (Hoeffding, 1948)."""
    from scipy.stats import kendalltau

    if (count := np.size(labels)) < 3 or np.ptp(labels) == 0 or np.ptp(values) == 0:
        return 0.0
    tau = kendalltau(labels, values, method="asymptotic").statistic
    return float(3 * (tau - spearman(labels, values)) / (count - 2))


def mae(labels: ArrayLike, values: ArrayLike, times: Array | None = None) -> Values:
    return _mean(np.abs(np.subtract(labels, values)), times)


def r2(labels: ArrayLike, values: ArrayLike, times: Array | None = None) -> Values:
    """The share of the labels' variance that the predictions account for."""
    truth = np.asarray(labels)
    variance = _mean(np.square(truth - _mean(truth, times)[..., None]), times)
    return 1 - _ratio(_mean(np.square(truth - values), times), variance * (np.ptp(truth) > 0))


def c_index(labels: Values, risks: ArrayLike, times: Array | None = None) -> Values:
    """Harrell's concordance, for (B, 2) times and events, over the pairs whose order is known."""
    (when, events), risk, counts = labels.T, np.asarray(risks), _counts(labels, times)
    right, pairs = np.zeros((2, *counts.shape[:-1]))
    for first in np.array_split(np.flatnonzero(events), len(labels) // 1000 + 1):  # bounds memory
        outlives = (when > when[first, None]) | ((when == when[first, None]) & (events == 0))
        credit = (np.sign(risk[first, None] - risk) + 1) / 2
        right += (counts[..., first] @ (outlives * credit) * counts).sum(-1)
        pairs += (counts[..., first] @ outlives * counts).sum(-1)
    return _ratio(right, pairs)


def partial_nll(labels: Values, risks: ArrayLike) -> float:
    """Cox's negative log partial likelihood for each event, with Breslow's rule for ties."""
    order = np.argsort(-labels[:, 0])
    (times, events), values = labels[order].T, np.asarray(risks, dtype=np.float64)[order]
    at_risk = np.logaddexp.accumulate(values)[(-times).searchsorted(-times, "right") - 1]
    return float((at_risk - values)[events == 1].mean())


def _ratio(part: ArrayLike, whole: ArrayLike) -> Values:
    """NaN where the whole is 0."""
    return np.asarray(part / np.where(whole, whole, np.nan))


def _counts(labels: ArrayLike, times: Array | None) -> Values:
    return np.ones(np.shape(labels)[0]) if times is None else np.asarray(times, dtype=np.float64)


def _mean(values: Array, times: Array | None) -> Values:
    if times is None:
        return np.asarray(values.mean(axis=-1))
    return _ratio((values * times).sum(-1), times.sum(-1))


def _ranks(values: Array, times: Array) -> Values:
    """For each bag, how many count below it, with ties as half."""
    order = np.argsort(values)
    below = np.cumulative_sum(times[..., order], axis=-1, include_initial=True)
    start, end = (values[order].searchsorted(values, side) for side in ("left", "right"))
    return np.asarray((below[..., start] + below[..., end]) / 2)


def _binned(confidence: Values) -> Values:
    """(B, bins) 1 in each bag's bin."""
    return np.eye(_BINS)[np.linspace(0, 1, _BINS + 1)[1:-1].searchsorted(confidence)]


def _against_the_rest(labels: ArrayLike, logits: ArrayLike) -> list[tuple[Array, Values]]:
    """Each class's members and log-odds. Of two classes, the second says it all."""
    from scipy.special import logsumexp

    values = np.asarray(logits, dtype=np.float64)
    if values.ndim == 1:
        return [(np.asarray(labels, dtype=bool), values)]
    return [
        (np.equal(labels, k), own - logsumexp(np.delete(values, k, axis=1), axis=1))
        for k, own in enumerate(values.T)
    ]


def _logistic_fit(truth: Array, columns: Values, offset: Values | float, counts: Values) -> Values:
    """The weights of (B, C) columns by Newton's method, in all resamples at once.

    They are NaN where the likelihood has no single maximum, as when the classes are separated.
    """
    from scipy.special import expit

    weights = np.zeros((*counts.shape[:-1], columns.shape[1]))
    products = columns[:, :, None] * columns[:, None, :]
    for _ in range(_NEWTON_STEPS):
        chances = expit(weights @ columns.T + offset)
        curvature = np.tensordot(counts * chances * (1 - chances), products, 1)
        gradient = (counts * (truth - chances)) @ columns
        step = (np.linalg.pinv(curvature) @ gradient[..., None])[..., 0]
        size = np.abs(step).max(-1, keepdims=True)
        weights += step / np.maximum(size / 2, 1)  # far from the maximum, a whole step overshoots
        if size.max() < 1e-8:
            break
    is_curved = np.linalg.eigvalsh(curvature)[..., :1] > 1e-8
    return np.where((size < 1e-8) & is_curved, weights, np.nan)


def _confidence(labels: ArrayLike, logits: ArrayLike) -> tuple[Values, Values]:
    """The probability of each bag's predicted class, and 1 where that class is right.

    The logits are (B,) for two classes, and (B, K) for more.
    """
    from scipy.special import expit, softmax

    values = np.asarray(logits, dtype=np.float64)
    if values.ndim == 2:
        return softmax(values, axis=1).max(axis=1), (values.argmax(axis=1) == labels).astype(float)
    correct = (values > 0) == np.asarray(labels, dtype=bool)
    return expit(np.abs(values)), np.where(np.isnan(values), np.nan, correct)
