"""One leaderboard over generators and cohorts, against answers worked out by hand."""

import contextlib
import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bagbench.bags.store import read_bags, write_bags
from bagbench.io.csv import read_csv
from bagbench.plan.run import Plan
from bagbench.runtime.leaderboard import Rivals, write_leaderboard
from bagbench.studies.leaderboard import figures, tables
from tests.support.planted_tasks import write_study
from tests.support.runs import JobFailedError, due, run_in

# By source and set. `a` wins three of the pool's four sets, and `b` all else where both ran.
SCORES = {
    "pool": {
        **{f"p{index}": {"a": 0.9, "b": 0.8} for index in range(3)},
        "p3": {"a": 0.6, "b": 0.8, "c": 0.7, "told": 0.95},
    },
    "age": {"age": {"a": 0.3, "b": 0.5, "c": 0.5}},
    "g": {"g, N = 10": {"a": 0.7, "b": 0.75, "d": np.nan}},
}


def stored(folder, scores):
    def entry(model, own):
        rivals = {other: own[other] - own[model] for other in own if other not in (model, "told")}
        known = {"label": model.upper(), "of": model, "competes": model != "told"}
        behind = {other: [lead, lead - 0.05, lead + 0.02] for other, lead in rivals.items()}
        return known | {"seeds": [0], "budget": "some", "score": own[model], "behind": behind}

    sets = {
        name: {"kind": "synthetic" if source == "g" else "real", "source": source}
        | {"metric": "AUROC", "models": {model: entry(model, own) for model in own}}
        for source, named in scores.items()
        for name, own in named.items()
    }
    (file := folder / "scores.json").write_text(json.dumps(sets))
    return file


def check(table, columns, rows):
    expected = pd.DataFrame(rows, columns=columns.split())
    found = table[list(expected)].reset_index(drop=True)
    found = pd.DataFrame(found.astype(object).where(found.notna(), None).to_dict("records"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def test_each_source_counts_once_and_pairs_meet_where_both_ran(tmp_path):
    file = stored(tmp_path, SCORES)
    wins = tables.pairs(file)[0].set_index(["model", "other"])["wins"]
    assert wins["a"].to_dict() == {"b": (0.75 + 0 + 0) / 3, "c": 0, "d": 1}
    assert wins["c"].to_dict() == {"a": 1, "b": (0 + 0.5) / 2}
    check(
        tables.models(file)[0],
        "model rank wins wins_real wins_synthetic sources sets worst_shortfall worst_set",
        [
            ("b", 1, (0.75 + 0.75 + 1) / 3, (0.625 + 0.75) / 2, 1, 3, 6, 0.1, "p0"),
            ("c", 2, 0.625, 0.625, None, 2, 2, 0.1, "p3"),
            ("a", 3, 1.25 / 3, 0.375 / 2, 0.5, 3, 6, 0.2, "p3"),
            ("d", 4, 0, None, 0, 1, 1, None, None),  # a model without a score has lost
            ("told", None, None, None, None, 1, 1, -0.15, "p3"),
        ],
    )


def test_a_model_that_won_its_only_source_of_three_has_no_rank(tmp_path):
    scores = {name: {name: {"a": 0.8, "b": 0.7}} for name in "xyz"}
    scores["x"]["x"]["once"] = 0.9
    rows = [("a", 1, 0.5), ("b", 2, 0), ("once", None, 1)]
    check(tables.models(stored(tmp_path, scores))[0], "model rank wins", rows)


def test_a_source_and_a_set_name_each_models_best_rival(tmp_path):
    file = stored(tmp_path, SCORES)
    check(
        tables.sources(file)[0].query("source == 'pool'"),
        "model best_other shortfall low high sets",
        [
            ("told", "b", -0.15, -0.2, -0.13, 1),
            ("b", "a", 0.025, -0.025, 0.045, 4),
            ("a", "c", 0.1, 0.05, 0.12, 1),
            ("c", "b", 0.1, 0.05, 0.12, 1),
        ],
    )
    numbers, shown = tables.sets(file)
    assert list(shown["Rank"][numbers["set"] == "p3"]) == ["ceiling", "1", "2", "3"]
    assert list(shown["Rank"][numbers["set"] == "age"]) == ["1.5", "1.5", "3"]
    figures.draw_sources([tmp_path / "grid.png", tmp_path / "grid.csv"], "", file)
    assert len(read_csv(tmp_path / "grid.csv")) == 10


@pytest.mark.parametrize("seed", range(3))
def test_repeating_a_source_or_running_alone_moves_no_wins(tmp_path, seed):
    def wins(scores):
        return tables.models(stored(tmp_path, scores))[0].set_index("model")["wins"].to_dict()

    draw = np.random.default_rng(seed)
    scores = {
        source: {
            f"{source}{index}": {m: draw.random() for m in draw.choice([*"abcd"], 3, replace=False)}
            for index in range(2)
        }
        for source in "xyg"
    }
    again = scores["x"] | {f"{name}b": own for name, own in scores["x"].items()}
    assert wins(scores | {"x": again, "z": {"z": {"a": 1.0}}}) == pytest.approx(wins(scores))


def test_one_model_alone_has_tables_and_no_rank(tmp_path):
    file = stored(tmp_path, {"x": {"x": {"a": 0.5}}})
    for table in (tables.pairs, tables.sources, tables.sets, tables.models):
        numbers, shown = table(file)
        assert len(shown) == 1
    assert numbers["rank"].isna().all()


def is_shown(config):
    return "tables/leaderboard.csv" in Plan(config).report.target()


def test_it_needs_two_sets_and_two_models_that_compete_unless_asked_for():
    def gap(n, *models, **more):
        return {"gap": {"n": n, "models": list(models), **more}}

    assert is_shown(gap([25, 50], "scan", "logistic"))
    assert not is_shown(gap([25], "scan", "logistic"))
    assert not is_shown(gap([25, 50], "scan", "supervised"))
    assert not is_shown(gap([25, 50], "scan", "max_pred", steps=5))
    assert is_shown(gap([25], "max_pred", steps=5) | {"leaderboard": {}})
    assert is_shown({"synthetic": {}})


def test_a_run_is_ranked_redrawn_and_entered(tmp_path):
    config = write_study(tmp_path, patients=30)
    config["slides"]["cohorts"][3:] = []
    del config["slides"]["cohorts"][1]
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
    for name, metric in (("grade", "auroc"), ("life", "c_index")):
        means = read_csv(folder / f"slides/{name}/scores.csv").groupby("model")[metric].mean()
        assert found["score"][name].to_dict() == pytest.approx(means.to_dict())
        pairs = read_csv(folder / f"slides/{name}/differences.csv")
        (ends,) = pairs.query("metric == @metric and other == 'logistic'")[["low", "high"]].values
        assert list(found.loc[(name, "logistic"), ["low", "high"]]) == pytest.approx(ends)
    assert list(found["source"].unique()) == ["grade", "g"]
    assert set(found.query("not competes").index) == {
        ("g, N = 20", model) for model in ("bayes", "supervised")
    }
    private = Rivals(folder / "leaderboard.zip")
    assert list(private.sets) == ["g, N = 20", "grade", "life"]
    assert list(private.fingerprints) == ["g, N = 20"]
    assert sum(name.startswith("sets/") for name in private.archive.files) == 1

    files = [f"tables/leaderboard{name}.csv" for name in ("", "_sets")]
    run_in(tmp_path, {"redraw": str(folder / "archive.zip")}, *files)
    for file in files:
        assert (tmp_path / "results/t-redrawn" / file).read_text() == (folder / file).read_text()

    with contextlib.chdir(tmp_path):
        job = Plan(config | {"export": {"ids": "keep"}}).leaderboard.write_leaderboard()
    write_leaderboard([tmp_path / "scores", folder / "leaderboard.zip"], folder, None, **job.values)
    with zipfile.ZipFile(folder / "leaderboard.zip") as archive:
        assert not any(b"s007" in archive.read(name) for name in archive.namelist())
    splits = read_csv(folder / "slides/grade/splits.csv").sort_values(["fold", "slide_id"])
    parts = Rivals(folder / "leaderboard.zip").arrays("grade")["splits"].ravel()
    assert list(np.array(["train", "val", "test"])[parts]) == list(splits["part"])

    # Another machine's features differ in their last bits. The same model ties with itself.
    for file in (tmp_path / "in").iterdir():
        bags = read_bags(file)
        write_bags(file, replace(bags, features=bags.features * np.float32(1 + 1e-6)))
    board = {"rivals": "results/t/leaderboard.zip", "models": ["logistic"]}
    jobs = run_in(tmp_path, config | {"name": "e", "leaderboard": board}, files[1])
    assert {job.split("/")[-3] for job in jobs if job.startswith("fit_")} == {"logistic"}
    entered = read_csv(tmp_path / "results/e" / files[1]).set_index(["set", "model"])
    pd.testing.assert_frame_equal(entered, found)

    with contextlib.chdir(tmp_path):
        assert "write_index" in due({"redraw": "results/e/leaderboard.zip"}, ["all"])

    bags = read_bags(tmp_path / "in/s007.parquet")
    write_bags(tmp_path / "in/s007.parquet", replace(bags, features=-bags.features))
    with pytest.raises(JobFailedError, match="'grade' differs in: features"):
        run_in(tmp_path, config | {"name": "e", "leaderboard": board}, "slides/grade/splits.csv")
