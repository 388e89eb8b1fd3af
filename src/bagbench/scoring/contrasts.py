"""Paired differences between what was scored on the same resamples: models, maps or posteriors."""

from collections.abc import Mapping
from itertools import permutations

import pandas as pd

from bagbench.scoring.intervals import DIFFERENCE, Estimate
from bagbench.scoring.maps import SCORE
from bagbench.scoring.measures import NEARLY_ALL
from bagbench.scoring.resamples import Resamples
from bagbench.tasks import TWO_CLASSES


def contrasts(estimates: Mapping[tuple[str, str], Estimate]) -> pd.DataFrame:
    """`model` minus `other`, for every pair both ways round. The keys are a metric and a name."""
    rows = [
        {"model": a[1], "other": b[1], "metric": a[0], **estimates[a].minus(estimates[b])}
        for a, b in permutations(estimates, 2)
        if a[0] == b[0]
    ]
    if quiet := estimates.get(("quiet_share", SCORE)):
        names = {"model": SCORE, "other": "nearly all", "metric": "quiet_share"}
        draws, seeds = quiet.draws * 0 + NEARLY_ALL, quiet.seeds * 0 + NEARLY_ALL
        claimed = Estimate(NEARLY_ALL, NEARLY_ALL, NEARLY_ALL, draws, seeds)  # it has no error
        rows.append({**names, **quiet.minus(claimed)})
    return pd.DataFrame(rows, columns=["model", "other", "metric", *DIFFERENCE])


def score_posteriors(
    predictions: pd.DataFrame, splits: pd.DataFrame, draws: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The numbers of Fig. 3 per posterior, fold and seed, and the posteriors' differences."""
    task, tests = TWO_CLASSES, predictions[predictions["part"] == "test"]
    tests = tests.assign(posterior=tests["model"].str.split(".").str[-1])
    keys, names = ["posterior", "fold", "seed"], ("accuracy", "nll", "ece", "ece_per_slide")
    rows = [
        (*run, *(task.score(name, test) for name in names))
        for run, test in tests.groupby(keys, sort=False)
    ]
    resamples = Resamples(splits[splits["fold"].isin(tests["fold"])], draws, level)
    estimates = {
        (name, str(posterior)): resamples.of_bags(task, name, own)
        for posterior, own in tests.groupby("posterior", sort=False)
        for name in names[:2]
    }
    return pd.DataFrame(rows, columns=[*keys, *names]), contrasts(estimates)
