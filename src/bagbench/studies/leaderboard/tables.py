"""The leaderboard's tables. Each function gives the numbers, and their form for people."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bagbench.config.registry import label_of
from bagbench.report.tables import Table, with_interval
from bagbench.studies.leaderboard.results import KINDS, Board, standings


def models(**sources: Any) -> Table:
    entries = Board(**sources).entries()
    numbers, kinds = standings(entries), [kind for kind in KINDS if kind in set(entries["kind"])]
    ranks = {
        "Mean rank": "mean_rank",
        **{kind.capitalize(): f"mean_rank_{kind}" for kind in kinds if len(kinds) > 1},
        "Where entered": "mean_rank_where_entered",
    }
    rows = [
        {
            "Model": label_of(row["model"]),
            "Sets": f"{row['sets']} of {entries['set'].nunique()}",
            **{name: _mean_rank(row, column) for name, column in ranks.items()},
            "Worst shortfall": with_interval(row, "worst_shortfall", "z.3f"),
            "On": row["worst_set"],
            "Against": _rival(row),
        }
        for row in numbers.to_dict("records")
    ]
    return numbers, pd.DataFrame(rows)


def sets(**sources: Any) -> Table:
    numbers = Board(**sources).entries()
    rows = [
        {
            "Set": row["set"],
            "Metric": row["metric"],
            "Model": label_of(row["model"]),
            "Score": row["score"],
            "Rank": _rank(row),
            "Shortfall": with_interval(row, "shortfall", "z.3f"),
            "Against": _rival(row),
        }
        for row in numbers.to_dict("records")
    ]
    return numbers, pd.DataFrame(rows)


def gaps(**sources: Any) -> Table:
    numbers = Board(**sources).gaps()
    rows = numbers.to_dict("records")
    shown = _named(numbers)
    shown["AUROC"] = numbers["test_auroc"]
    shown["Gap"] = [with_interval(r, "gap", "z.3f") if r["model"] != "bayes" else "" for r in rows]
    shown["Bags needed"] = [_needed(row) for row in rows]
    shown["ECE"] = numbers["ece"]
    shown["Instance AUROC"] = numbers["instance_auroc"]
    return numbers, shown.assign(Budget=numbers["budget"].replace("smoke", "smoke run"))


def localisation(**sources: Any) -> Table:
    numbers = Board(**sources).localisation()
    shown = _named(numbers)
    names = numbers["map"].str.replace("_", " ")
    shown["Map"] = names.where(numbers["model"] != "bayes", "exact posterior")
    shown["Pooled AUROC"] = numbers["instance_auroc"]
    shown["AUROC in a bag"] = numbers["within_auroc"]
    shown["With posterior"] = numbers["posterior_correlation"]
    shown["With entropy"] = numbers["entropy_correlation"]
    return numbers, shown.assign(Budget=numbers["budget"].replace("smoke", "smoke run"))


def _named(numbers: pd.DataFrame) -> pd.DataFrame:
    sizes = numbers["n"].astype("Int64").where(numbers["model"] != "bayes")
    return pd.DataFrame(
        {"Generator": numbers["generator"], "Model": numbers["model"].map(label_of), "N": sizes}
    )


def _needed(row: dict[Any, Any]) -> str:
    if row["model"] == "bayes" or row["budget"] == "smoke":
        return ""
    if pd.isna(row["bags_needed"]):
        return f"> {row['n']}"
    return f"{'≤ ' if row['bags_needed'] == row['smallest_n'] else ''}{row['bags_needed']}"


def _mean_rank(row: Mapping[Any, Any], column: str) -> str:
    if not row["competes"]:
        return "ceiling" if column == "mean_rank" else ""
    return f"{row[column]:.2f}" if pd.notna(row[column]) else "absent"


def _rank(row: Mapping[Any, Any]) -> str:
    if not row["competes"]:
        return "ceiling"
    if pd.isna(row["score"]):
        return "absent"
    return f"{row['rank']:g} of {row['entrants']}"


def _rival(row: Mapping[Any, Any]) -> str:
    return "" if pd.isna(row["best_other"]) else label_of(row["best_other"])
