"""What can be predicted without the image, and what the image adds, in a cohort's own folds."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from bagbench.cohorts.splits import PARTS, Member, Recipe
from bagbench.config.slides import Split
from bagbench.io.errors import InputError
from bagbench.scoring.covariates import MISSING, terms
from bagbench.scoring.resamples import Resamples
from bagbench.tasks import Task
from bagbench.tasks.base import Array
from bagbench.tasks.linear import fit_floor

COLUMNS = [
    *("baseline", "metric", "value", "low", "high"),
    *("minus", "minus_value", "difference", "difference_low", "difference_high", "note"),
]
_MILD = 3.0  # the inverse of a penalty that only steadies rare levels
_WEIGHTS = (0, 0.25, 0.5, 0.75, 1)  # of the image beside the covariates
_BAGS_PER_TERM = 5
_SITE_FOLDS, _VALIDATES = 5, 0.2

Fit = Callable[[pd.DataFrame, pd.DataFrame], Callable[[pd.DataFrame], Array]]
"""From a fold's training and validation bags to a function that gives any bags' outputs."""


class Baselines:
    """Tables of bags are as `splits.csv` and `predictions.csv`. The column `key` names a bag."""

    def __init__(self, task: Task, splits: pd.DataFrame, key: str, draws: int, level: float):
        self._task, self._key, self._bootstrap = task, key, (draws, level)
        self._bags = splits.drop_duplicates(["fold", "part", key])
        self._resamples = Resamples(splits, draws, level)

    def alone(self, known: pd.DataFrame) -> pd.DataFrame:
        """The predictions of a linear model of these columns, which have a row for each bag."""
        task = self._task

        def fit(train: pd.DataFrame, _: pd.DataFrame) -> Callable[[pd.DataFrame], Array]:
            def features(bags: pd.DataFrame) -> Array:
                return self._terms(known, bags, train)

            weight, bias = task.linear_fits(features(train), task.labels(train), _MILD)[0]
            return lambda bags: features(bags) @ weight.T + bias

        return self._out_of_fold(self._bags, fit)

    def with_image(
        self, known: pd.DataFrame, clinical: pd.DataFrame, image: pd.DataFrame
    ) -> pd.DataFrame:
        """The `clinical` predictions, plus the part of the `image`'s that `known` cannot explain.

        Each run's validation bags find that part and its weight. The other folds' test scores would
        give more bags, but they come from models that this fold's test bags trained.
        """
        task, frames = self._task, []
        training = self._bags[self._bags["part"] == "train"].groupby("fold")
        for (fold, _), run in image.groupby(["fold", "seed"]):
            own = run[["fold", "part", self._key]].merge(clinical)
            is_val = (own["part"] == "val").to_numpy()
            features = self._terms(known, own, training.get_group(fold))
            base, scores = task.outputs_in(own), task.outputs_in(run)
            if is_val.sum() < _BAGS_PER_TERM * features.shape[1]:  # they would explain anything
                features = np.column_stack([base, np.ones(len(own))])
            rest = scores - features @ np.linalg.lstsq(features[is_val], scores[is_val])[0]
            sums = [base + weight * rest for weight in _WEIGHTS]
            losses = [task.validation_loss(task.labels(own)[is_val], s[is_val]) for s in sums]
            answers = task.answers(sums[np.argmin(losses)][..., None])
            frames.append(own.assign(seed=run["seed"].iloc[0], **answers))
        return pd.concat(frames)

    def floor(self, means: pd.DataFrame, folds: pd.DataFrame | None = None) -> pd.DataFrame:
        """The linear floor's predictions from each bag's mean features, by default in our folds."""

        def features(bags: pd.DataFrame) -> Array:
            return means.loc[bags[self._key]].to_numpy()

        def fit(train: pd.DataFrame, val: pd.DataFrame) -> Callable[[pd.DataFrame], Array]:
            labelled = ((features(bags), self._task.labels(bags)) for bags in (train, val))
            floor = fit_floor(self._task, next(labelled), next(labelled))
            return lambda bags: floor(features(bags))

        return self._out_of_fold(self._bags if folds is None else folds, fit)

    def keeps_whole(self, sites: "pd.Series[str]") -> bool:
        """Whether no fold tests a site that it has trained or validated on."""
        bags = self._bags.assign(site=self._bags[self._key].map(sites)).dropna(subset="site")
        is_test = (bags["part"] == "test").groupby([bags["fold"], bags["site"]])
        return bool(is_test.nunique().max() == 1)

    def folds_by(self, sites: "pd.Series[str]") -> pd.DataFrame | None:
        """Up to five folds that each test whole sites, if any have every class on both sides."""
        from sklearn.model_selection import StratifiedGroupKFold

        bags = self._bags.drop_duplicates(self._key).set_index(self._key, drop=False)
        site = sites.reindex(bags.index).groupby(bags["case_id"].to_numpy()).transform("first")
        bags = bags.assign(group=site.fillna(MISSING))
        members = [
            Member(str(bag), case, case, label)
            for bag, case, label in bags[["case_id", "label"]].itertuples()
        ]
        strata = self._task.strata({member.slide_id: [member.label] for member in members})
        stratum = bags.index.map({bag: index for index, own in enumerate(strata) for bag in own})

        def fold(index: int, train: Array, test: Array) -> Iterator[pd.DataFrame]:
            given = {"train": list(bags.index[train]), "val": [], "test": list(bags.index[test])}
            recipe = Recipe("", Split(val=_VALIDATES), index, given=given, task=self._task)
            parts = recipe.fold(members)
            for part in PARTS:
                yield bags.loc[[m.slide_id for m in parts[part]]].assign(fold=index, part=part)

        most = min(_SITE_FOLDS, bags["group"].nunique(), *map(len, filter(None, strata)))
        for count in range(most, 1, -1):
            splits = enumerate(StratifiedGroupKFold(count).split(bags, stratum, bags["group"]))
            with suppress(InputError):
                return pd.concat([part for i, own in splits for part in fold(i, *own)])
        return None

    def rows(
        self,
        name: str,
        predictions: pd.DataFrame,
        others: dict[str, pd.DataFrame] | None = None,
        folds: pd.DataFrame | None = None,
        note: str = "",
    ) -> Iterator[dict[str, Any]]:
        """Those of `baselines.csv`, with the paired difference from the one of `others`.

        Predictions from other `folds` get their own interval from those folds' groups.
        """
        task, tests = self._task, predictions[predictions["part"] == "test"]
        resamples = self._resamples if folds is None else Resamples(folds, *self._bootstrap)
        shared = tests[tests[self._key].isin(self._bags.query("part == 'test'")[self._key])]
        for metric in dict.fromkeys([task.primary, *task.metrics]):
            own = resamples.of_bags(task, metric, tests)
            row = {"metric": metric, "value": own.value, "low": own.low, "high": own.high}
            for other, theirs in (others or {}).items():
                ours = own if folds is None else self._resamples.of_bags(task, metric, shared)
                rival = self._resamples.of_bags(task, metric, theirs[theirs["part"] == "test"])
                gap = ours.minus(rival)
                row |= {"minus": other, "minus_value": rival.value, "difference": gap["difference"]}
                row |= {"difference_low": gap["low"], "difference_high": gap["high"]}
            yield {"baseline": name, **row, "note": note}

    def _terms(self, known: pd.DataFrame, bags: pd.DataFrame, train: pd.DataFrame) -> Array:
        """With a constant, so that there is always one."""
        made = terms(known.loc[bags[self._key]], known.loc[train[self._key]])
        return np.column_stack([made, np.ones(len(bags))])

    def _out_of_fold(self, folds: pd.DataFrame, fit: Fit) -> pd.DataFrame:
        task, frames = self._task, []
        for _, fold in folds.groupby("fold"):
            predict = fit(fold[fold["part"] == "train"], fold[fold["part"] == "val"])
            held = fold[fold["part"] != "train"]
            shape = (len(held), 1) if task.outputs == 1 else (len(held), task.outputs, 1)
            frames.append(held.assign(seed=0, **task.answers(predict(held).reshape(shape))))
        return pd.concat(frames, ignore_index=True)


def of_sites(
    baselines: Baselines,
    sites: "pd.Series[str]",
    source: str,
    answer: pd.DataFrame,
    means: pd.DataFrame,
) -> Iterator[dict[str, Any]]:
    """The site alone against the `answer`, and the floor in folds by site against ours."""
    note, alone = f"{sites.nunique()} sites, from {source}", baselines.alone(sites.to_frame())
    if baselines.keeps_whole(sites):
        yield from baselines.rows("site", alone, note=note)
        return
    rows = list(baselines.rows("site", alone, {"answer": answer}, note=note))
    yield from rows
    if (folds := baselines.folds_by(sites)) is None:
        why = "no folds by site have every label on both sides"
        yield {"baseline": "floor_by_site", "metric": rows[0]["metric"], "note": why}
    else:
        usual = {"floor": baselines.floor(means)}
        note = f"{folds['fold'].nunique()} folds by site"
        yield from baselines.rows(
            "floor_by_site", baselines.floor(means, folds), usual, folds, note
        )


def of_covariates(
    baselines: Baselines, known: pd.DataFrame, answer: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    """The covariates alone against the `answer`, and both together against the covariates."""
    if len(known.columns):
        alone = baselines.alone(known)
        yield from baselines.rows(
            "covariates", alone, {"answer": answer}, note=", ".join(known.columns)
        )
        both = baselines.with_image(known, alone, answer)
        yield from baselines.rows("covariates_and_image", both, {"covariates": alone})
