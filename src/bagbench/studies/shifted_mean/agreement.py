"""How far our points lie from the published ones, and whether other seeds lie as far apart."""

import pandas as pd

from bagbench.config.registry import label_of
from bagbench.config.synthetic import PAPER_MODELS
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.report.tables import Table
from bagbench.studies.shifted_mean.design import FAR
from bagbench.studies.shifted_mean.results import POINT, Results, named

_NO_SEEDS = "no other seeds run"


def published_points() -> pd.DataFrame:
    """The trained points of Figs 1 and A.1."""
    table = Results.published().summary
    return table.loc[table["model"].isin(PAPER_MODELS), ["figure", *POINT, "test_auroc"]]


def paired(summary: pd.DataFrame) -> pd.DataFrame:
    """The published points that we ran at the full budget or a reduced one."""
    ours = summary.loc[summary["budget"].isin(["full", "reduced"])]
    theirs = published_points().rename(columns={"test_auroc": "published_auroc"})
    rows = theirs.merge(ours[[*POINT, "budget", "test_auroc"]], on=POINT)
    rows["difference"] = rows["test_auroc"] - rows["published_auroc"]
    rows["far"] = rows["difference"].abs().round(12) > FAR
    return rows


def medians(summary: StrPath) -> Table:
    """Over full-budget points: all of them, each figure's, and each model's."""
    theirs, ours = published_points(), paired(read_csv(summary)).query("budget == 'full'")
    groups = {"All": "figure == figure"}
    groups |= {f"Fig. {name}": f"figure == '{name}'" for name in theirs["figure"].unique()}
    groups |= {label_of(model): f"model == '{model}'" for model in PAPER_MODELS}
    rows = []
    for name, members in groups.items():
        ran = ours.query(members)
        sizes = ran["difference"].abs()
        counts = len(theirs.query(members)), len(ran)
        rows.append((name, *counts, sizes.median(), sizes.max(), int(ran["far"].sum())))
    headings = {
        "points": "Points",
        "published": "Published",
        "full_budget": "Run at full budget",
        "median_difference": "Median difference",
        "largest_difference": "Largest difference",
        "far": f"Over {FAR}",
    }
    numbers = pd.DataFrame(rows, columns=list(headings))
    median = numbers["median_difference"].map("{:.4f}".format, na_action="ignore")
    return numbers, numbers.assign(median_difference=median).rename(columns=headings)


def far_points(summary: StrPath, scores: StrPath, replicates: StrPath | None = None) -> Table:
    """The other seeds of a point are its replicates, and the study's own if it has several."""
    own = read_csv(scores)
    others = [own[own.duplicated(POINT, keep=False)]]
    others += [read_csv(replicates)] if replicates else []
    runs = pd.concat([table[[*POINT, "test_auroc"]] for table in others])
    ranges = runs.groupby(POINT, as_index=False).agg(
        other_seeds=("test_auroc", "count"),
        lowest=("test_auroc", "min"),
        highest=("test_auroc", "max"),
    )
    numbers = paired(read_csv(summary)).query("far").drop(columns="far").merge(ranges, how="left")
    numbers["other_seeds"] = numbers["other_seeds"].fillna(0).astype(int)
    low, high, ran = numbers["lowest"], numbers["highest"], numbers["other_seeds"] > 0
    for column, answer in {
        "spans_published": numbers["published_auroc"].between(low, high),
        "as_wide_as_difference": high - low >= numbers["difference"].abs(),
    }.items():
        numbers[column] = answer.map({True: "yes", False: "no"}).where(ran, _NO_SEEDS)

    shown = named(numbers, POINT)
    shown["Budget"] = numbers["budget"]
    shown["Our AUROC"] = numbers["test_auroc"]
    shown["Published"] = numbers["published_auroc"]
    shown["Ours minus published"] = numbers["difference"]
    shown["Other seeds"] = numbers["other_seeds"]
    shown["Their range"] = [
        "" if pd.isna(first) else f"{first:.3f} to {last:.3f}"
        for first, last in zip(low, high, strict=True)
    ]
    shown["Spans the published value"] = numbers["spans_published"]
    shown["As wide as the difference"] = numbers["as_wide_as_difference"].where(ran, "")
    return numbers, shown
