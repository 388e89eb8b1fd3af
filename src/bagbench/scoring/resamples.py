"""Resamples of whatever a cohort's splits keep whole, and the scores of its runs in them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.metrics import ratio
from bagbench.scoring.intervals import Estimate, Sample, interval
from bagbench.tasks import Metric, Task
from bagbench.tasks.base import Array


class Scored(NamedTuple):
    """A metric on the test bags of one run."""

    seed: int
    statistic: Callable[[Array], Array]  # of how many times each bag counts, in each resample
    cases: Array  # each bag's patient
    scarce: Array  # the bags that the metric's precision follows


class Resamples:
    """Each draws the groups once for all runs, so that models and overlapping folds share it."""

    def __init__(self, splits: pd.DataFrame, draws: int, level: float) -> None:
        """`splits` has a `fold`, `part`, `slide_id`, `case_id` and `group` in each row."""
        self._level, tested = level, splits[splits["part"] == "test"]
        # One group for each patient, even where `group_by: slide_id` divides them.
        group_of = dict(sorted(zip(tested["case_id"], tested["group"], strict=True)))
        groups, places = np.unique(list(group_of.values()), return_inverse=True)
        self._place, count = dict(zip(group_of, places, strict=True)), len(groups)
        times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
        self._times = times.astype(float)
        self._reciprocity = _reciprocity(splits)

    def of_bags(self, task: Task, name: str, tests: pd.DataFrame) -> Estimate:
        """One of the task's metrics, from the test predictions of each `seed` and `fold`."""
        metric, labels, outputs = task.metrics[name], task.labels(tests), task.outputs_in(tests)
        scarce = np.ones(len(tests), bool) if metric.chance is None else task.scarce(labels)
        keys = ["seed"] if metric.pooled else ["seed", "fold"]
        seeds, cases = tests["seed"].to_numpy(), tests["case_id"].to_numpy()
        parts = list(tests.groupby(keys).indices.values())
        runs = [
            Scored(
                seeds[at[0]],
                partial(metric.function, labels[at], outputs[at]),
                cases[at],
                scarce[at],
            )
            for at in parts
        ]
        noises = [metric.noise(labels[at], outputs[at]) for at in parts] if metric.noise else [0]
        return self.estimate(metric, runs, float(np.mean(noises)))

    def estimate(self, metric: Metric, runs: Sequence[Scored], noise: float = 0) -> Estimate:
        """The mean over the runs that have a value. Few bags alone may raise it by `noise`.

        In a resample, a run weighs as many of its scarce bags as were drawn. So the spread between
        folds counts too, and is all that there is when a fold has one hospital or one event.
        """
        values, drawn, weights = [], [], []
        scarce = np.zeros(self._times.shape[1])
        patients: tuple[set[str], set[str]] = set(), set()
        for run in runs:
            groups = [self._place[case] for case in run.cases]
            times = self._times[:, groups]
            scores = run.statistic(np.vstack([np.ones(len(groups)), times]))
            values.append(scores[0])
            if not np.isnan(scores[0]):
                drawn.append(np.nan_to_num(scores[1:]))
                weights.append(times[:, run.scarce].mean(axis=1) * np.isfinite(scores[1:]))
                share = np.where(run.scarce, 1 / run.scarce.sum(), 1 / max(1, (~run.scarce).sum()))
                scarce += np.bincount(groups, share, len(scarce))
                patients[0].update(run.cases)
                patients[1].update(run.cases[run.scarce])
        each = pd.Series(values, [run.seed for run in runs], float)
        if not drawn:
            return Estimate(np.nan, np.nan, np.nan, np.full(len(self._times), np.nan), each[:0])
        draws = ratio(np.multiply(drawn, weights).sum(axis=0), np.sum(weights, axis=0))
        equal_groups = scarce.sum() ** 2 / np.square(scarce).sum()  # Kish's
        cases = min(len(patients[0]), 2 * len(patients[1]))
        sample = Sample(equal_groups, cases, self._reciprocity)
        low, high = interval(metric, each.mean(), draws, sample, self._level)
        low = max(low - noise, metric.limits[0])
        return Estimate(each.mean(), low, high, draws, each.groupby(level=0).mean())


def read_splits(path: StrPath) -> pd.DataFrame:
    return read_csv(path, ["slide_id", "case_id", "group"])


def _reciprocity(splits: pd.DataFrame) -> float:
    """Of the pairs of a tested slide and one that trained its model, the share that also swap."""
    folds, slides = (pd.factorize(splits[column])[0] for column in ("fold", "slide_id"))
    test, train = np.zeros((2, folds.max() + 1, slides.max() + 1))
    test[folds, slides], train[folds, slides] = splits["part"] == "test", splits["part"] == "train"
    swapped = test @ train.T
    return float((swapped * swapped.T).sum() / ((test @ test.T) * (train @ train.T)).sum())
