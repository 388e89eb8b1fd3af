"""How well a map over the instances of synthetic bags matches the truth and the exact posterior."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import pearsonr, rankdata

from bagbench.bags.store import Bags, labels_of
from bagbench.io.atomic import StrPath
from bagbench.metrics import auroc
from bagbench.scoring.predictions import write_predictions
from bagbench.synthetic.bayes import bayes_log_odds, instance_posterior, process_of
from bagbench.tasks import TWO_CLASSES

Maps = Mapping[str, NDArray[Any]]  # (T,) each; a model's own score or attention is `score`

MEASURES = ("instance_auroc", "within_auroc", "posterior_correlation", "entropy_correlation")
_EXAMPLES = 3


def write_answers(
    path: StrPath, bags: Bags, outputs: NDArray[Any], maps: Maps, details: Mapping[str, Any]
) -> None:
    """Predictions for synthetic bags, whose stamp says how well each of the `maps` localises."""
    known = pd.DataFrame({"bag_id": bags.ids, "label": labels_of(bags)})
    write_predictions(
        path, known, outputs[:, None], {**details, "maps": match_maps(bags, maps)}, TWO_CLASSES
    )


def write_bayes(path: StrPath, bags: Bags) -> None:
    write_answers(path, bags, bayes_log_odds(bags), {"score": instance_posterior(bags)}, {})


def match_maps(bags: Bags, maps: Maps) -> dict[str, dict[str, Any]]:
    """For each map, its `MEASURES` and its values in the first few positive bags, as JSON.

    `instance_auroc` pools all instances. The others are means over the positive bags, which is
    fair to attention, since that means something only within a bag. The correlations are
    Spearman's, with the posterior and with its entropy: the uncertainty that is there to find.
    A diffuse lesion leaves nothing to find within a bag, so it has the pooled measure alone.
    """
    truth, positions = np.asarray(bags.instance_labels), np.asarray(bags.positions)
    positive = labels_of(bags) == 1
    starts, sizes = bags.starts[positive], bags.sizes[positive]
    posterior, own = np.zeros(len(truth)), np.repeat(positive, bags.sizes)  # no measure needs more
    posterior[own] = instance_posterior(
        replace(bags, sizes=sizes, features=bags.features[own], positions=positions[own])
    )
    doubt = np.minimum(posterior, 1 - posterior)  # ranks as the entropy does
    groups = [starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes)]
    examples = list(map(np.arange, starts[:_EXAMPLES], starts + sizes))
    data = process_of(bags)[0]
    if data.layout == "slide":  # too large to show whole, so its row with the most tumour stands in
        y = positions[:, 1]
        examples = [bag[y[bag] == np.bincount(y[bag], truth[bag]).argmax()] for bag in examples]
    found = {}
    for name, values in maps.items():
        per_bag = (
            [auroc(truth[rows], values[rows]) for rows in groups],
            [_spearman(posterior[rows], values[rows]) for rows in groups],
            [_spearman(doubt[rows], values[rows]) for rows in groups],
        )
        within = [np.nan if data.lesion == "diffuse" else _mean(parts) for parts in per_bag]
        numbers = [float(auroc(truth, values)), *within]
        found[name] = {
            **dict(zip(MEASURES, numbers, strict=True)),
            "examples": [values[rows].tolist() for rows in examples],
            "truth": [truth[rows].tolist() for rows in examples],
        }
    return found


def _spearman(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Along the last axis; 0 where either is constant, as such a map points nowhere."""
    correlations = np.zeros(len(first))
    if first.shape[-1] > 1:
        with warnings.catch_warnings(action="ignore"):
            ranks = (rankdata(values, axis=-1) for values in (first, second))
            correlations = np.nan_to_num(pearsonr(*ranks, axis=-1).statistic)
    return np.where(np.isnan(second).any(axis=-1), np.nan, correlations)


def _mean(parts: list[NDArray[np.float64]]) -> float:
    """Over the bags in which the measure is defined: one that is all block has no AUROC."""
    values = np.concatenate(parts)
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
