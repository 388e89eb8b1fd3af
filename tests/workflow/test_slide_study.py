"""One tiny real run of the slide study, and what planning makes of changes to it."""

import json
import re
import shutil

import pytest
import shapely
from PIL import Image
from sklearn.metrics import accuracy_score, roc_auc_score

from bagbench.io.csv import read_csv
from tests.support.planted_lesions import SLIDE_MODELS, STEP, planted, write_cohort, write_each
from tests.support.runs import by_rule, run_in

APCRF = "bayes_mil_apcrf"
IDS = ["001", "1e5", "=a, {b} é $x$", *(f"s{index}" for index in range(3, 12))]


@pytest.fixture(scope="module")
def run(tmp_path_factory, snakemake):
    """The run's folder and config. `new` is a cohort without labels."""
    folder = tmp_path_factory.mktemp("slide_study")
    write_each(folder / "new", planted([36, 36], seed=5), ["clean", "lesion"])
    slides = {
        "cohorts": [
            write_cohort(folder, "lung", IDS) | {"paper_exhibits": True},
            {"name": "new", "source": "features", "path": "new"},
        ],
        "models": [APCRF],
        "folds": 1,
        "split": {"val": 0.2, "test": 0.34},
        "epochs": 15,
        "grid": {"lr": [0.01], "attention_kl": [1e-3]},
        "overrides": [{"models": [APCRF], "options": SLIDE_MODELS[APCRF]}],
        "bootstrap": {"draws": 20},
    }
    config = {"name": "t", "slides": slides}
    run_in(folder, config, "slides")
    snakemake(folder, config=config)
    return folder, config


def changed(config, **settings):
    return {**config, "slides": {**config["slides"], **settings}}


def jobs(done):
    return {rule: int(count) for rule, count in re.findall(r"(?m)^(\w+) +(\d+)$", done.stdout)}


def test_scores_follow_from_the_predictions(run):
    cohort = run[0] / "results/t/slides/lung"
    test = read_csv(cohort / "predictions.csv", ["slide_id"]).query("part == 'test'")
    (scores,) = read_csv(cohort / "scores.csv").to_dict("records")
    assert (scores["model"], scores["fold"], scores["seed"]) == (APCRF, 0, 0)
    assert scores["auroc"] == roc_auc_score(test["label"], test["probability"]) == 1
    assert scores["accuracy"] == accuracy_score(test["label"], test["predicted"] == "LUSC")
    assert scores["patch_auroc"] > 0.9
    assert scores["lesion_froc"] > 0.5
    assert sorted(read_csv(cohort / "splits.csv", ["slide_id"])["slide_id"]) == sorted(IDS)


def test_the_page_has_the_figures_and_no_published_value(run):
    page = (run[0] / "results/t/index.html").read_text()
    for title in ("Fig. 1:", "Fig. 2:", "Fig. 4:", "Fig. 6:", "Fig. 7:", "Table 1:", "Table 2:"):
        assert title in page
    assert "1 draw by slide" in page
    assert "<td>published</td>" not in page
    assert "Claims" not in page


def test_predict_finds_the_lesion_of_a_new_slide(run):
    predicted = run[0] / "results/t/slides/new/predicted/lung"
    answers = read_csv(predicted / "predictions.csv").set_index("slide_id")
    assert answers["predicted"].to_dict() == {"clean": "LUAD", "lesion": "LUSC"}

    heatmaps, lesion = predicted / "heatmaps" / APCRF, shapely.box(0, 0, 3 * STEP, 3 * STEP)
    top = read_csv(heatmaps / "top_patches.csv").query("slide_id == 'lesion' and rank <= 4")
    assert (top[["x", "y"]] < 3 * STEP).all(axis=None)
    assert (heatmaps / "lesion.png").read_bytes().startswith(b"\x89PNG")
    text = (heatmaps / "lesion.geojson").read_text()
    shapes, features = shapely.get_parts(shapely.from_geojson(text)), json.loads(text)["features"]
    assert [f["properties"]["objectType"] for f in features] == ["tile"] * 36 + ["annotation"] * 8
    assert shapely.union_all(shapes).equals(shapely.box(0, 0, 6 * STEP, 6 * STEP))
    assert lesion.covers(shapes[36])
    values = features[0]["properties"]["measurements"]
    assert values["score"] == pytest.approx(top["score"].iloc[0], rel=1e-4)
    parts = values["data_uncertainty"] + values["model_uncertainty"]
    assert values["total_uncertainty"] == pytest.approx(parts, rel=1e-3)


def test_a_new_outline_trains_nothing_and_a_new_cell_trains_only_itself(run, snakemake, tmp_path):
    folder, config = shutil.copytree(run[0], tmp_path / "copy"), run[1]
    outline = folder / "lung/outlines/1e5.geojson"
    outline.write_text(outline.read_text().replace("758", "700"))
    planned = jobs(snakemake(folder, "-n", config=config))
    assert planned["score_slides"] == 1
    assert not {"fit_slides", "select_slides"} & set(planned)

    wider = changed(config, grid={"lr": [0.01], "attention_kl": [1e-3, 1e-6]})
    done = snakemake(folder, "-n", config=wider)
    assert jobs(done)["fit_slides"] == 1
    assert re.search(r"rule fit_slides:(\n .*)*gpu=1", done.stdout)


def test_images_give_the_review_its_tissue_and_import_and_train_nothing(run, tmp_path):
    folder, config = shutil.copytree(run[0], tmp_path / "copy"), run[1]
    cohort, (lung, new) = folder / "results/t/slides/lung", config["slides"]["cohorts"]
    assert (cohort / "review.html").read_text().count("<tr data-id") == 4
    (folder / "scans").mkdir()
    for slide in IDS:
        Image.new("RGB", (6 * STEP, 6 * STEP), "purple").save(folder / f"scans/{slide}.jpg")
    config = changed(config, cohorts=[lung | {"images": "scans"}, new])
    done = run_in(folder, config, "slides/lung/review.html")
    assert by_rule(done) == {"draw_heatmaps": 1, "write_review": 1}
    files = cohort.glob(f"heatmaps/{APCRF}/review/*.js")
    assert [file.read_text().count("data:image/jpeg") for file in files] == [1 + 8 + 8] * 4


def test_an_earlier_runs_models_refuse_features_of_another_encoder(run, snakemake, tmp_path):
    write_each(tmp_path / "other", planted([9]), settings={"encoder": "uni"})
    slides = {
        "cohorts": [{"name": "other", "source": "features", "path": "other"}],
        "predict": {"folder": str(run[0] / "results/t/slides/lung/models")},
    }
    done = snakemake(tmp_path, "predict", config={"slides": slides}, check=False)
    assert done.returncode != 0
    assert "cannot predict the cohort 'other'" in done.stdout
    assert "these are from uni" in done.stdout
    assert not list(tmp_path.rglob("predictions.csv"))


def test_two_positive_patients_and_ten_folds_are_refused_before_any_job(snakemake, tmp_path):
    cohort = write_cohort(tmp_path, "lung", IDS[:5])
    done = snakemake(tmp_path, "slides", config={"slides": {"cohorts": [cohort]}}, check=False)
    assert done.returncode != 0
    assert "'LUSC' slides from only 2 slides" in done.stdout
    assert "Traceback" not in done.stdout
    assert not list(tmp_path.rglob("results/**/*.parquet"))
