"""A small study of each source on real tiles, from the pixels to the page and its archive."""

import zipfile

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from bagbench.io.csv import read_csv
from tests.support.runs import run_in

pytestmark = pytest.mark.system

APCRF = "bayes_mil_apcrf"


def cut(source, target, keep):
    target.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(source) as whole, zipfile.ZipFile(target, "w") as part:
        for name in keep(sorted(name for name in whole.namelist() if not name.endswith("/"))):
            part.writestr(name, whole.read(name))


def few_of_each_class(names):
    return [name for label in "01" for name in [n for n in names if f"/{label}/" in n][::10][:70]]


def rows_through_each_tumour(names):
    """Two rows of each slide, through the middle of its tumour."""
    place = {name: (name.split("/")[0], int(name.split("_y")[1].split("_")[0])) for name in names}
    kept = []
    for slide in {slide for slide, _ in place.values()}:
        rows = [y for name, (s, y) in place.items() if s == slide and "class1" in name]
        top = np.median(rows) // 100 * 100
        kept += [name for name, (s, y) in place.items() if s == slide and 0 <= y - top < 100]
    return kept


@pytest.fixture(scope="module")
def study(real_data, snakemake, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real_tiles")
    for part in ("train", "valid", "test"):
        cut(real_data / f"pcam/{part}.zip", folder / f"pcam/{part}.zip", few_of_each_class)
    cut(real_data / "idc/patches.zip", folder / "breast.zip", rows_through_each_tumour)
    compose = {"train": 20, "val": 10, "test": 30, "side": 4}
    slides = {
        "cohorts": [
            {"name": "one", "source": "pcam", "path": "pcam", "compose": compose | {"lesion": 1}},
            {"name": "two", "source": "pcam", "path": "pcam", "compose": compose | {"lesion": 2}},
            {
                "name": "breast",
                "source": "patches",
                "paper_exhibits": True,
                "path": "breast.zip",
                "region": 2,
            },
        ],
        "models": ["supervised", APCRF],
        "folds": 1,
        "split": {"test": 0.34},
        "epochs": 2,
        "grid": {"attention_kl": [1e-3]},
        "overrides": [{"models": [APCRF], "options": {"embedding": 16, "hidden": 8}}],
        "bootstrap": {"draws": 20},
        "heatmaps": {"slides": 2},
        "predict": {"cohorts": ["one"], "trained_on": ["two"]},
    }
    config = {"name": "real", "slides": slides, "export": {"ids": "keep"}}
    snakemake(folder, "features", config=config)
    run_in(folder, config, "slides", "predict")
    snakemake(folder, "all", "export", config=config)
    return folder / "results/real"


def test_composed_bags_keep_their_parts_apart_and_the_ceiling_finds_real_tumour(study):
    for cohort in ("one", "two"):
        table = read_csv(study / f"slides/{cohort}/composition.csv")
        assert table.groupby("patch")["part"].nunique().max() == 1
    assert len(list(study.glob("tiles/*.parquet"))) == 2  # one for the pool, one for the breast
    scores = read_csv(study / "slides/two/scores.csv").set_index("model").loc["supervised"]
    test = read_csv(study / "slides/two/predictions.csv").query(
        "model == 'supervised' and part == 'test'"
    )
    assert scores["auroc"] == pytest.approx(roc_auc_score(test["label"], test["logit"]))
    assert min(scores["auroc"], scores["patch_auroc_within"]) > 0.75


def test_regions_are_split_by_patient(study):
    splits = read_csv(study / "slides/breast/splits.csv", ["case_id"])
    assert splits.groupby("case_id")["part"].nunique().tolist() == [1] * 6
    assert read_csv(study / "slides/breast/scores.csv")["patch_auroc"].notna().all()


def test_the_page_says_what_the_bags_are_and_maps_lie_over_pixels(study):
    page = (study / "index.html").read_text()
    for text in ("put to composed bags", "put to regions of slides", "Gap to the ceiling"):
        assert text in page
    for folder in ("breast/heatmaps", "two/heatmaps", "one/predicted/two/heatmaps"):
        pictures = list(study.glob(f"slides/{folder}/chosen/*.png"))
        assert len(pictures) == 2
        strip = np.asarray(Image.open(pictures[0]).convert("HSV"))[-150:]  # the top patches
        assert (strip[..., 1] > 20).mean() > 0.1


def test_tiles_get_a_review_with_their_patches_which_stays_out_of_the_archive(study):
    for cohort in ("breast", "two"):
        assert "Only the first 2 have" in (study / f"slides/{cohort}/review.html").read_text()
        files = list(study.glob(f"slides/{cohort}/heatmaps/chosen/review/*.js"))
        assert [file.read_text().count("data:image/jpeg") > 2 for file in files] == [True] * 2
    with zipfile.ZipFile(study / "archive.zip") as archive:
        assert not [name for name in archive.namelist() if "review" in name]


def test_the_archive_redraws_every_figure_and_table(study, tmp_path):
    run_in(tmp_path, {"redraw": str(study / "archive.zip")}, "index.html")
    for file in [*study.glob("tables/*"), *study.glob("figures/*")]:
        redrawn = tmp_path / "results/real-redrawn" / file.relative_to(study)
        assert redrawn.read_bytes() == file.read_bytes(), file.name
