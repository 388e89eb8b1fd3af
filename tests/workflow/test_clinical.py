"""A label that is only the hospital, an image that repeats a covariate, and an outside cohort."""

import shutil
import zipfile
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from bagbench.io.csv import read_csv
from bagbench.plan.run import Plan
from tests.support.runs import by_rule, due, run_in

COUNT, SHARED = 160, 5


def write(folder, name, first, count):
    """A bag shows its hospital and its patient's age. One label follows each."""
    rng, stains = np.random.default_rng(first), np.random.default_rng(0).normal(size=(10, 32))
    site, age = rng.integers(10, size=count), rng.normal(size=count)
    means = 3 * stains[site] + rng.normal(size=(count, 32))
    means[:, 0] = 3 * age
    ids = [f"{name}{first + index}" for index in range(count)]
    rows = pd.DataFrame(means.repeat(2, axis=0) + rng.normal(size=(2 * count, 32))).add_prefix("f")
    is_old = 2 * age + rng.logistic(size=count) > 0
    table = {"slide_id": ids, "case_id": [f"70000{first + index}" for index in range(count)]}
    table |= {"Hospital": [f"St Secret {s}" for s in site], "Age": (60 + 10 * age).round(1)}
    table |= {"kind": np.where(site % 2, "a", "b"), "ill": np.where(is_old, "tumour", "normal")}
    table["<b>Sex</b>"] = rng.choice(["=f", "m", ""], count)
    rows.assign(slide_id=np.repeat(ids, 2)).to_csv(folder / f"{name}.csv", index=False)
    pd.DataFrame(table).to_csv(folder / f"{name}_labels.csv", index=False)
    return {
        "name": name,
        "source": "features",
        "path": f"{name}.csv",
        "labels": f"{name}_labels.csv",
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinical")
    columns = {"label": "ill", "covariates": ["Age"], "subgroups": ["<b>Sex</b>"]}
    cohorts = [
        write(folder, "home", 0, COUNT) | {"columns": columns},
        {
            "name": "sites",
            "bags_of": "home",
            "columns": {"label": "kind", "covariates": [], "subgroups": []},
        },
        write(folder, "away", COUNT - SHARED, 40) | {"columns": columns, "positive": "normal"},
    ]
    slides = {"cohorts": cohorts, "models": ["logistic"], "folds": 3, "bootstrap": {"draws": 50}}
    slides |= {"predict": {"cohorts": ["away"]}, "heatmaps": {"models": []}}
    run_in(folder, config := {"name": "t", "slides": slides}, "index.html", "archive.zip")
    return folder, config, folder / "results/t"


def answer_of(study, name):
    return (study[2] / f"texts/report_{name}_answer.txt").read_text()


def test_a_label_that_is_only_the_hospital_is_called_so_first_and_before_training(study):
    assert answer_of(study, "sites").startswith("The hospital may give the label away.")
    assert "hospital" not in answer_of(study, "home")
    table = read_csv(study[2] / "slides/sites/baselines.csv").set_index(["baseline", "metric"])
    assert table["value"]["site", "auroc"] == 1
    with chdir(study[0]):
        warnings = [p for p in Plan(study[1]).checks.check().values["paragraphs"] if "Warning" in p]
    assert [w.partition(" may")[0] for w in warnings] == ["Warning, cohort 'sites': the hospital"]


def test_an_image_that_repeats_a_covariate_is_called_so(study):
    assert "That is above chance." in (text := answer_of(study, "home"))
    assert "not shown to add anything" in text
    assert "may only repeat what they say" in text


def test_an_outside_cohort_is_scored_by_class_names_without_the_patients_that_trained(study):
    folder = study[2] / "slides/away"
    truth = pd.read_csv(study[0] / "away_labels.csv")[SHARED:]
    tests = truth.merge(read_csv(folder / "predicted/home/predictions.csv"), on="slide_id")
    found = read_csv(folder / "predicted/home/summary.csv").set_index("metric")["mean"]
    is_ill = tests["ill"] == "tumour"
    assert found["auroc"] == pytest.approx(roc_auc_score(is_ill, tests["logit"]))
    assert found["auroc"] > 0.7
    calls = tests["logit"] > tests["threshold"]
    assert found["sensitivity"] == pytest.approx(recall_score(is_ill, calls))
    assert f"Left out: {SHARED} patients that 'home' has too." in answer_of(study, "away~home")
    assert not (folder / "fits").exists()


def test_a_cohort_with_other_classes_is_predicted_but_not_scored(study):
    assert (study[2] / "slides/away/predicted/sites/predictions.csv").exists()
    assert "is not scored by the models of &#39;sites&#39;" in (study[2] / "index.html").read_text()


def test_an_earlier_runs_models_bring_their_threshold(study):
    folder, config, results = study
    cohorts = config["slides"]["cohorts"][2:]
    slides = config["slides"] | {"cohorts": cohorts}
    slides["predict"] = {"cohorts": ["away"], "folder": "results/t/slides/home/models"}
    run_in(folder, {"name": "u", "slides": slides}, "slides/away/predicted/earlier/summary.csv")
    again = folder / "results/u/slides/away/predicted/earlier/summary.csv"
    assert again.read_text() == (results / "slides/away/predicted/home/summary.csv").read_text()

    slides["predict"]["folder"] = str(shutil.copytree(results / "slides/home/models", folder / "m"))
    run_in(
        folder,
        {"name": "u", "slides": slides},
        "slides/away/predicted/earlier/scored/subgroups.csv",
    )
    assert {"auroc", "sensitivity"} & set(read_csv(again)["metric"]) == {"auroc"}


def test_other_covariates_or_another_threshold_train_nothing(study):
    folder, config, _ = study
    home, *others = config["slides"]["cohorts"]
    changed = [home | {"columns": {"label": "ill", "covariates": ["Hospital"]}}, *others]
    slides = config["slides"] | {"cohorts": changed, "operating_point": {"specificity": 0.9}}
    shutil.copytree(folder, copy := folder.with_name("clinical_copy"))
    with chdir(copy):
        rules = by_rule(due(config | {"slides": slides}, ["slides/home/baselines.csv"]))
    assert "score_baselines" in rules
    assert not {"fit_slides", "select_slides", "import_table"} & set(rules)


def test_the_page_and_the_archive_have_it_all_and_name_nobody(study):
    folder, _, results = study
    page = (results / "index.html").read_text()
    assert page.index("Outside validation of") < page.index("Slides and their bags")
    assert "&lt;b&gt;Sex&lt;/b&gt;" in page
    with zipfile.ZipFile(results / "archive.zip") as archive:
        shared = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    for secret in ("St Secret", "away170", "home17,", "70000170"):
        assert secret not in page + shared

    tables = [f"tables/report_{name}.md" for name in ("away~home_threshold", "home_patients")]
    texts = ["texts/report_sites_answer.txt", "texts/report_away~home_answer.txt"]
    run_in(folder, {"redraw": "results/t/archive.zip"}, *tables, *texts)
    for file in tables + texts:
        assert (folder / "results/t-redrawn" / file).read_text() == (results / file).read_text()
