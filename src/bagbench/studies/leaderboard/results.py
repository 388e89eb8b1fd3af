"""Every model on every set: its gap to Bayes, its rank, and its shortfall from the best other."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from bagbench.config.registry import POSITION
from bagbench.io.atomic import StrPath
from bagbench.io.csv import read_csv
from bagbench.io.formats import read_frame
from bagbench.report.facts import Facts
from bagbench.scoring.bootstrap import percentile_interval
from bagbench.studies.leaderboard.exhibits import WITHIN
from bagbench.tasks import TWO_CLASSES, Task

_POINT = ["generator", "model", "n"]
KINDS = ("real", "synthetic")
_COLUMNS = [
    *("set", "kind", "metric", "model", "competes", "score", "rank", "entrants", "scaled_rank"),
    *("best_other", "shortfall", "low", "high"),
]
_DIGITS = 12  # scores equal to this many decimals tie, whatever order they were summed in


@dataclass(frozen=True)
class Contest:
    """The models on one set."""

    name: str
    kind: str
    task: Task
    scores: Mapping[str, float]  # by model, in the metric that ranks the task
    leads: Mapping[tuple[str, str], tuple[float, float]]  # the interval of first minus second

    def entrants(self, ceilings: Collection[str]) -> "pd.Series[float]":
        """The scores of the models that compete, the best first."""
        scores = {model: score for model, score in self.scores.items() if model not in ceilings}
        ordered = pd.Series(scores, dtype=float).round(_DIGITS)
        return ordered.sort_values(ascending=False, kind="stable")

    def shortfall(self, model: str, other: str) -> dict[str, Any]:
        """Few patients can skew the draws past the estimate, so the interval is widened to it."""
        value = round(self.scores[other] - self.scores[model], _DIGITS)
        low, high = self.leads[other, model]
        ends = {"low": np.minimum(low, value), "high": np.maximum(high, value)}
        return {"best_other": other, "shortfall": value, **ends}


class Board:
    """The stored results of a run's size sweeps and cohorts.

    A sweep has a `generator`, its sizes `n`, a `delta` and a `level`. A cohort is its name and
    kind. `files` has, for each table that is needed, a path for each sweep or for each cohort.
    """

    def __init__(
        self,
        sweeps: Sequence[Mapping[str, Any]],
        cohorts: Sequence[tuple[str, str]] = (),
        ceilings: Collection[str] = (),
        smoke: bool = True,
        **files: Sequence[StrPath],
    ) -> None:
        self._sweeps = {sweep["generator"]: sweep for sweep in sweeps}
        self._cohorts, self._ceilings, self._smoke, self._files = cohorts, ceilings, smoke, files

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

    def _lead(self, generator: str, n: int, first: str, second: str) -> tuple[float, float]:
        """The paired interval of the first model's AUROC minus the second's."""
        one, other = (0 if m == "bayes" else self._gaps[generator, m, n] for m in (first, second))
        return percentile_interval(np.subtract(other, one), self._sweeps[generator]["level"])[1:]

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
            (np.nan, np.nan) if model == "bayes" else self._lead(generator, n, "bayes", model)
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

    def _contests(self) -> Iterator[Contest]:
        paths = (self._files[table] for table in ("facts", "summary", "differences"))
        for (name, kind), *files in zip(self._cohorts, *paths, strict=True):
            yield _on_cohort(name, kind, *files)
        for generator, sweep in self._sweeps.items():
            for n in sweep["n"]:
                here = self.scores["generator"].eq(generator) & self.scores["n"].eq(n)
                runs = self.scores[here & self.scores["budget"].ne("smoke")]
                aurocs = runs.groupby("model", sort=False)["test_auroc"].mean().dropna()
                means = {str(model): mean for model, mean in aurocs.items()}
                leads = {pair: self._lead(generator, n, *pair) for pair in permutations(means, 2)}
                yield Contest(f"{generator}, N = {n}", "synthetic", TWO_CLASSES, means, leads)

    def entries(self) -> pd.DataFrame:
        """A row per set and model. One that competes has a row even where it has no score.

        `scaled_rank` spreads a set's ranks evenly over 1 to M, the number of competing models, so
        that a set with few entrants gives no better ranks than one with many. An absent model gets
        M, so that skipping a set never pays. A lone entrant gets the middle.
        """
        contests = sorted(self._contests(), key=lambda contest: KINDS.index(contest.kind))
        entrants = [contest.entrants(self._ceilings) for contest in contests]
        field = dict.fromkeys(model for scores in entrants for model in scores.index)
        rows = []
        for contest, scores in zip(contests, entrants, strict=True):
            metric = contest.task.metrics[contest.task.primary].name
            about = {"set": contest.name, "kind": contest.kind, "metric": metric}
            ranks = scores.rank(ascending=False)
            ceilings = [model for model in contest.scores if model in self._ceilings]
            for model in dict.fromkeys([*ceilings, *scores.index, *field]):
                row = {**about, "model": model, "competes": model in field, "entrants": len(scores)}
                if model in contest.scores:
                    row["score"] = contest.scores[model]
                    if rivals := [rival for rival in scores.index if rival != model]:
                        row |= contest.shortfall(model, rivals[0])
                if model in ranks:
                    behind = (ranks[model] - 1) / (len(ranks) - 1) if len(ranks) > 1 else 0.5
                    row |= {"rank": ranks[model], "scaled_rank": 1 + behind * (len(field) - 1)}
                elif model in field:
                    row["scaled_rank"] = len(field)
                rows.append(row)
        return pd.DataFrame(rows, columns=_COLUMNS)


def standings(table: pd.DataFrame) -> pd.DataFrame:
    """A row per model of `entries`: the best mean rank first, and the ceilings last."""
    rows = []
    for model, own in table.groupby("model", sort=False):
        entered = own.dropna(subset="score")
        row = {"model": model, "competes": own["competes"].iloc[0], "sets": len(entered)}
        for name, part in {"": own, **{f"_{k}": own[own["kind"] == k] for k in KINDS}}.items():
            is_ranked = part["rank"].notna().any()
            row[f"mean_rank{name}"] = part["scaled_rank"].mean() if is_ranked else np.nan
        row["mean_rank_where_entered"] = entered["scaled_rank"].mean()
        worst = own.sort_values("shortfall", ascending=False, kind="stable").iloc[0]
        row["worst_shortfall"] = worst["shortfall"]
        row["worst_set"] = worst["set"] if pd.notna(worst["shortfall"]) else None
        rows.append(row | {key: worst[key] for key in ("best_other", "low", "high")})
    order = ["competes", "mean_rank", "worst_shortfall", "model"]
    return pd.DataFrame(rows).sort_values(
        order, ascending=[False, True, True, True], ignore_index=True
    )


def _on_cohort(
    name: str, kind: str, facts: StrPath, summary: StrPath, differences: StrPath
) -> Contest:
    task = Facts.read(facts).task
    means, pairs = (
        table[table["metric"] == task.primary] for table in map(read_csv, (summary, differences))
    )
    means = means[means["model"] != POSITION].dropna(subset="mean")  # no rival, and no ceiling
    scores = {row["model"]: row["mean"] for row in means.to_dict("records")}
    leads = {(r["model"], r["other"]): (r["low"], r["high"]) for r in pairs.to_dict("records")}
    return Contest(name, kind, task, scores, leads)


def _at_largest(table: pd.DataFrame) -> pd.DataFrame:
    largest = table.groupby(["generator", "model"])["n"].transform("max")
    return table[table["n"] == largest].reset_index(drop=True)
