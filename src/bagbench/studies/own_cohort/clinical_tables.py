"""The tables of a clinical paper: the answer, the patients, thresholds and hazard ratios."""

import re
from typing import Any

import pandas as pd
from scipy.special import expit

from bagbench.config.registry import FLOOR
from bagbench.report.tables import Table, with_interval
from bagbench.report.words import in_a_sentence
from bagbench.studies.own_cohort.results import Results, lead_in

_BASELINES = {
    "site": "The site alone",
    "floor_by_site": "The linear floor, in folds by site",
    "position": "The position alone",
    "covariates": "The covariates alone",
    "covariates_and_image": "The covariates and the image",
}
_AGAINST = {
    "answer": "the image",
    "floor": "the linear floor",
    "covariates": "the covariates alone",
}


def answer(**files: Any) -> Table:
    results = Results(**files)
    metric, lead = results.task.primary, lead_in(results.answer[results.task.primary])
    summary = results["summary"].set_index(["model", "metric"]).to_dict("index")
    image = {"name": f"The image ({in_a_sentence(results.chosen_label)})", **results.answer[metric]}
    rows = [image]
    if (FLOOR, metric) in summary and set(results.choices["model"]) != {FLOOR}:
        image["against"] = lead and f"{lead} against the linear floor"
        floor = summary[FLOOR, metric]
        rows.append({"name": "The linear floor", "value": floor["mean"], **floor})
    for name, row in results.baselines.items():
        gap = lead_in(row, "difference")
        against = gap and f"{gap} against {_AGAINST[row['minus']]}"
        rows.append({"name": _BASELINES[name], **row, "against": against})
        if name == "site" and "floor_by_site" not in results.baselines:
            rows[-1] |= {"value": None, "note": "of no use: every fold tests new sites"}
    shown = pd.DataFrame(
        {
            "Predicted from": row["name"],
            f"Test {results.primary.name}": with_interval(row, "value") or row["note"],
            "Difference": row.get("against") or None,
        }
        for row in rows
    )
    return pd.DataFrame(rows)[["name", "value", "low", "high"]], shown.dropna(axis=1, how="all")


def flow(unused: str, **files: Any) -> Table:
    """`unused` says why a sound, labelled slide can be left out."""
    results = Results(**files)
    slides, splits = results["slides"], results["splits"]
    sound = slides[slides["status"] == "ok"]
    labelled = sound.dropna(subset="label")
    tested = splits[splits["part"] == "test"].drop_duplicates("slide_id")
    steps = {
        "Found as files, or listed with a label": slides,
        "Left out: no file, or a bad one": slides.drop(sound.index),
        "Left out: no label for this task": sound.drop(labelled.index),
        f"Left out: {unused}": labelled[~labelled["slide_id"].isin(splits["slide_id"])],
        "In the study": splits.drop_duplicates("slide_id"),
        "Tested": tested,
    }
    rows = [(step, len(own), own["case_id"].nunique()) for step, own in steps.items() if len(own)]
    numbers = pd.DataFrame(rows, columns=["step", "slides", "patients"])
    shown = numbers if results.facts.has_patients else numbers.drop(columns="patients")
    return numbers, shown.rename(columns={"slides": results.facts.slides}).rename(
        columns=str.capitalize
    )


def patients(**files: Any) -> Table:
    numbers = Results(**files).as_text("characteristics")
    repeats = numbers["characteristic"].duplicated()
    shown = numbers.assign(characteristic=numbers["characteristic"].mask(repeats, ""))
    shown = shown if any(shown["level"]) else shown.drop(columns="level")
    return numbers, shown.rename(columns={"characteristic": "Characteristic", "level": ""})


def threshold(**files: Any) -> Table:
    """A task without a threshold has no rows."""
    results = Results(**files)
    names = {name: metric.name for name, metric in results.task.clinical_metrics.items()}
    summary = results["summary"].query("metric in @names")
    numbers = summary[["model", "metric", "mean", "low", "high"]]
    if "sensitivity" not in results.answer:
        return numbers, pd.DataFrame(columns=["Model"])

    def row(label: str, tests: pd.DataFrame, cells: dict[str, str]) -> dict[str, str]:
        ends = dict.fromkeys(f"{end:.3g}" for end in expit(tests["threshold"].agg(["min", "max"])))
        return {"Model": label, f"P({results.task.names[-1]}) above": " to ".join(ends), **cells}

    cells = {label: with_interval(results.answer[name], "value") for name, label in names.items()}
    rows = [row(results.chosen_label, results.chosen_tests, cells)]
    for model, own in summary.groupby("model", sort=False):
        if (label := results.label(str(model))) != results.chosen_label:
            cells = {names[r["metric"]]: with_interval(r) for r in own.to_dict("records")}
            rows.append(row(label, results.tests[results.tests["model"] == model], cells))
    return numbers, pd.DataFrame(rows)


def hazards(**files: Any) -> Table:
    numbers = Results(**files)["hazards"]
    shown = pd.DataFrame({"Term": numbers["term"], "Comparison": numbers["level"]})
    for prefix, name in {"": "Hazard ratio", "adjusted_": "Adjusted"}.items():
        if f"{prefix}ratio" in numbers:
            ratios = numbers[[prefix + end for end in ("ratio", "low", "high")]]
            rows = ratios.set_axis(["mean", "low", "high"], axis=1).to_dict("records")
            cells = (re.sub(r"\.(?!\d)", "", with_interval(row, form="#.3g")) for row in rows)
            shown[name] = [cell or "no estimate" for cell in cells]
    return numbers, shown


def horizons(**files: Any) -> Table:
    results = Results(**files)
    numbers = results["horizons"]
    shown = {
        f"Time ({results.facts.column})": numbers["time"].map("{:g}".format),
        "Events by then": numbers["events"],
        "Still at risk": numbers["at_risk"],
        "AUROC": [with_interval(row, "value") for row in numbers.to_dict("records")],
    }
    return numbers, pd.DataFrame(shown)
