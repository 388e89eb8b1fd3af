"""Outside validation: a labelled cohort, scored by models and thresholds that it had no part in."""

from collections.abc import Mapping

import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.errors import InputError, some
from bagbench.scoring.answer import answer
from bagbench.scoring.contrasts import contrasts
from bagbench.scoring.intervals import Estimate
from bagbench.scoring.predictions import read_predictions
from bagbench.scoring.resamples import Resamples
from bagbench.scoring.slide_summary import stored
from bagbench.tasks import Task


def labelled_tests(
    task: Task, predictions: pd.DataFrame, slides: pd.DataFrame, key: str, cohort: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `predictions.csv` and `splits.csv` of the labelled bags that are new to all models.

    `slides` has each labelled slide's `case_id`, label, and any `group` larger than a patient.
    The column `key` names a bag.
    """
    seen = predictions.loc[predictions["in_training"], key]
    slides = slides[slides[key].isin(predictions[key]) & ~slides[key].isin(seen)]
    if slides.empty:
        raise InputError(
            f"every labelled bag of the cohort '{cohort}', or its patient, trained the models, so "
            "it cannot validate them. Take it out of `slides.predict.cohorts`, or those patients "
            "out of the training cohort."
        )
    bags = slides.drop_duplicates([key, *task.columns])
    if len(unsure := bags.loc[bags[key].duplicated(), key]):
        raise InputError(
            f"the models predict patients, and in the cohort '{cohort}' the slides of "
            f"{some(unsure.tolist())} have different labels. Give each patient one."
        )
    tests = predictions.merge(bags[[key, *task.columns]]).assign(fold=0, seed=0, part="test")
    splits = slides.assign(fold=0, part="test", group=slides.get("group", slides["case_id"]))
    return tests.assign(**task.in_words(tests)), splits


def score_outside(
    task: Task, tests: pd.DataFrame, files: Mapping[str, StrPath], resamples: Resamples
) -> dict[str, pd.DataFrame]:
    """The tables that a cohort has. The training cohort's validation chooses the `answer`."""
    metrics = task.metrics_of(tests)
    scores, summaries, estimates = [], [], dict[tuple[str, str], Estimate]()
    for model, file in files.items():
        own = tests[tests["model"] == model]
        found = {name: resamples.of_bags(task, name, own) for name in metrics}
        row = {"model": model, "fold": 0, "seed": 0} | {n: e.value for n, e in found.items()}
        scores.append(row | read_predictions(file)[1]["choice"])
        summaries.append(stored(found, pd.DataFrame([row]), metrics)["summary"])
        summaries[-1].insert(0, "model", model)
        estimates |= {(name, model): estimate for name, estimate in found.items()}
    table = pd.DataFrame(scores)
    return {
        "scores": table,
        "summary": pd.concat(summaries),
        "differences": contrasts(estimates),
        "answer": answer(task, table, tests, resamples),
    }
