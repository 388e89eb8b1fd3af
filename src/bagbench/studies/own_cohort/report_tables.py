"""The tables of a cohort's report. Each function gives the numbers, and their form for people."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bagbench.config.registry import FLOOR
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.report.tables import Table, with_interval
from bagbench.studies.own_cohort.results import CHOICE, Results, lead_in

_WORST = 10


def models(**files: Any) -> Table:
    results = Results(**files)
    names, summary = _metric_names(results), results["summary"].dropna(subset="mean")
    numbers = summary.loc[
        summary["metric"].isin(names), ["model", "metric", "mean", "sd", "low", "high"]
    ]
    runs = results["scores"]["model"].value_counts()
    cells = {
        (row["model"], row["metric"]): with_interval(row)
        + _in_only(row["runs"], runs[row["model"]], "runs")
        for row in summary.to_dict("records")
    }
    pairs = results["differences"].set_index(["model", "other", "metric"]).to_dict("index")
    primary, times = results.task.primary, results.choices["model"].value_counts()
    lead = f"Lead over {results.task.linear_name}"
    rows: list[dict[str, str | None]] = []
    for model, validated in results.ranking.items():
        pair = pairs.get((model, FLOOR, primary))
        rows.append(
            {
                "Model": results.label(str(model)),
                "Chosen": f"{times.get(model, 0)} of {times.sum()}",
                f"Validation {results.primary.name}": f"{validated:.3f}",
                **{name: cells.get((model, metric)) for metric, name in names.items()},
                lead: with_interval(pair, "difference", "+.3f") if pair else None,
            }
        )
    if len(results.contenders) > 1 and len(results.choices) > 1:
        answers = {
            names[metric]: with_interval(row, "value")
            + _in_only(row["folds_scored"], row["folds"], "folds")
            or None
            for metric, row in results.answer.items()
            if metric in names
        }
        choice = {"Model": CHOICE, **answers, lead: lead_in(results.answer[primary]) or None}
        rows.insert(0, dict.fromkeys(rows[0]) | choice)
    numbers = numbers.assign(validation=numbers["model"].map(results.ranking))
    return numbers, pd.DataFrame(rows).dropna(axis=1, how="all")


def splits(**files: Any) -> Table:
    results, rows = Results(**files), []
    for (fold, part), slides in results["splits"].groupby(["fold", "part"], sort=False):
        bags = slides.drop_duplicates("case_id") if results.facts.unit == "patient" else slides
        labels = results.task.count(bags["label"].tolist())
        rows.append((fold, part, len(slides), slides["case_id"].nunique(), labels))
    numbers = pd.DataFrame(rows, columns=["fold", "part", "slides", "patients", "labels"])
    patients = numbers["patients"].astype(str) + " patients, " if results.facts.has_patients else ""
    text = (
        patients + numbers["slides"].astype(str) + f" {results.facts.slides}: " + numbers["labels"]
    )
    wide = numbers.assign(text=text).pivot(index="fold", columns="part", values="text")
    names = {"fold": "Fold", "train": "Training", "val": "Validation", "test": "Test"}
    return numbers, wide.reset_index()[list(names)].rename(columns=names)


def errors(**files: Any) -> Table:
    results = Results(**files)
    runs = results.chosen_tests.groupby(["fold", "seed"])
    judged = pd.concat(results.task.errors(run) for _, run in runs).drop_duplicates("slide_id")
    ids = ["slide_id", "case_id"] if results.facts.has_patients else ["slide_id"]
    numbers = judged.nlargest(_WORST, "error")[[*ids, "fold", "truth", "answer", "error"]]
    names = {"slide_id": results.facts.say("Slide"), "case_id": "Patient"}
    return numbers, numbers.rename(columns=lambda name: names.get(name, name.capitalize()))


def comparisons(table: StrPath, facts: list[StrPath], cohorts: list[str]) -> Table:
    results = dict(zip(cohorts, map(Results, facts), strict=True))
    numbers = read_csv(table, ["cohort", "other"])
    rows = [
        {
            "Cohort": row["cohort"],
            "Minus": row["other"],
            "Model": own.label(row["model"]),
            "Metric": own.primary.name,
            "Difference": with_interval(row, form="+z.3f"),
        }
        for row in numbers.to_dict("records")
        if (own := results[row["cohort"]]).task.primary == row["metric"]
    ]
    nothing = {"Note": "No two of these cohorts have the same patients, labels and splits."}
    return numbers, pd.DataFrame(rows or [nothing])


def _in_only(scored: int, total: int, what: str) -> str:
    return f" in {scored} of {total} {what}" if 0 < scored < total else ""


def _metric_names(results: Results) -> Mapping[str, str]:
    """The metrics' names, the ranking one first. The paper's form of the ECE is left out."""
    task = results.task
    own = [task.primary, *(name for name in task.metrics if name != "ece_per_slide")]
    of_maps = results.facts.say("Patch AUROC")
    within = {
        "patch_auroc": of_maps,
        "patch_auroc_within": f"{of_maps} within {results.facts.slides}",
    }
    return {name: task.metrics[name].name for name in own} | within
