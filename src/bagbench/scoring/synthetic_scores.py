"""Scores on the shared test set, and each model's distance from the Bayes estimator."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bagbench.io.atomic import StrPath
from bagbench.io.names import OPTION
from bagbench.scoring.bootstrap import percentile_interval, resampled_auroc
from bagbench.scoring.intervals import DIFFERENCE
from bagbench.scoring.posterior_match import MEASURES
from bagbench.scoring.predictions import read_predictions
from bagbench.tasks import TWO_CLASSES

Runs = Sequence[Mapping[str, Any]]  # each has a model, n, delta and seed; `bayes` is among them

_RUN = ["model", "n", "delta", "seed"]
_SCORES = [
    *_RUN,
    *("lr", "penalty", "epoch", "val_auroc", "test_auroc"),
    *("budget", "steps", "cells", "diverged_cells", "test_ece", "test_nll"),
]


def score(runs: Runs, predictions: Sequence[StrPath]) -> pd.DataFrame:
    """`scores.csv`, from each run's predictions. It has `finding` and options if some run does."""
    rows = []
    for run, path in zip(runs, predictions, strict=True):
        frame, details = read_predictions(path)
        test = {
            f"test_{name}": float(metric.function(frame["label"], frame["logit"]))
            for name, metric in TWO_CLASSES.metrics.items()
        }
        rows.append({**run, **details.get("choice", {}), **test})
    counts = dict.fromkeys(["epoch", "steps", "cells", "diverged_cells"], "Int64")
    columns = list(dict.fromkeys([*_SCORES, *(f"test_{name}" for name in TWO_CLASSES.metrics)]))
    columns += sorted({key for row in rows for key in row if key.startswith(OPTION)})
    if any("finding" in row for row in rows):
        columns.append("finding")
    return pd.DataFrame(rows, columns=columns).astype(counts)


def localise(runs: Runs, predictions: Sequence[StrPath]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`localisation.csv`, with a row per run and map, and the first seed's `example_maps.csv`."""
    measures, examples = [], []
    for run, path in zip(runs, predictions, strict=True):
        key = [run[column] for column in _RUN]
        maps = read_predictions(path)[1]["maps"]
        for name in sorted(maps, key=lambda name: name != "score"):
            found = maps[name]
            measures.append([*key, name, *(found[measure] for measure in MEASURES)])
            shown = zip(found["truth"], found["examples"], strict=True)
            examples += [
                [*key, name, bag, instance, *pair]
                for bag, columns in enumerate(shown if run["seed"] == runs[0]["seed"] else ())
                for instance, pair in enumerate(zip(*columns, strict=True), start=1)
            ]
    return (
        pd.DataFrame(measures, columns=[*_RUN, "map", *MEASURES]),
        pd.DataFrame(examples, columns=[*_RUN, "map", "bag", "instance", "shifted", "value"]),
    )


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """`summary.csv`: the mean over seeds, and the standard deviation where there are several."""
    return scores.groupby(["model", "n", "delta"], sort=False, as_index=False).agg(
        test_auroc=("test_auroc", "mean"),
        sd=("test_auroc", "std"),
        seeds=("seed", "size"),
        budget=("budget", "first"),
        steps=("steps", "first"),
        cells=("cells", "first"),
    )


def gather_handcrafted(panels: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """`handcrafted.csv`, which has no rows when those figures are off."""
    return pd.concat(panels or [pd.DataFrame(columns=["model", "r", "delta", "test_auroc"])])


def compare(
    runs: Runs, predictions: Sequence[StrPath], draws: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Appendix C for every model: the intervals of Bayes minus model, and the draws behind them."""
    files = list(zip(runs, predictions, strict=True))
    ceilings = {run["delta"]: path for run, path in files if run["model"] == "bayes"}
    bayes = {delta: _resampled_auroc(path, draws) for delta, path in ceilings.items()}
    intervals, samples = [], []
    for run, path in files:
        if run["model"] != "bayes":
            key = [run[column] for column in _RUN]
            gaps = bayes[run["delta"]] - _resampled_auroc(path, draws)
            intervals.append([*key, *percentile_interval(gaps, level)])
            samples += [[*key, gap] for gap in gaps]
    return (
        pd.DataFrame(intervals, columns=[*_RUN, "mean", "low", "high"]).assign(
            level=level, draws=draws
        ),
        pd.DataFrame(samples, columns=[*_RUN, "difference"]),
    )


def pairs(scores: pd.DataFrame, draws: pd.DataFrame, level: float) -> pd.DataFrame:
    """`pairs.csv`: `model` minus `other` in test AUROC, as the mean over seeds, wherever both ran.

    All gaps to Bayes come from the same resamples, so Bayes cancels in the difference of two.
    """
    gaps = {key: own.to_numpy() for key, own in draws.groupby(_RUN)["difference"]}
    rows = []
    for (n, delta), runs in scores[scores["model"] != "bayes"].groupby(["n", "delta"]):
        aurocs = runs.pivot(index="seed", columns="model", values="test_auroc")
        gap = {m: np.mean([gaps[m, n, delta, s] for s in aurocs.index], axis=0) for m in aurocs}
        for model, other in permutations(runs["model"].unique(), 2):
            seeds = aurocs[model] - aurocs[other]
            ends = percentile_interval(gap[other] - gap[model], level)[1:]
            rows.append((model, other, n, delta, seeds.mean(), *ends, seeds.min(), seeds.max()))
    return pd.DataFrame(rows, columns=["model", "other", "n", "delta", *DIFFERENCE])


def _resampled_auroc(path: StrPath, draws: int) -> NDArray[np.float64]:
    frame, _ = read_predictions(path)
    return resampled_auroc(frame["label"].to_numpy(), frame["logit"].to_numpy(), draws)
