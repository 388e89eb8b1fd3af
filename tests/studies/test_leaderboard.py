"""One leaderboard over generators and cohorts, against answers worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from bagbench.io.csv import read_csv, write_csv
from bagbench.io.formats import write_frame
from bagbench.plan.run import Plan
from bagbench.report.facts import Facts
from bagbench.studies.leaderboard import figures, tables
from tests.support.planted_tasks import write_study
from tests.support.runs import run_in

# By size and model: the budget, and each seed's test AUROC and three draws of Bayes minus it.
FITS = {
    10: {
        "a": ("full", [(0.78, [0.1, 0.2, 0.3]), (0.82, [0.1, 0.0, 0.1])]),
        "b": ("full", [(0.7, [0.1, 0.3, 0.6])] * 2),
        "c": ("reduced", [(0.6, [0.3, 0.3, 0.3])] * 2),
        "d": ("smoke", [(0.99, [0.0, 0.0, 0.0])] * 2),
    },
    20: {
        "a": ("full", [(0.85, [0.05, 0.05, 0.05])] * 2),
        "b": ("full", [(0.85, [0.0, 0.05, 0.1])] * 2),
    },
}
COHORT = {"a": 0.3, "c": 0.5, "supervised": 0.6, "b": np.nan}


@pytest.fixture
def sources(tmp_path):
    scores, draws = [], []
    for n, models in FITS.items():
        for delta in (2.0, 1.0):  # the second is off the sweep
            scores += [("bayes", n, delta, seed, 0.9, None) for seed in (0, 1)]
            for model, (budget, seeds) in models.items():
                for seed, (auroc, gaps) in enumerate(seeds):
                    scores.append((model, n, delta, seed, auroc * delta / 2, budget))
                    draws += [(model, n, delta, seed, gap * delta / 2) for gap in gaps]
    run = ["model", "n", "delta", "seed"]
    write_csv(tmp_path / "scores", pd.DataFrame(scores, columns=[*run, "test_auroc", "budget"]))
    write_frame(tmp_path / "draws", pd.DataFrame(draws, columns=[*run, "difference"]), "draws")

    Facts("", [], False, kind="regression").write(tmp_path / "facts")
    means = pd.DataFrame({"model": list(COHORT), "metric": "spearman", "mean": COHORT.values()})
    pairs = means.merge(means, on="metric", suffixes=("", "_2")).query("model != model_2")
    lead = pairs["mean"] - pairs["mean_2"]
    pairs = pairs.assign(other=pairs["model_2"], low=lead - 0.05, high=lead + 0.02)
    for name, table in (("summary", means), ("differences", pairs)):
        write_csv(tmp_path / name, pd.concat([table, table.assign(metric="mae", mean=9, low=9)]))
    return {
        "sweeps": [{"generator": "g", "n": [10, 20], "delta": 2.0, "level": 0.5}],
        "cohorts": [("age", "real")],
        "ceilings": ["bayes", "supervised"],
        **{
            name: [tmp_path / name]
            for name in ("scores", "draws", "facts", "summary", "differences")
        },
    }


def check(table, columns, rows):
    expected = pd.DataFrame(rows, columns=columns.split())
    found = table[list(expected)].fillna(np.nan)
    pd.testing.assert_frame_equal(found, expected.fillna(np.nan), check_dtype=False)


def test_each_set_has_its_ranks_and_paired_shortfalls(sources):
    """At N = 10, a minus b is 0, 0.2 and 0.4 in the three draws, with quartiles 0.1 and 0.3."""
    numbers, shown = tables.sets(**sources)
    check(
        numbers,
        "set model score rank scaled_rank best_other shortfall low high",
        [
            ("age", "supervised", 0.6, None, None, "c", -0.1, -0.15, -0.08),
            ("age", "c", 0.5, 1, 1, "a", -0.2, -0.25, -0.18),
            ("age", "a", 0.3, 2, 3, "c", 0.2, 0.15, 0.22),
            ("age", "b", None, None, 3, None, None, None, None),
            ("g, N = 10", "bayes", 0.9, None, None, "a", -0.1, -0.15, -0.1),
            ("g, N = 10", "a", 0.8, 1, 1, "b", -0.1, -0.3, -0.1),
            ("g, N = 10", "b", 0.7, 2, 2, "a", 0.1, 0.1, 0.3),
            ("g, N = 10", "c", 0.6, 3, 3, "a", 0.2, 0.15, 0.2),
            ("g, N = 20", "bayes", 0.9, None, None, "a", -0.05, -0.05, -0.05),
            ("g, N = 20", "a", 0.85, 1.5, 2, "b", 0, -0.025, 0.025),
            ("g, N = 20", "b", 0.85, 1.5, 2, "a", 0, -0.025, 0.025),
            ("g, N = 20", "c", None, None, 3, None, None, None, None),
        ],
    )
    assert list(shown["Rank"][:4]) == ["ceiling", "1 of 2", "2 of 2", "absent"]
    assert list(shown["Metric"].unique()) == ["Spearman’s ρ", "AUROC"]


def test_the_standings_count_an_absent_model_last(sources):
    check(
        tables.models(**sources)[0],
        "model sets mean_rank mean_rank_real mean_rank_synthetic mean_rank_where_entered "
        "worst_shortfall worst_set low high",
        [
            ("a", 3, 2, 3, 1.5, 2, 0.2, "age", 0.15, 0.22),
            ("b", 2, 7 / 3, None, 2, 2, 0.1, "g, N = 10", 0.1, 0.3),
            ("c", 2, 7 / 3, 1, 3, 2, 0.2, "g, N = 10", 0.15, 0.2),
            ("supervised", 1, None, None, None, None, -0.1, "age", -0.15, -0.08),
            ("bayes", 2, None, None, None, None, -0.05, "g, N = 20", -0.05, -0.05),
        ],
    )


def test_leaving_a_set_to_one_rival_gains_nothing(sources, tmp_path):
    def ranks():
        return tables.models(**sources)[0].set_index("model")["mean_rank"]

    before, summary = ranks(), read_csv(tmp_path / "summary")
    write_csv(tmp_path / "summary", summary[summary["model"] != "a"])
    assert ranks()["a"] == before["a"]
    assert ranks()["c"] == pytest.approx((2 + 3 + 3) / 3)
    figures.draw_grid([tmp_path / "grid.png", tmp_path / "grid.csv"], "", **sources)
    assert len(read_csv(tmp_path / "grid.csv")) == 12


def is_shown(config):
    return "tables/leaderboard.csv" in Plan(config).report.target()


def test_it_needs_two_sets_and_two_models_that_compete():
    def gap(n, *models, **more):
        return {"gap": {"n": n, "models": list(models), **more}}

    assert is_shown(gap([25, 50], "scan", "logistic"))
    assert not is_shown(gap([25], "scan", "logistic"))
    assert not is_shown(gap([25, 50], "scan", "supervised"))
    assert not is_shown(gap([25, 50], "scan", "max_pred", steps=5))
    assert is_shown({"synthetic": {}})


def test_a_run_shows_it_and_its_archive_redraws_it(tmp_path):
    config = write_study(tmp_path, patients=30)
    config["slides"]["cohorts"][2:] = []
    config["slides"]["cohorts"][1]["models"] = ["logistic", "max_pred"]
    config["slides"] |= {"epochs": 1, "heatmaps": {"models": []}}
    config["gap"] = {
        "models": ["scan", "logistic", "supervised"],
        "n": [20],
        "n_test": 40,
        "bootstrap": {"draws": 20},
        "generators": [{"name": "g", "data": {"m": 4}}],
    }
    run_in(tmp_path, config, "index.html", "archive.zip")
    folder = tmp_path / "results/t"
    assert "Standings: each model over all sets" in (folder / "index.html").read_text()
    found = read_csv(folder / "tables/leaderboard_sets.csv").set_index(["set", "model"])
    for name, metric in (("grade", "auroc"), ("age", "spearman")):
        means = read_csv(folder / f"slides/{name}/scores.csv").groupby("model")[metric].mean()
        assert found["score"][name].dropna().to_dict() == pytest.approx(means.to_dict())
    assert set(found.query("not competes").index) == {
        ("g, N = 20", model) for model in ("bayes", "supervised")
    }

    files = [f"tables/leaderboard{name}.csv" for name in ("", "_sets")]
    run_in(tmp_path, {"redraw": str(folder / "archive.zip")}, *files)
    for file in files:
        assert (tmp_path / "results/t-redrawn" / file).read_text() == (folder / file).read_text()
