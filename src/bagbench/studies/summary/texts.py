"""The summary's sentences, each from stored scores."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bagbench.config.registry import FLOOR, label_of
from bagbench.config.synthetic import PAPER_MODELS
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.report.exhibit import reduced_run
from bagbench.report.tables import with_interval
from bagbench.report.words import counted
from bagbench.studies.own_cohort.results import Results
from bagbench.studies.own_cohort.texts import headline

_SHORTFALLS = {"reduced": "less than the paper's budget", "modified": "settings of their own"}


def on_study(summary: StrPath, differences: StrPath, delta: float, level: float) -> list[str]:
    """Models meet at one point: the most bags, at the size sweep's shift if it has that."""
    table = read_csv(summary)
    fits = table[table["model"] != "bayes"]
    points = len(fits.drop_duplicates(["n", "delta"]))
    most = "up to " if len(fits) < points * fits["model"].nunique() else ""
    lines = [
        f"{counted(fits['model'].nunique(), 'model')} ran, at {most}{counted(points, 'point')} of "
        f"training set size N and shift Δ, with {counted(fits['seeds'].max(), 'seed')}."
    ]
    trained = fits[fits["budget"] != "smoke"]
    if trained.empty:
        return [f"{lines[0]} All were smoke runs, which say nothing of the gap to Bayes."]
    *_, (_, n, shift) = sorted(
        zip(trained["delta"] == delta, trained["n"], trained["delta"], strict=True)
    )

    def at_point(rows: pd.DataFrame) -> pd.DataFrame:
        is_here: pd.Series[bool] = (rows["n"] == n) & (rows["delta"] == shift)
        return rows[is_here].set_index("model")

    here, paired = at_point(trained), at_point(read_csv(differences))
    ceiling = at_point(table)["test_auroc"]["bayes"]
    gaps = (ceiling - here["test_auroc"]).sort_values(kind="stable")
    one_seed = paired.index.is_unique  # the intervals are each of one fit

    def gap(model: str) -> str:
        row = {**paired.to_dict("index")[model], "mean": gaps[model]} if one_seed else {}
        shown = with_interval(row, form="z.3f") if row else f"{gaps[model]:z.3f}"
        return f"{shown} for {label_of(model)}"

    closest, furthest = gaps.index[0], gaps.index[-1]
    span = f"is {gap(closest)}" if len(gaps) == 1 else f"is from {gap(closest)} to {gap(furthest)}"
    lines.append(
        f"At N = {n:,} and Δ = {shift:g}, the Bayes estimator has a test AUROC of {ceiling:.3f}. "
        f"The gap to it {span}{f', with {100 * level:g}% intervals' if one_seed else ''}."
    )
    papers = [model for model in gaps.index if model in PAPER_MODELS]
    if papers and papers[0] not in (closest, furthest):
        lines.append(f"Among the paper's models, the smallest gap is {gap(papers[0])}.")
    if smoke := [model for model in fits["model"].unique() if model not in set(trained["model"])]:
        lines.append(f"Left out as smoke runs: {_labels(smoke)}.")
    if absent := [model for model in trained["model"].unique() if model not in gaps]:
        lines.append(f"Not trained at that point: {_labels(absent)}.")
    short = [
        f"{count} of the {len(here)} models compared had {words}"
        if len(here) > 1
        else f"it had {words}"
        for budget, words in _SHORTFALLS.items()
        if (count := (here["budget"] == budget).sum())
    ]
    return [" ".join([*lines, reduced_run(short)]).strip()]


def on_cohort(level: float, caveats: Sequence[str], **files: Any) -> list[str]:
    results = Results(**files)
    name, metric, models = results.label, results.task.primary, results.contenders
    summary = results.of_models("summary", models).dropna(subset="mean")
    ranked = summary.sort_values("mean", ascending=False, kind="stable")
    scores, maps = (ranked[ranked["metric"] == key] for key in (metric, "patch_auroc"))
    lines = [headline(results, level)]
    if len(rows := scores.to_dict("records")) > 1:
        first, last = rows[0], rows[-1]
        tied = [name(row["model"]) for row in rows if row["mean"] == first["mean"]]
        score = f"a test {results.primary.name} of {with_interval(first)}"
        if len(tied) == len(rows):
            lines.append(f"All have a test {results.primary.name} of {first['mean']:.3f}.")
        else:
            lead = "leads" if len(tied) == 1 else f"shares the lead with {', '.join(tied[1:])},"
            lines.append(
                f"Of the single models, {tied[0]} {lead} with {score}, and "
                f"{name(last['model'])} is last with {last['mean']:.3f}."
            )
            behind = [row["model"] for row in rows[len(tied) :]]
            others = [behind[0], FLOOR] if FLOOR in behind[1:] else behind[:1]
            leads = ", and ".join(_lead(results, first["model"], other) for other in others)
            lines.append(
                f"It is ahead {leads}. The test bags chose this leader, which flatters it."
            )
    if len(maps) > 1:
        best, worst = maps.iloc[0], maps.iloc[-1]
        lines.append(
            f"Patch AUROC, which says whether a model looks in the right place, is from "
            f"{worst['mean']:.3f} for {name(worst['model'])} to {best['mean']:.3f} for "
            f"{name(best['model'])}."
        )
    return [" ".join(filter(None, [*lines, *caveats]))]


def _lead(results: Results, model: str, other: str) -> str:
    table = results["differences"].set_index(["model", "other", "metric"])
    row = table.to_dict("index")[model, other, results.task.primary]
    doubt = ", which may be chance" if row["low"] <= 0 else ""
    return f"of {results.label(other)} by {with_interval(row, 'difference', 'z.3f')}{doubt}"


def _labels(models: Iterable[str]) -> str:
    return ", ".join(map(label_of, models))
