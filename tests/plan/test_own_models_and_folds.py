"""Cohorts that replace the study's models and folds."""

import json
import zipfile

import pytest

import bagbench
from bagbench.config.root import check_config
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.plan.run import Plan
from tests.config.test_variants import MINE
from tests.support.planted_lesions import write_each
from tests.support.planted_tasks import planted, write_study
from tests.support.runs import run_in


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = write_study(tmp_path, patients=30)
    config["slides"]["cohorts"][2:] = [{"name": "again", "bags_of": "grade"}]
    config["slides"] |= {"epochs": 1, "heatmaps": {"slides": 1}}
    return config


def test_each_cohort_runs_its_own_models_and_folds(config, tmp_path):
    _, age, again = cohorts = config["slides"]["cohorts"]
    (tmp_path / "varied.py").write_text(MINE)
    peak = {"name": "peak", "model": "varied:Net", "options": {"pooling": "max"}}
    age |= {"models": [peak], "folds": 3}
    again |= {"models": ["logistic", {"name": "l2", "model": "logistic", "grid": {"c": [1, None]}}]}
    write_each(tmp_path / "new", planted(3, 5)[0])
    cohorts.append({"name": "new", "source": "features", "path": "new"})
    cohorts[-1]["models"] = ["peak", "mean_pred"]
    run_in(tmp_path, config, "index.html", "archive.zip", "predict")

    folder = tmp_path / "results/t/slides"
    expected = {"grade": (["logistic", "mean_pred"], 2), "age": (["peak"], 3)}
    for name, (models, folds) in (expected | {"again": (["logistic", "l2"], 2)}).items():
        runs = read_csv(folder / name / "scores.csv")[["model", "fold"]].to_numpy().tolist()
        assert runs == [[model, fold] for model in models for fold in range(folds)]
        drawn = [path.name for path in folder.glob(f"{name}/heatmaps/*")]
        assert drawn == (["chosen"] if len(models) > 1 else models)
    assert set(read_csv(folder / "comparisons.csv")["model"]) == {"logistic"}
    predicted = {
        path.parent.name: set(read_csv(path)["model"])
        for path in folder.glob("new/predicted/*/predictions.csv")
    }
    assert predicted == {"grade": {"mean_pred"}, "age": {"peak"}}
    handed = bagbench.load_model(folder / "age/model.zip", model="varied:Net")
    assert (handed.card["model"], handed.card["variant_of"]) == ("peak", "varied:Net")
    assert [member.pooling for member in handed.network] == ["max"] * 3

    scores = read_csv(folder / "again/scores.csv", ["option_c"]).query("model == 'l2'")
    for fold, shown in enumerate(scores["option_c"]):
        weights = bagbench.load_model(folder / f"again/models/l2/fold{fold}_seed0.safetensors")
        assert weights.weights.spec.options == {"c": json.loads(shown)}
    pairs = read_csv(tmp_path / "results/t/tables/variants_slides_again.csv")
    means = read_csv(folder / "again/summary.csv").query("metric == 'auroc'")["mean"].to_numpy()
    (row,) = pairs.query("metric == 'auroc'").itertuples()
    assert (row.model, row.other) == ("l2", "logistic")
    assert row.difference == pytest.approx(means[1] - means[0])
    with zipfile.ZipFile(tmp_path / "results/t/archive.zip") as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert manifest["settings"]["slides"]["cohorts"][1]["folds"]
    assert list(manifest["own_models"]) == ["varied:Net"]


def test_bags_of_inherits_them_unless_it_says_null(config):
    grade, _, again = config["slides"]["cohorts"]
    grade |= {"models": ["clam"], "folds": 4}
    again |= {"models": None}
    settings = check_config(config)
    for study in (settings.slides, check_config(settings.model_dump(mode="json")).slides):
        found = [(study.of(cohort).models, study.of(cohort).folds) for cohort in study.cohorts]
        assert found == [(["clam"], 4), (["clam"], 4), (["logistic", "mean_pred"], 4)]


def test_unset_they_are_in_no_stored_settings(config):
    stored = check_config(config).model_dump()["slides"]["cohorts"]
    assert not any(cohort.keys() & {"models", "folds"} for cohort in stored)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"folds": 1}, "Raise the cohort's `folds`"),
        ({"folds": 20}, "Set the cohort's `folds` to 10 or fewer"),
        ({"models": ["supervised"]}, "leave that out of the cohort's `models`"),
    ],
)
def test_a_message_names_the_setting_that_applies(config, own, message):
    config["slides"]["cohorts"][2] |= own
    slides = Plan(config).slides
    slides.folds_of("grade")
    with pytest.raises(InputError, match=message):
        slides.folds_of("again")
