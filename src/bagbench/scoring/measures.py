"""The one table of the slide study's metrics, and the names of its maps.

A metric of bags is an entry of its task, and one of maps an entry here. Scores, intervals,
differences and the page follow from either.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bagbench.scoring import localisation
from bagbench.scoring.localisation import PerSlide, Statistic
from bagbench.tasks import TWO_CLASSES, Metric


@dataclass(frozen=True)
class View:
    """One map over a set of slides, with the truth."""

    ranked: PerSlide
    stretched: PerSlide
    thresholds: Sequence[float]
    labels: PerSlide
    lesions: PerSlide
    counts: Sequence[int]  # of lesions to find
    rivals: PerSlide | None  # None where lesions cannot be scored


Ways = dict[float, Statistic]
"""A statistic for each threshold, or for 0 if there is none. The first is the default."""


def _of_ranks(metric: Callable[[PerSlide, PerSlide], Statistic]) -> Callable[[View], Ways]:
    return lambda view: {0: metric(view.ranked, view.labels)}


def _precision(view: View) -> Ways:
    return {
        threshold: localisation.patch_precision(view.stretched, view.labels, threshold)
        for threshold in sorted(view.thresholds, key=lambda value: abs(value - 0.5))
    }


def _lesion_froc(view: View) -> Ways:
    if view.rivals is None:
        return {}
    found = list(map(localisation.peaks, view.ranked, view.rivals))
    scores, lesions = (
        [values[at] for values, at in zip(slides, found, strict=True)]
        for slides in (view.ranked, view.lesions)
    )
    return {0: localisation.lesion_froc(scores, lesions, view.counts)}


MAP_METRICS = {
    "patch_precision": Metric("P-Prec.", _precision),
    "patch_froc": Metric("P-FROC", _of_ranks(localisation.patch_froc)),
    "patch_auroc": Metric("P-AUC", _of_ranks(localisation.patch_auroc), chance=0.5),
    "patch_auroc_within": Metric(
        "P-AUC within", _of_ranks(localisation.patch_auroc_within), chance=0.5
    ),
    "lesion_froc": Metric("Lesion FROC", _lesion_froc),
}
METRICS = {**MAP_METRICS, **TWO_CLASSES.metrics}

MAPS = {
    "score": "Attention",
    "model_uncertainty": "Model uncertainty",
    "data_uncertainty": "Data uncertainty",
}
POSTERIORS = {"gaussian": "Gaussian", "concrete": "Concrete", "ensemble": "Ensemble"}

# SDPR is said to keep attention near 0 on negative slides: below 0.1 in 99% of their patches.
LOW_ATTENTION, NEARLY_ALL = 0.1, 0.99
