"""The leaderboard's tables. Each function gives the numbers, and their form for people."""

from typing import Any

import pandas as pd

from bagbench.config.registry import label_of
from bagbench.io.atomic import StrPath
from bagbench.report.tables import Table, with_interval
from bagbench.studies.leaderboard.results import Board, Ranks


def models(scores: StrPath) -> Table:
    numbers = (ranks := Ranks(scores)).standings()
    shown = {"Rank": _rank(numbers), "Model": numbers["label"]}
    shown |= {name: _percent(numbers[column]) for name, column in wins_in(numbers).items()}
    shown |= {"Sources": numbers["sources"], "Sets": numbers["sets"]}
    shown |= _shortfall(numbers, ranks, "worst_shortfall") | {"On": numbers["worst_set"]}
    return numbers, pd.DataFrame(shown | _budget(numbers))


def wins_in(standings: pd.DataFrame) -> dict[str, str]:
    """The columns of wins by their headings. Each kind has one only if there are both."""
    kinds = {"Wins, real": "wins_real", "Wins, synthetic": "wins_synthetic"}
    return {"Wins": "wins"} | (kinds if standings[[*kinds.values()]].count().all() else {})


def pairs(scores: StrPath) -> Table:
    numbers, order = (ranks := Ranks(scores)).pairs(), ranks.standings().query("competes")["model"]
    shown = {"Model": [f"{i}. {ranks.labels[model]}" for i, model in enumerate(order, start=1)]}
    for place, other in enumerate(order, start=1):
        wins = numbers[numbers["other"] == other].set_index("model")["wins"]
        shown[str(place)] = list(_percent(wins.reindex(order)))
    return numbers, pd.DataFrame(shown)


def sources(scores: StrPath) -> Table:
    numbers = (ranks := Ranks(scores)).sources()
    names = numbers["label"].where(numbers["competes"], numbers["label"] + " (ceiling)")
    shown = {"Source": numbers["source"], "Model": names, **_shortfall(numbers, ranks)}
    return numbers, pd.DataFrame(shown | {"Sets": numbers["sets"]})


def sets(scores: StrPath) -> Table:
    numbers = (ranks := Ranks(scores)).sets()
    shown = {"Set": numbers["set"], "Metric": numbers["metric"], "Rank": _rank(numbers)}
    shown |= {"Model": numbers["label"], "Score": numbers["score"]}
    return numbers, pd.DataFrame(shown | _shortfall(numbers, ranks) | _budget(numbers))


def gaps(**stored: Any) -> Table:
    numbers = Board(**stored).gaps()
    rows = numbers.to_dict("records")
    shown = _named(numbers)
    shown["AUROC"] = numbers["test_auroc"]
    shown["Gap"] = [with_interval(r, "gap", "z.3f") if r["model"] != "bayes" else "" for r in rows]
    shown["Bags needed"] = [_needed(row) for row in rows]
    shown["ECE"] = numbers["ece"]
    shown["Instance AUROC"] = numbers["instance_auroc"]
    return numbers, shown.assign(Budget=numbers["budget"].replace("smoke", "smoke run"))


def localisation(**stored: Any) -> Table:
    numbers = Board(**stored).localisation()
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


def _rank(numbers: pd.DataFrame) -> "pd.Series[str]":
    ranks = numbers["rank"].astype(float).map("{:g}".format, na_action="ignore").astype(object)
    return ranks.where(numbers["competes"], "ceiling")


def _percent(shares: "pd.Series[float]") -> "pd.Series[str]":
    return shares.map("{:.0%}".format, na_action="ignore")


def _shortfall(numbers: pd.DataFrame, ranks: Ranks, column: str = "shortfall") -> dict[str, Any]:
    texts = [with_interval(row, column, "z.3f") for row in numbers.to_dict("records")]
    heading = column.replace("_", " ").capitalize()
    return {heading: texts, "Against": numbers["best_other"].map(ranks.labels)}


def _budget(numbers: pd.DataFrame) -> dict[str, Any]:
    seeds = numbers["seeds"].astype(str).replace("0", "")
    return {"Seeds": seeds, "Budget": numbers["budget"]}
