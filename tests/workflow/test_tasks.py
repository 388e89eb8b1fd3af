"""Three questions of one set of bags, from a config and from a notebook."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sksurv.metrics import concordance_index_censored

import bagbench
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from tests.support.planted_lesions import write_cohort, write_each
from tests.support.planted_tasks import COLUMNS, planted, write_study
from tests.support.runs import by_rule, due, run_in

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    config = write_study(folder)
    write_each(folder / "new", planted(9, 5)[0])
    config["slides"]["cohorts"].append({"name": "new", "source": "features", "path": "new"})
    config["slides"] |= {"sizes": [9, 500], "heatmaps": {"slides": 1}}
    config["slides"]["predict"] = {"trained_on": ["grade", "age", "life"]}
    run_in(folder, config, "index.html", "predict")
    return folder, config, folder / "results/t"


def test_scores_follow_from_the_predictions(study):
    def first_run(cohort):
        scores, tests = (
            read_csv(study[2] / f"slides/{cohort}/{n}.csv") for n in ("scores", "predictions")
        )
        assert {"accuracy", "auroc", "ece", "patch_auroc", "patch_auroc_within"} <= set(scores)
        return scores.iloc[0], tests.query("model == 'logistic' and fold == 0 and part == 'test'")

    scores, test = first_run("grade")
    chances = test.filter(like="probability_")
    assert scores["auroc"] == roc_auc_score(test["label"], chances, multi_class="ovr") > 0.9
    scores, test = first_run("age")
    assert scores["mae"] == pytest.approx(mean_absolute_error(test["label"], test["predicted"]))
    scores, test = first_run("life")
    assert (
        scores["c_index"]
        == concordance_index_censored(test["event"] == 1, test["time"], test["risk"])[0]
    )
    assert test["case_id"].is_unique
    assert test["slide_id"].str.contains("; ").any()


def test_the_bags_are_shared_and_a_slide_without_a_value_leaves_one_task(study):
    assert [path.parent.name for path in sorted(study[2].glob("slides/*/bags"))] == ["grade", "new"]
    used = {
        c: set(read_csv(study[2] / f"slides/{c}/splits.csv")["slide_id"]) for c in ("grade", "age")
    }
    assert used["grade"] - used["age"] == {"s001"}
    assert "no label for this task | 1 |" in (study[2] / "tables/report_age_flow.md").read_text()


def test_the_page_opens_with_the_answer_and_is_not_the_papers(study):
    page = (study[2] / "index.html").read_text(encoding="utf-8")
    value = read_csv(study[2] / "slides/life/answer.csv")["value"][0]
    assert page.index(f"a test C-index of {value:.3f} [") < page.index("<nav>")
    for title in (
        "ROC curves",
        "Confusion",
        "Calibration",
        "Predicted against",
        "Kaplan–Meier",
        "Methods",
    ):
        assert title in page
    shown = page.partition('<h2 id="provenance">')[0]
    assert not re.search(r"Bayes-MIL|Reduced run|Fig\. \d", shown)
    assert "In `Alive`, 0 is the event" in page
    for table in study[2].glob("tables/report_*.md"):
        columns = zip(
            *(line.split("|")[1:-1] for line in table.read_text().splitlines()[2:]), strict=True
        )
        assert all("".join(column).strip() for column in columns)


def test_the_learning_curve_ends_at_the_whole_fit(study):
    curve, scores = (
        read_csv(study[2] / f"slides/age/{n}.csv") for n in ("learning_curve", "scores")
    )
    assert list(curve) == ["model", "size", "fold", "seed", "spearman", "mae", "r2"]
    assert len(curve.query("size == 9")) == 4
    assert sorted(curve.query("size > 9")["mae"]) == sorted(scores["mae"])


def test_only_cohorts_with_the_same_labels_and_splits_are_compared(study):
    table = read_csv(study[2] / "slides/comparisons.csv")
    assert set(zip(table["cohort"], table["other"], strict=True)) == {("grade", "pooled")}
    row = table.query("model == 'mean_pred' and metric == 'nll'").iloc[0]
    losses = [
        read_csv(study[2] / f"slides/{c}/scores.csv")["nll"][2:].mean() for c in ("grade", "pooled")
    ]
    assert row["low"] <= row["mean"] == pytest.approx(losses[0] - losses[1])
    assert row["high"] - row["low"] < 0.5 * losses[0] + 0.1


def test_new_slides_are_predicted_in_every_task(study):
    labels, folder = planted(9, 5)[1], study[2] / "slides/new/predicted"
    grade, age, life = (
        read_csv(folder / f"{c}/predictions.csv").query("model == 'logistic'")
        for c in ("grade", "age", "life")
    )
    assert grade["predicted"].tolist() == ["I", "=II $", "तीन"] * 3
    assert np.abs(age["predicted"] - labels["regression"]).mean() < 400
    assert np.corrcoef(life["risk"], labels["regression"])[0, 1] > 0.8
    assert "class_तीन" in read_csv(folder / "grade/heatmaps/chosen/top_patches.csv")


def test_one_new_file_imports_one_and_failures_come_last(study, snakemake, tmp_path):
    folder, config = shutil.copytree(study[0], tmp_path / "copy"), study[1]
    bags, target = folder / "results/t/slides/grade/bags", "results/t/slides/grade/slides.csv"
    before = {file: file.stat().st_mtime_ns for file in bags.iterdir()}
    shutil.copy(folder / "in/s000.parquet", folder / "in/more.parquet")
    (folder / "in/broken.h5").write_text("cut short")
    output = snakemake(folder, target, "results/t/slides/grade/scores.csv", config=config).stdout
    assert re.search("(?m)^import_bag +2$", output)
    assert not re.search("(?m)^fit_slides|^rule ", output)
    assert "Cohort 'grade': 75 slides of 60 patients" in output
    assert before.items() < {file: file.stat().st_mtime_ns for file in bags.iterdir()}.items()
    status = read_csv(folder / target).set_index("slide_id")["status"]
    assert (status["more"], status["broken"]) == ("ok", "bad")

    (bags / "s003.parquet").unlink()
    (folder / "in/s005.parquet").write_text("cut short")
    targets = "results/t/slides/grade/bags/s003.parquet", "results/t/slides/age/splits.csv"
    last = snakemake(folder, *targets, config=config, check=False).stdout.rpartition("\n\n")[2]
    assert (bags / "s003.parquet").exists()
    assert last.startswith(
        "1 of the jobs failed:\n  list_training_slides, whose log is results/t/logs/"
    )
    assert "s005: " in last


def test_a_cohort_of_ones_own_gets_the_papers_exhibits_only_if_it_asks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = write_cohort(tmp_path, "lung", list("abcdef")) | {"protocol": "published"}
    unasked, asked = (
        set(Plan({"slides": {"cohorts": [cohort | more]}}).report.target())
        for more in ({}, {"paper_exhibits": True})
    )
    assert not [file for file in unasked if re.search("slides_(lung|fig)", file)]
    papers = (
        "tables/slides_lung_table1.csv",
        "figures/slides_lung_fig3.pdf",
        "figures/slides_fig4.png",
    )
    assert asked >= {*papers, "tables/report_lung_models.csv"}


def test_models_that_an_earlier_run_lacks_or_has_to_spare_are_named(study, monkeypatch):
    monkeypatch.chdir(study[0])
    slides = {"cohorts": study[1]["slides"]["cohorts"][-1:], "models": ["logistic", "clam"]}
    slides["predict"] = {"folder": "results/t/slides/age/models"}
    lacking, spare = Plan({"slides": slides}).predict.predictions.warnings
    assert ("no weights of clam" in lacking, "also has mean_pred" in spare) == (True, True)


def test_the_notebook_gives_the_workflows_predictions(study):
    columns = {"slide_id": "File", "case_id": "Who", **COLUMNS["survival"]}
    settings = {"task": "survival", "unit": "patient", "columns": columns}
    cohort = bagbench.read_cohort(study[0] / "in", study[0] / "clinical.csv", **settings)
    train, val, test = cohort.split(fold=1, folds=2, val=0.15)
    model = bagbench.fit_slides("mean_pred", train, val, epochs=8, grid={"lr": [0.02]})
    stored = read_csv(study[2] / "slides/life/predictions.csv")
    stored = stored.query("model == 'mean_pred' and fold == 1 and part == 'test'")
    np.testing.assert_allclose(model.predict(test)["risk"], stored["risk"], atol=1e-5)
    assert len(model.patch_scores(test)) == 9 * len(test.slides)


def test_the_notebook_states_another_cohorts_labels_in_the_models_terms(study, tmp_path, caplog):
    table = read_csv(study[0] / "clinical.csv")
    table.assign(Grade=table["Grade"].where(table["Grade"] != "=II $")).to_csv(tmp_path / "two.csv")
    settings = {
        "task": "classes",
        "columns": {"slide_id": "File", "case_id": "Who", "label": "Grade"},
    }
    three = bagbench.read_cohort(study[0] / "in", study[0] / "clinical.csv", **settings)
    two = bagbench.read_cohort(study[0] / "in", tmp_path / "two.csv", unit="patient", **settings)
    short = [{"models": ["mean_pred"], "epochs": 1}]
    model = bagbench.fit_slides(
        "mean_pred", *three.split()[:2], overrides=short, grid={"lr": [0.1]}
    )
    ours, theirs = (model.predict(own).set_index("slide_id")["label"] for own in (three, two))
    assert theirs.dropna().to_dict() == ours[ours > 0].to_dict()
    assert "trained with `unit: slide`" in caplog.text
    assert model.history["epoch"].max() == 1


def test_features_restores_a_deleted_bag(study, tmp_path):
    folder = shutil.copytree(study[0], tmp_path / "copy")
    (folder / "results/t/slides/grade/bags/s003.parquet").unlink()
    with chdir(folder):
        assert by_rule(due(study[1], ["features"]))["import_bag"] == 1


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bags, labels = planted(30)
    Path("pt_files").mkdir()
    for name, features in zip(bags.ids, np.split(bags.features, 30), strict=True):
        torch.save(torch.tensor(features), f"pt_files/{name}.pt")
    pd.DataFrame({"slide_id": bags.ids, "subtype": labels["classes"]}).to_csv("clinical.csv")
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    code, names = page.split("```python")[1].split("```")[0], {}
    exec(code, names)
    assert len(code.strip().splitlines()) <= 10
    assert len(names["patches"]) == 9 * len(names["predictions"]) == 54

    with pytest.raises(InputError, match="read_cohort") as caught:
        bagbench.read_bags("pt_files/s000.pt")
    assert "delete" not in str(caught.value)
    loaded, tensor = bagbench.load_model("clam.safetensors"), torch.zeros(9, 6)
    assert bagbench.predict(loaded, bags).shape == (30, 3)
    for call in (
        lambda: bagbench.predict(loaded, tensor),
        lambda: bagbench.predict("clam", bags),
        lambda: bagbench.fit("clam", tensor, tensor),
        lambda: bagbench.bayes_log_odds(tensor),
        lambda: names["model"].predict(tensor),
    ):
        with pytest.raises(InputError, match=r"was given a (Tensor|str)"):
            call()
