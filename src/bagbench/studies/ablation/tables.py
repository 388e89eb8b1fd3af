"""The paired differences of variants, as numbers and in their form for people."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.names import number
from bagbench.report.tables import Table, with_interval
from bagbench.report.verdicts import Verdict
from bagbench.studies.own_cohort.results import Results

Pairs = Sequence[Sequence[str]]


def synthetic(pairs: StrPath, scores: StrPath, shown: Pairs) -> Table:
    numbers = _of(read_csv(pairs), shown)
    smoke = set(
        read_csv(scores).query("budget == 'smoke'").set_index(["model", "n", "delta"]).index
    )
    rows = []
    for row in numbers.to_dict("records"):
        rows.append(_row(row, label_of, "AUROC", {"N": row["n"], "Δ": number(row["delta"])}))
        if any((row[side], row["n"], row["delta"]) in smoke for side in ("model", "other")):
            rows[-1]["Ahead"] = "smoke run: too few steps to tell"
    return numbers, pd.DataFrame(rows or [{"Note": "No two of these models ran at one size."}])


def cohort(differences: StrPath, facts: StrPath, shown: Pairs) -> Table:
    """The metric that ranks models, and that of the maps. The numbers have every metric."""
    numbers, results = _of(read_csv(differences), shown), Results(facts)
    within = results.facts.say("Patch AUROC within slides")
    names = {results.task.primary: results.primary.name, "patch_auroc_within": within}
    rows = [
        _row(row, results.label, "Difference", {"Metric": names[row["metric"]]})
        for row in numbers.dropna(subset="difference").to_dict("records")
        if row["metric"] in names
    ]
    return numbers, pd.DataFrame(rows or [{"Note": "No difference is defined."}])


def _of(table: pd.DataFrame, pairs: Pairs) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["model", "other"]).merge(table)


def _row(
    row: Mapping[Any, Any], label: Callable[[str], str], heading: str, where: Mapping[str, Any]
) -> dict[str, Any]:
    model, other, verdict = label(row["model"]), label(row["other"]), Verdict.of_lead(row)
    return {
        "Model": model,
        "Minus": other,
        **where,
        heading: with_interval(row, "difference", "+z.3f"),
        "Over seeds": f"{row['lowest_seed']:+z.3f} to {row['highest_seed']:+z.3f}",
        "Ahead": {Verdict.HOLDS: model, Verdict.FAILS: other}.get(verdict, str(verdict)),
    }
