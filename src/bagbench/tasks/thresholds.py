"""The operating point of two classes."""

import numpy as np

from bagbench.tasks.base import Array, Point


def choose_threshold(is_positive: Array, scores: Array, point: Point) -> float:
    """A bag above it is called positive. It lies halfway between two of these scores.

    Youden's point has the largest sum of sensitivity and specificity; of several, it is the middle
    one. A target for either is met with as much of the other as can be had.
    """
    levels = np.unique(scores)
    cuts = np.concatenate([[levels[0] - 1], (levels[:-1] + levels[1:]) / 2, [levels[-1] + 1]])
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    sensitivity = (len(positives) - positives.searchsorted(cuts, "right")) / len(positives)
    specificity = negatives.searchsorted(cuts, "right") / len(negatives)
    if isinstance(point, str):
        merit = sensitivity + specificity
    elif "sensitivity" in point:
        merit = np.where(sensitivity >= point["sensitivity"], specificity, -1)
    else:
        merit = np.where(specificity >= point["specificity"], sensitivity, -1)
    best = np.flatnonzero(np.isclose(merit, merit.max(), rtol=0, atol=1e-12))
    if isinstance(point, str):
        return float(cuts[best[len(best) // 2]])
    return float(cuts[best[(sensitivity + specificity)[best].argmax()]])
