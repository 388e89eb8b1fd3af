"""The scores that a run ends with, as plain text."""

from pathlib import Path
from textwrap import fill, indent

import pandas as pd

from bagbench.config.registry import label_of
from bagbench.io.csv import read_csv
from bagbench.report.tables import read_markdown, with_interval
from bagbench.studies.own_cohort.results import Results
from bagbench.studies.own_cohort.texts import answer_of


def synthetic_scores(folder: Path, delta: float) -> str:
    """Each model at its most bags, and at the size sweep's shift if it has that."""
    table = read_csv(folder / "summary.csv").assign(usual=lambda rows: rows["delta"] == delta)
    last = table.sort_values(["usual", "n"]).drop_duplicates("model", keep="last")
    last = last.sort_values("test_auroc", ascending=False)
    names = last["model"].map(label_of) + last["budget"].map({"smoke": ", smoke run"}).fillna("")
    shown = {"Model": names, "N": last["n"], "Δ": last["delta"].map("{:g}".format)}
    return _text(pd.DataFrame({**shown, "Test AUROC": last["test_auroc"].map("{:.3f}".format)}))


def cohort_scores(folder: Path, level: float, has_baselines: bool) -> str:
    """A table of each model's scores, and then the cohort's answer."""
    tables = ["answer", "scores", "summary", "splits", *(["baselines"] if has_baselines else [])]
    results = Results(folder / "facts.json", **{name: folder / f"{name}.csv" for name in tables})
    scores = results["summary"].set_index(["model", "metric"]).to_dict("index")
    rows = [
        {
            "Model": results.label(str(model)),
            "Validation": f"{validated:.3f}",
            f"Test {results.primary.name}": with_interval(scores[model, results.task.primary]),
            results.facts.say("Patch AUROC"): with_interval(scores[model, "patch_auroc"]) or None,
        }
        for model, validated in results.ranking.items()
    ]
    table = _text(pd.DataFrame(rows).dropna(axis=1, how="all").fillna(""))
    return "\n\n".join(
        [table, *(indent(fill(text, 98), "  ") for text in answer_of(results, level))]
    )


def standings(table: Path) -> str:
    return _text(read_markdown(table).loc[:, :"Sets"])


def _text(table: pd.DataFrame) -> str:
    rows = [list(map(str, table)), *table.astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
