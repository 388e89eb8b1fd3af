"""Paired differences between cohorts with the same patients and labels, such as two encoders'."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

from bagbench.io.csv import read_csv
from bagbench.io.formats import read_frame
from bagbench.io.names import encode
from bagbench.scoring.intervals import DIFFERENCE, Estimate
from bagbench.scoring.slide_summary import restored

_KEYS = ["cohort", "other", "model", "metric"]


def compare_cohorts(
    root: Path, questions: Mapping[str, str], models: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """`cohort` minus `other`. Only cohorts with the same text in `questions` can be a pair.

    A pair is compared in the `models` that both have. Their draws are paired already, since a
    resample follows from the tested groups alone.
    """
    asked = {name: (text, _labelled_parts(root / name)) for name, text in questions.items()}
    rows = []
    for pair in combinations(questions, 2):
        if asked[pair[0]] != asked[pair[1]]:
            continue
        for model in (model for model in models[pair[0]] if model in models[pair[1]]):
            ours, theirs = (_estimates(root / name, model) for name in pair)
            rows += [
                (*pair, model, metric, *ours[metric].minus(theirs[metric]).values())
                for metric in ours
                if metric in theirs
            ]
    return pd.DataFrame(rows, columns=[*_KEYS, "mean", *DIFFERENCE[1:]])


def _labelled_parts(folder: Path) -> set[tuple[object, ...]]:
    splits = read_csv(folder / "splits.csv", ["case_id", "group"])
    known = splits.drop(columns=["slide_id", "shared"])
    return set(known.itertuples(index=False, name=None))


def _estimates(folder: Path, model: str) -> dict[str, Estimate]:
    tables = {
        name: read_frame(folder / "measures" / encode(model) / f"{name}.parquet", "measures")[0]
        for name in ("summary", "draws", "seeds")
    }
    return {name: own for name, own in restored(tables).items() if pd.notna(own.value)}
