"""A cohort's headline: the score of choosing the model within each fold.

The model with the best mean validation score would not do, as one fold's validation patients are
another's test patients.
"""

import pandas as pd

from bagbench.config.registry import FLOOR, competes
from bagbench.scoring.resamples import Resamples
from bagbench.tasks import Task
from bagbench.tasks.base import Point

RUN = ["model", "fold", "seed"]


def by_validation(scores: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The best row first. Ties go by the loss. A model that does not compete comes last."""
    keys = ["competes", f"val_{task.primary}", "val_loss"]
    ranked = scores.assign(competes=scores["model"].map(competes))
    return ranked.sort_values(keys, ascending=[False, False, True])[list(scores)]


def chosen_runs(scores: pd.DataFrame, task: Task) -> pd.DataFrame:
    """The rows of `scores.csv` that each fold's own validation bags pick."""
    best = by_validation(scores, task).drop_duplicates(["fold", "seed"])
    return best.sort_values(["fold", "seed"])


def with_thresholds(task: Task, predictions: pd.DataFrame, point: Point) -> pd.DataFrame:
    """Each run's bags, decided at the threshold that its own validation bags set."""
    runs = (run for _, run in predictions.groupby(RUN, sort=False))
    return pd.concat(task.decided(r, task.threshold(r[r["part"] == "val"], point)) for r in runs)


def at_fixed_thresholds(
    task: Task, predictions: pd.DataFrame, training: pd.DataFrame, point: Point
) -> pd.DataFrame:
    """New bags, decided at the threshold that all of a model's `training` runs' validation sets."""
    validation = training[training["part"] == "val"].groupby("model")
    return pd.concat(
        task.decided(own, task.threshold(validation.get_group(model), point))
        for model, own in predictions.groupby("model", sort=False)
    )


def answer(
    task: Task, scores: pd.DataFrame, predictions: pd.DataFrame, resamples: Resamples
) -> pd.DataFrame:
    """`answer.csv`: a row for each metric, with the lead over the floor if that was fitted."""
    runs, tests = chosen_runs(scores, task), predictions[predictions["part"] == "test"]
    chosen, floor = tests.merge(runs[RUN]), tests[tests["model"] == FLOOR]
    rows = []
    for name in dict.fromkeys([task.primary, *task.metrics_of(tests)]):
        metric, own = task.all_metrics[name], resamples.of_bags(task, name, chosen)
        row = {"metric": name, "value": own.value, "low": own.low, "high": own.high}
        if (runs["model"] == FLOOR).all():
            row |= dict.fromkeys(("lead", "lead_low", "lead_high"), 0 * own.value + 0)
        elif len(floor):
            lead = own.minus(resamples.of_bags(task, name, floor))
            row |= {"lead": lead["difference"], "lead_low": lead["low"], "lead_high": lead["high"]}
        folds = runs["fold"].nunique()
        if metric.pooled:
            scored = 0 if pd.isna(own.value) else folds
        else:
            scored = runs.dropna(subset=name)["fold"].nunique()
        note = metric.undefined if scored < folds else ""
        rows.append(row | {"folds": folds, "folds_scored": scored, "note": note})
    columns = ["metric", "value", "low", "high", "lead", "lead_low", "lead_high"]
    return pd.DataFrame(rows, columns=[*columns, "folds", "folds_scored", "note"])
