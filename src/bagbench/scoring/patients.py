"""Who is in a cohort, and the score within each subgroup of them."""

from collections.abc import Iterator

import pandas as pd

from bagbench.scoring.covariates import MISSING, is_measured, levels
from bagbench.scoring.resamples import Resamples
from bagbench.tasks import Task

_FEWEST = 6  # of fewer values, the quartiles would be single patients' own


def characteristics(
    task: Task, bags: pd.DataFrame, known: pd.DataFrame, cases: str
) -> pd.DataFrame:
    """A paper's first table, for all bags and for those of each label. `known` has a row for each.

    Where a bag is a slide, a patient counts once in each column, by their first slide in it.
    """
    groups = {"All": bags} | {name: bags[bags["label"] == i] for i, name in enumerate(task.names)}

    def described(own: pd.DataFrame) -> Iterator[tuple[tuple[str, str], str]]:
        people = own.drop_duplicates("case_id")
        yield (cases.capitalize(), ""), str(len(people))
        if own is bags:
            yield from (
                ((name, ""), text) for name, text in task.outcome(task.labels(people)).items()
            )
        for name, column in known.items():
            values = column[people.index]
            counts = levels(column)[people.index].value_counts(sort=False)
            if is_measured(column):
                low, middle, high = values.quantile([0.25, 0.5, 0.75])
                text = f"{middle:.4g} [{low:.4g}, {high:.4g}]" if values.count() >= _FEWEST else ""
                yield (str(name), "median [quartiles]"), text
                counts = counts[[MISSING]]
            for level, count in counts.items():
                yield (str(name), str(level)), f"{count} ({count / len(people):.0%})"

    columns = [
        pd.Series(dict(described(own)), name=name) for name, own in groups.items() if len(own)
    ]
    table = pd.concat(columns, axis=1, sort=False)
    return table.rename_axis(["characteristic", "level"]).reset_index()


def subgroups(
    task: Task, tests: pd.DataFrame, known: pd.DataFrame, resamples: Resamples
) -> pd.DataFrame:
    """`subgroups.csv`, from the chosen models' `tests`, which share their index with `known`."""
    rows = []
    for name, column in known.items():
        for level, own in tests.groupby(levels(column)[tests.index], observed=True):
            for metric in dict.fromkeys([task.primary, *task.metrics_of(tests)]):
                found = resamples.of_bags(task, metric, own)
                score = found.value, found.low, found.high
                rows.append((name, level, metric, own["case_id"].nunique(), *score))
    columns = ["column", "level", "metric", "patients", "value", "low", "high"]
    return pd.DataFrame(rows, columns=columns)
