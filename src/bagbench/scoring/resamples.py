"""Resamples of whatever a cohort's splits keep whole, and the scores of its runs in them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.scoring.intervals import Estimate, Sample, interval, widening
from bagbench.tasks import Metric, Task
from bagbench.tasks.base import Array

# Each group's weight moves only this share of the way from 1 to its bootstrap count, and the change
# in the score is scaled back up. So no small fold loses a class, and the variance that pairs of
# bags add to a rank metric is counted about once, where a plain bootstrap counts it three times.
_DAMPING = 0.3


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
        self.level, tested = level, splits[splits["part"] == "test"]
        # One group for each patient, even where `group_by: slide_id` divides them.
        group_of = dict(sorted(zip(tested["case_id"], tested["group"], strict=True)))
        groups, places = np.unique(list(group_of.values()), return_inverse=True)
        self._place, count = dict(zip(group_of, places, strict=True)), len(groups)
        times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), draws)
        self._times = 1 + _DAMPING * (times - 1)
        self._reciprocity = _reciprocity(splits)
        self.widening = widening(self._reciprocity)

    def of_bags(self, task: Task, name: str, tests: pd.DataFrame) -> Estimate:
        """One of the task's metrics, from the test predictions of each `seed` and `fold`."""
        labels, outputs, counts = task.judged(metric := task.all_metrics[name], tests)
        tests, labels, outputs = tests[counts], labels[counts], outputs[counts]
        is_of_ranks = metric.of_ranks or metric.chance is not None
        scarce = task.scarce(labels) if is_of_ranks else np.ones(len(tests), bool)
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
        biases = [metric.bias(labels[at], outputs[at]) for at in parts] if metric.bias else [0]
        return self.estimate(metric, runs, float(np.mean(biases)))

    def estimate(self, metric: Metric, runs: Sequence[Scored], bias: float = 0) -> Estimate:
        """The mean over the runs that have a value. `bias` is its small-sample bias.

        In a resample, each run is weighted by how often its scarce bags were drawn. So the spread
        between folds counts too. It is the only spread when a fold has one hospital or one event.
        """
        values, drawn, weights = [], [], []
        influence, patients, scarce = np.zeros((2, self._times.shape[1])), set[str](), set[str]()
        for run in runs:
            groups = np.array([self._place[case] for case in run.cases], dtype=int)
            times = self._times[:, groups]
            scores = run.statistic(np.vstack([np.ones(len(groups)), times]))
            values.append(scores[0])
            if not np.isnan(scores[0]):
                drawn.append(scores[1:])
                weights.append(times[:, _limiting(run.scarce, groups)].mean(axis=1))
                sides = run.scarce.astype(int)  # the scarce bags weigh as much as all others
                np.add.at(influence, (sides, groups), 1 / np.bincount(sides)[sides])
                patients.update(run.cases)
                scarce.update(run.cases[run.scarce])
        each = pd.Series(values, [run.seed for run in runs], float)
        value, seeds = each.mean(), each.groupby(level=0).mean()
        if not drawn:
            return Estimate(value, value, value, np.full(len(self._times), value), seeds)
        draws = value + (np.average(drawn, axis=0, weights=weights) - value) / _DAMPING
        sample = Sample(
            freedom=_freedom(influence, len(drawn) / seeds.count()),
            cases=min(len(patients), 2 * len(scarce)),
            reciprocity=self._reciprocity,
        )
        low, high = interval(metric, value, draws, sample, self.level)
        low, high = np.clip([min(value, low - bias), max(high, high - bias)], *metric.limits)
        return Estimate(value, low, high, draws, seeds)


def read_splits(path: StrPath) -> pd.DataFrame:
    return read_csv(path, ["slide_id", "case_id", "group"])


def _limiting(scarce: Array, groups: Array) -> Array:
    """The scarce bags, unless the others come from still fewer groups, such as one hospital."""
    ours, theirs = groups[scarce], groups[~scarce]
    are_fewer = len(set(theirs)) < min(len(set(ours)), len(theirs))
    return ~scarce if are_fewer else scarce


def _freedom(influence: Array, folds: float) -> float:
    """From (2, groups) how much each counts among the plentiful bags, and among the scarce ones."""

    def effective(weights: Array) -> float:  # Kish's number of equal groups
        return float(weights.sum() ** 2 / np.square(weights).sum())

    whole = effective(total := influence.sum(axis=0))
    if not influence[0].any():
        return whole - 1
    # Groups of one class are only ever compared with the other class, which costs each fold one.
    of_one_class = total[(influence == 0).any(axis=0)].sum() / total.sum()
    compared = max(whole - folds * of_one_class, min(whole, folds))
    sides = np.array([effective(side) for side in influence])
    satterthwaite = (1 / sides).sum() ** 2 / (1 / sides**3).sum()  # a rare class decides alone
    return float(min(compared, satterthwaite) - 1)


def _reciprocity(splits: pd.DataFrame) -> float:
    """Of the pairs of a tested slide and one that trained its model, the share that also swap."""
    folds, slides = (pd.factorize(splits[column])[0] for column in ("fold", "slide_id"))
    test, train = np.zeros((2, folds.max() + 1, slides.max() + 1))
    test[folds, slides], train[folds, slides] = splits["part"] == "test", splits["part"] == "train"
    swapped = test @ train.T
    return float((swapped * swapped.T).sum() / max(1, ((test @ test.T) * (train @ train.T)).sum()))
