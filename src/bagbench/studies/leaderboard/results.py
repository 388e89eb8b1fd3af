"""Every model on every set: its gap to Bayes, its wins, and its shortfall from its best rival."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.formats import read_frame
from bagbench.scoring.bootstrap import percentile_interval
from bagbench.studies.leaderboard.exhibits import WITHIN

_POINT = ["generator", "model", "n"]
_ABOUT = ["kind", "source", "set", "metric"]
_SHORTFALL = ["shortfall", "low", "high"]


class Board:
    """The stored results of a run's size sweeps.

    A sweep has a `generator`, its sizes `n`, a `delta` and a `level`. `files` has, for each table
    that is needed, a path for each sweep.
    """

    def __init__(
        self, sweeps: Sequence[Mapping[str, Any]], smoke: bool = True, **files: Sequence[StrPath]
    ) -> None:
        self._sweeps = {sweep["generator"]: sweep for sweep in sweeps}
        self._smoke, self._files = smoke, files

    def _read(self, table: str) -> pd.DataFrame:
        """The rows that lie on each sweep, with a column `generator`."""
        frames = []
        for (name, sweep), path in zip(self._sweeps.items(), self._files[table], strict=True):
            frame = read_frame(path, table)[0] if table == "draws" else read_csv(path, ["map"])
            on_sweep = frame["n"].isin(sweep["n"]) & frame["delta"].eq(sweep["delta"])
            frames.append(frame[on_sweep].assign(generator=name))
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Without `smoke`, smoke runs are left out, and so is a generator that has no others."""
        scores = self._read("scores")
        if self._smoke:
            return scores
        scores = scores[scores["budget"].ne("smoke")]
        return scores[scores["generator"].isin(scores.query("model != 'bayes'")["generator"])]

    @cached_property
    def _gaps(self) -> dict[Any, Any]:
        """By generator, model and size: Bayes minus the model on each resample of the test bags.

        All models and seeds share the resamples, so these are means over the seeds.
        """
        return {
            point: runs["difference"].to_numpy().reshape(runs["seed"].nunique(), -1).mean(axis=0)
            for point, runs in self._read("draws").groupby(_POINT)
        }

    def _interval(self, generator: str, model: str, n: int) -> tuple[float, float]:
        draws = self._gaps[generator, model, n]
        return percentile_interval(draws, self._sweeps[generator]["level"])[1:]

    def curves(self) -> pd.DataFrame:
        """A row per generator, model and size, with means over seeds and their spread, `sd`."""
        means = self.scores.groupby(_POINT, sort=False, as_index=False).agg(
            test_auroc=("test_auroc", "mean"),
            sd=("test_auroc", "std"),
            ece=("test_ece", "mean"),
            nll=("test_nll", "mean"),
            seeds=("seed", "size"),
            budget=("budget", "first"),
        )
        bayes = means[means["model"] == "bayes"].groupby("generator")["test_auroc"].first()
        means.insert(3, "gap", means["generator"].map(bayes).astype(float) - means["test_auroc"])
        ends = [
            (np.nan, np.nan) if model == "bayes" else self._interval(generator, model, n)
            for generator, model, n in means[_POINT].to_numpy()
        ]
        return means.join(pd.DataFrame(ends, columns=["low", "high"]))

    def gaps(self) -> pd.DataFrame:
        """A row per generator and model at its largest size: Bayes first, then the best."""
        curves = self.curves().sort_values("n", ascending=False, kind="stable")
        models = [curves["generator"], curves["model"]]
        reached = (curves["gap"] <= WITHIN).groupby(models).cummin()
        needed = curves["n"].where(reached & (curves["model"] != "bayes"))
        curves["bags_needed"] = needed.groupby(models).transform("min").astype("Int64")
        curves["smallest_n"] = curves["n"].groupby(models).transform("min")
        located = self.localisation().query("map == 'score'")[[*_POINT, "instance_auroc"]]
        table = _at_largest(curves).merge(located, how="left")
        table["place"] = table["generator"].map(list(self._sweeps).index)
        table["trained"] = table["model"] != "bayes"
        table = table.sort_values(["place", "trained", "gap", "model"], ignore_index=True)
        return table.drop(columns=["place", "trained"])

    def localisation(self) -> pd.DataFrame:
        """A row per generator, model and map at its largest size, with means over seeds."""
        rows = self._read("localisation").drop(columns=["delta", "seed"])
        return self._last(rows.groupby([*_POINT, "map"], sort=False, as_index=False).mean())

    def example_maps(self) -> pd.DataFrame:
        """Each model's maps of the first generator's example bags, at its largest size."""
        maps = self._last(self._read("example_maps"))
        return maps[maps["generator"].isin(self.scores["generator"][:1])]

    def _last(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of each model's largest size among the `scores`, with their budget."""
        return _at_largest(table.merge(self.scores[[*_POINT, "budget"]].drop_duplicates()))


class Ranks:
    """`scores.json` as tables. All follow from pairs of models, so both always ran."""

    def __init__(self, scores: StrPath) -> None:
        entries, pairs = [], []
        for name, about in json.loads(Path(scores).read_bytes()).items():
            models = about["models"]
            for model, known in models.items():
                row = {key: about.get(key, name) for key in _ABOUT} | {"model": model}
                entries.append(row | known | {"seeds": len(known["seeds"])})
                for other, (shortfall, *ends) in known["behind"].items():
                    failed = int(np.isnan(known["score"])) - int(np.isnan(models[other]["score"]))
                    won = (1 - np.sign(failed if np.isnan(shortfall) else shortfall)) / 2
                    pairs.append([*row.values(), known["competes"], other, won, shortfall, *ends])
        table = pd.DataFrame(entries).drop(columns=["behind", "of", "bagbench"], errors="ignore")
        self._entries = table.assign(place=pd.factorize(table["source"])[0])
        columns = [*_ABOUT, "model", "competes", "best_other", "won", *_SHORTFALL]
        numbers = dict.fromkeys(["won", *_SHORTFALL], float)
        self._pairs = pd.DataFrame(pairs, columns=columns).astype(numbers | {"competes": bool})
        self.labels: dict[str, str] = dict(table[["model", "label"]].to_numpy())

    def pairs(self, kind: str | None = None) -> pd.DataFrame:
        """A row per two competing models that met, with the `wins` of the first."""
        rows = self._pairs.rename(columns={"best_other": "other"}).query("competes")
        rows = rows[rows["kind"] == kind] if kind else rows
        by_source = rows.groupby(["model", "other", "kind", "source"])["won"].mean()
        return by_source.groupby(["model", "other"]).agg(wins="mean", sources="size").reset_index()

    def sets(self) -> pd.DataFrame:
        """A row per set and model that ran there. Its rank counts the rivals that beat it."""
        lost = (1 - self._pairs["won"]).groupby([self._pairs["set"], self._pairs["model"]]).sum()
        table = self._entries.join(lost.rename("rank"), on=["set", "model"])
        table["rank"] = (1 + table["rank"].fillna(0)).where(table["competes"])
        table["entrants"] = table.groupby("set")["competes"].transform("sum")
        return _against_the_best(table, self._pairs.drop(columns="won"), "set")

    def sources(self) -> pd.DataFrame:
        """A row per source and model that ran there. Its best rival shared so many `sets`."""
        keys = ["kind", "source", "model"]
        pairs = self._pairs.groupby([*keys, "best_other"])
        means = pairs[_SHORTFALL].mean().assign(sets=pairs.size()).reset_index()
        table = self._entries.drop_duplicates(keys)[[*keys, "label", "competes", "place"]]
        return _against_the_best(table, means, "source").astype({"sets": "Int64"})

    def standings(self) -> pd.DataFrame:
        """A row per model: the most wins first, then those of few sources, and the ceilings."""
        sets = self.sets().sort_values("shortfall", ascending=False, kind="stable")
        worst = sets.drop_duplicates("model").set_index("model")
        table, own = worst[["label", "competes"]].copy(), sets.groupby("model")
        for kind in (None, "real", "synthetic"):
            wins = self.pairs(kind).groupby("model")["wins"].mean().round(12)
            table[f"wins_{kind}" if kind else "wins"] = wins
        met = sets.groupby(["model", "kind"])["source"].nunique()
        share = met.div(sets.groupby("kind")["source"].nunique()).groupby("model").max()
        ranks = table["wins"].where(share >= 0.5).rank(method="min", ascending=False)
        table.insert(0, "rank", ranks.astype("Int64"))
        table["sources"], table["sets"] = own["source"].nunique(), own.size()
        table["worst_shortfall"] = worst["shortfall"]
        table["worst_set"] = worst["set"].where(worst["shortfall"].notna())
        table = table.join(worst[["best_other", "low", "high"]])
        table["seeds"] = own["seeds"].agg(
            lambda n: " to ".join(map(str, sorted({*n.agg(["min", "max"])})))
        )
        table["budget"] = own["budget"].agg(lambda texts: "; ".join(sorted(set(texts))))
        order, rising = ["competes", "rank", "worst_shortfall", "model"], [False, True, True, True]
        return table.reset_index().sort_values(order, ascending=rising, ignore_index=True)


def _against_the_best(table: pd.DataFrame, pairs: pd.DataFrame, by: str) -> pd.DataFrame:
    """Real data comes first, a source's rows stay together, and ceilings lead each `by`."""
    pairs = pairs.dropna(subset="shortfall").sort_values(
        "shortfall", ascending=False, kind="stable"
    )
    table = table.merge(pairs.drop_duplicates(["kind", by, "model"]), how="left")
    table["within"] = pd.factorize(table[by])[0]
    order = ["kind", "place", "within", "competes", "shortfall"]
    return table.sort_values(order, ignore_index=True).drop(columns=["place", "within"])


def _at_largest(table: pd.DataFrame) -> pd.DataFrame:
    largest = table.groupby(["generator", "model"])["n"].transform("max")
    return table[table["n"] == largest].reset_index(drop=True)
