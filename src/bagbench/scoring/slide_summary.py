"""The measures of all models on a cohort, gathered into the tables that everything else reads."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bagbench.scoring.contrasts import contrasts
from bagbench.scoring.intervals import Estimate
from bagbench.scoring.measures import MAP_METRICS, MAPS
from bagbench.tasks import Metric

_ALWAYS = ("accuracy", "auroc", "ece")  # columns of scores.csv, even for a task that has none

Measures = Mapping[str, Mapping[str, pd.DataFrame]]
"""By model, the tables of `slide_scores.score_model`."""


def stored(
    estimates: Mapping[str, Estimate], scores: pd.DataFrame, metrics: Mapping[str, Metric]
) -> dict[str, pd.DataFrame]:
    """One model's `summary`, `draws` and `seeds`. `scores` says `why` a run has no localisation."""
    rows = []
    for name, estimate in estimates.items():
        metric = metrics[name]
        scored = scores[name].notna()
        if metric.pooled:
            scored[:] = not np.isnan(estimate.value)
        why = scores["why"][~scored].unique() if name in MAP_METRICS else [metric.undefined]
        share = f" (in {(~scored).sum()} of {len(scored)} runs)" if scored.any() else ""
        rows.append(
            {
                "metric": name,
                "mean": estimate.value,
                "sd": (estimate.seeds if metric.pooled else scores[name]).std(),
                "low": estimate.low,
                "high": estimate.high,
                "runs": scored.sum(),
                "note": "" if scored.all() else "; ".join(why) + share,
            }
        )
    return {
        "summary": pd.DataFrame(rows),
        "draws": pd.DataFrame({name: estimate.draws for name, estimate in estimates.items()}),
        "seeds": pd.DataFrame({n: e.seeds for n, e in estimates.items()}).reset_index(names="seed"),
    }


def restored(tables: Mapping[str, pd.DataFrame]) -> dict[str, Estimate]:
    """The estimates again, by their metrics."""
    draws, seeds = tables["draws"].astype(float), tables["seeds"].set_index("seed").astype(float)
    return {
        name: Estimate(mean, low, high, draws[name].to_numpy(), seeds[name])
        for name, mean, low, high in tables["summary"][["metric", "mean", "low", "high"]].to_numpy()
    }


def summarise(measures: Measures) -> dict[str, pd.DataFrame]:
    def stacked(table: str) -> pd.DataFrame:
        frames = {model: tables[table] for model, tables in measures.items()}
        return pd.concat(frames, names=["model"]).reset_index("model").reset_index(drop=True)

    scores, ways = stacked("scores"), stacked("ways")
    scores[[name for name in _ALWAYS if name not in scores]] = float("nan")
    for name in (name for name in ("note", "finding") if name in scores):
        scores[name] = scores.pop(name)
    estimates = {
        (metric, model): estimate
        for model, tables in measures.items()
        for metric, estimate in restored(tables).items()
    }
    return {
        "scores": scores,
        "summary": stacked("summary").merge(_optimistic(ways, ["model", "metric"]), how="left"),
        "differences": contrasts(estimates),
        "contrasts": _contrasts(measures),
        "maps": _by_map(ways),
        "histograms": stacked("histograms"),
    }


def _contrasts(measures: Measures) -> pd.DataFrame:
    """Differences between the maps of one model, each named as in `bayes_mil_vis score`."""
    return pd.concat(
        tables["contrasts"].replace({"model": names, "other": names})
        for model, tables in measures.items()
        for names in [{kind: f"{model} {kind}" for kind in MAPS}]
    )


def _optimistic(ways: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The paper's way, and the one choice that test data makes: the best way's mean over runs."""
    tests = ways.astype({"test": float}).groupby(["model", "metric", "map", "threshold"])["test"]
    return tests.mean().groupby(keys).max().rename("optimistic").reset_index()


def _by_map(ways: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "metric", "map"]
    chosen = ways[ways["chosen_for_map"].astype(bool)].astype({"test": float})
    means = chosen.groupby(keys, sort=False)["test"].mean().rename("mean").reset_index()
    return means.merge(_optimistic(ways, keys))
