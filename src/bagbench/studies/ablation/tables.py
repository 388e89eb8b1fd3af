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
from bagbench.scoring.intervals import DIFFERENCE
from bagbench.studies.own_cohort.results import Results

Pairs = Sequence[Sequence[str]]
_SIDES = ["model", "other"]


def synthetic(pairs: StrPath, scores: StrPath, shown: Pairs) -> Table:
    numbers = pd.DataFrame(shown, columns=_SIDES).merge(read_csv(pairs))
    rows, smoke = [], read_csv(scores).query("budget == 'smoke'").set_index(["model", "n", "delta"])
    for row in numbers.to_dict("records"):
        rows.append(_row(row, label_of, "AUROC", {"N": row["n"], "Δ": number(row["delta"])}))
        if any((row[side], row["n"], row["delta"]) in smoke.index for side in _SIDES):
            rows[-1]["Ahead"] = "smoke run: too few steps to tell"
    return numbers, pd.DataFrame(rows or [{"Note": "No two of these models ran at one size."}])


def cohort(differences: StrPath, facts: StrPath, shown: Pairs) -> Table:
    """The metric that ranks models, and that of the maps. The numbers have every metric."""
    numbers = pd.DataFrame(shown, columns=_SIDES).merge(read_csv(differences))
    within = (results := Results(facts)).facts.say("Patch AUROC within slides")
    names = {results.task.primary: results.primary.name, "patch_auroc_within": within}
    rows = [
        _row(row, results.label, "Difference", {"Metric": names[row["metric"]]})
        for row in numbers.dropna(subset="difference").to_dict("records")
        if row["metric"] in names
    ]
    return numbers, pd.DataFrame(rows or [{"Note": "No difference is defined."}])


def _row(
    row: Mapping[Any, Any], label: Callable[[str], str], heading: str, where: Mapping[str, Any]
) -> dict[str, Any]:
    model, other, verdict = label(row["model"]), label(row["other"]), Verdict.of_lead(row)
    return {
        "Model": model,
        "Minus": other,
        **where,
        heading: with_interval(row, "difference", "+z.3f"),
        "Seeds": " to ".join(dict.fromkeys(f"{row[end]:+z.3f}" for end in DIFFERENCE[-2:])),
        "Ahead": {Verdict.HOLDS: model, Verdict.FAILS: other}.get(verdict, str(verdict)),
    }
