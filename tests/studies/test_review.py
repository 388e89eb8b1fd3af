"""The review page's list, and the pictures behind it and the heatmaps."""

import base64
import html
import io
import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from bagbench.bags.frame import Frame
from bagbench.bags.store import Bags, write_bags
from bagbench.cohorts.inventory import Source
from bagbench.config.root import check_config
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.plan.cohorts import Cohorts
from bagbench.report.privacy import shared_settings
from bagbench.report.scene import Scene
from bagbench.runtime.archive import write_archive
from bagbench.scoring.maps import SlideMaps
from bagbench.studies.own_cohort.pictures import Pictures, pictures_of
from bagbench.studies.own_cohort.review import write_pictures
from bagbench.tasks.classes import Classes
from bagbench.tasks.regression import Regression
from bagbench.tasks.survival import Survival
from bagbench.wsi.thumbnail import Thumbnail, write_thumbnail
from tests.support.files import TISSUE, grid, painted, write_leica, write_tiff
from tests.support.reviewed import page_of, pictures, review, stored_run

BARE = SlideMaps({"score": np.array([0.2, 0.8])})
NO_PLACES = {"has_positions": False}
MAPS = SlideMaps({"score": np.arange(16.0)}, False, grid(4, 64, 128), 64.0)
RED, BLUE = (220, 30, 30), (30, 30, 220)
# The last patch of `MAPS` is red, and the first is blue.
PIXELS = painted(
    512, (TISSUE, 128, 128, 384, 384), (RED, 320, 320, 384, 384), (BLUE, 128, 128, 192, 192)
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    return tmp_path


def rows(page):
    """Each row's id, and its cells as text."""
    found = re.findall(r'(?s)<tr data-id="(.*?)".*?>(.*?)</tr>', page.read_text())
    return {name: html.unescape(" ".join(re.sub("<.*?>", " ", row).split())) for name, row in found}


def decoded(picture):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(picture["src"].split(",")[1]))))


def seen(here, maps, image="in/a.tif", mpp=np.nan):
    slide = {"slide_id": "a", "localisation": "unknown", "mpp": mpp}
    return pictures_of(here, slide, maps, [0, 15], image)


def assert_blue_and_red(found, side=64):
    assert not found.remark
    for row, colour in {0: BLUE, 15: RED}.items():
        assert np.array_equal(found.patches[row], np.full((side, side, 3), colour))


def test_each_slide_is_judged_by_the_chosen_model_of_the_first_fold_that_tests_it(here):
    first = {"slide_id": [*"abv"], "label": [0, 1, 1], "part": ["test", "test", "val"]}
    second, maps = {"slide_id": [*"bc"], "label": [1, 0]}, dict.fromkeys("abcv", BARE)
    runs = [
        stored_run(here, first, [-2, 0, -9], maps, "clam", 0, 0.9),
        stored_run(here, first, [9, 9, 9], maps, "dsmil", 0, 0.8),
        stored_run(here, second, [-9, -9], maps, "clam", 1, 0.7),
        stored_run(here, second, [-9, 2], maps, "dsmil", 1, 0.8),
    ]
    calls = {"at_threshold": [f"call{row}" for row in range(10)]}
    page = review(here, runs, facts=NO_PLACES, calls=calls, slides=2)
    listed = rows(page)
    assert list(listed) == [*"cba"]
    assert (
        listed["c"]
        == "c normal P(<b>tumour</b>) = 0.881 at the threshold: call9 DSMIL, fold 1 0.881"
    )
    assert listed["a"] == "a normal P(normal) = 0.881 at the threshold: call0 CLAM, fold 0 0.119"
    assert "do not say where on a slide" in page.read_text()
    assert set(read_csv(here / "heatmaps/chosen/top_patches.csv")["slide_id"]) == {*"bc"}


@pytest.mark.parametrize(
    ("task", "labels", "outputs", "order", "worst"),
    [
        (Regression(), {"label": [1.0, 5, 9]}, [2, 8, 7], "bca", "b 5 8 "),
        (Classes(tuple("xyz")), {"label": [0, 1, 2]}, np.diag([3, 1, -1]), "cba", "c z P(x)"),
        (
            Survival(),
            {"label": [1, 1, 0], "time": [1.0, 2, 3]},
            [2, 1, 3],
            "cab",
            "c censored at 3",
        ),
    ],
)
def test_every_task_has_its_own_errors(here, task, labels, outputs, order, worst):
    bags, maps = {"slide_id": [*"abc"], **labels}, dict.fromkeys("abc", BARE)
    listed = rows(review(here, [stored_run(here, bags, outputs, maps, task=task)], task=task))
    assert list(listed) == [*order]
    assert listed[order[0]].startswith(worst)


def test_a_patients_slides_share_its_answer_and_call(here):
    bags = {"slide_id": [["a"], ["b", "c"]], "case_id": ["p1", "p2"], "label": [0, 0]}
    run = stored_run(here, bags, [-1, 1], dict.fromkeys("abc", BARE))
    listed = rows(review(here, [run], facts={"unit": "patient"}, calls={"at_threshold": [*"nt"]}))
    assert list(listed) == [*"bca"]
    assert listed["b"][1:] == listed["c"][1:]
    assert re.match("c p2 normal .* threshold: t ", listed["c"])


def test_the_worst_errors_get_the_pictures_and_the_next_best_model_lends_its_map(here):
    write_tiff("b", PIXELS)
    bags = {"slide_id": [*"ab"], "label": [0, 0]}
    runs = [
        stored_run(here, bags, [0, 1], dict.fromkeys("ab", replace(MAPS, values={})), "dsmil"),
        stored_run(here, bags, [1, 0], dict.fromkeys("ab", MAPS), "clam", merit=0.5),
    ]
    page = review(here, runs, {"b": "in/b.tif"}, slides=1, top=3)
    assert "Only the first 1 have pictures" in page.read_text()
    assert "DSMIL" in rows(page)["b"]
    assert {file.name for file in here.glob("heatmaps/**/[ab].*")} == {"b.png", "b.geojson", "b.js"}
    shown = pictures(here, "b")
    assert shown["by"] == "CLAM"
    for end, scores, colour in [("highest", [15, 14, 13], RED), ("lowest", [0, 1, 2], BLUE)]:
        assert [int(patch["score"]) for patch in shown[end]] == scores
        assert decoded(shown[end][0]) == pytest.approx(np.full((64, 64, 3), colour), abs=2)
    assert shown["maps"][0]["ticks"] == [0, 3.75, 15]  # colours go by the square root
    assert "lists none of this cohort" in page_of(here, runs, []).read_text()


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([50, 224, 511.5]))
def test_the_overlay_has_each_patchs_colour_where_it_lies(tmp_path_factory, seed, step):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("overlay")
    cells = np.unique(random.integers(20, size=(12, 2)), axis=0)
    positions, scores = np.rint(step * cells + 999).astype(int), random.random(len(cells))
    found = Pictures(SlideMaps({"score": scores}, True, positions, step), Scene(positions, step))
    write_pictures(folder / "heatmaps/chosen", "a", found, {}, "")
    (overlay,) = pictures(folder, "a")["maps"]
    colours, (left, top, right, _) = decoded(overlay), overlay["box"]
    x, y = ((positions + step / 2 - [left, top]) * colours.shape[1] / (right - left)).astype(int).T
    assert colours[y, x] == pytest.approx(255 * colormaps["inferno"](scores**0.5), abs=1)
    assert np.count_nonzero(colours[..., 3]) == len(cells)
    assert overlay["ticks"] == pytest.approx([0, 0.25, 1])


def test_positions_in_pixels_and_overlapping_patches(here):
    write_tiff("a", PIXELS)
    assert_blue_and_red(seen(here, MAPS))
    overlapping = replace(MAPS, step=32.0, frame=Frame(side=64))
    assert_blue_and_red(seen(here, overlapping))


def test_positions_in_microns_go_by_the_images_scale(here):
    write_tiff("a", PIXELS, (0.25, 0.25))
    microns = SlideMaps(MAPS.values, False, grid(4, 16, 32), 16.0, Frame(in_microns=True))
    assert_blue_and_red(found := seen(here, microns, mpp=1.0))
    assert np.array_equal(found.maps.positions, MAPS.positions)
    assert (found.scene.mpp, found.maps.frame.in_microns) == (0.25, False)

    # The cohort's `mpp`, which is for slides that state none, has made pixels of them.
    stated = {"mpp": 0.5, "in_microns": False}
    write_bags("bags/a.parquet", Bags(["a"], np.array([1]), np.ones((1, 2), "f"), settings=stated))
    halved = SlideMaps(MAPS.values, False, grid(4, 32, 64), 32.0)
    assert_blue_and_red(seen(here, halved, mpp=0.5))

    write_tiff("a", PIXELS, None)
    assert "it states no scale" in seen(here, microns, mpp=1.0).remark
    assert_blue_and_red(seen(here, MAPS, mpp=0.25))


def test_positions_count_from_the_slides_corner_and_geojson_from_the_scanned_areas(here):
    write_leica("a", PIXELS, 1024)
    maps = replace(MAPS, positions=MAPS.positions + 1024)
    assert_blue_and_red(seen(here, maps, "in/a.scn"))
    run = stored_run(here, {"slide_id": ["a"], "label": [0]}, [0], {"a": maps})
    review(here, [run], {"a": "in/a.scn"}, top=1)
    top = json.loads((here / "heatmaps/chosen/a.geojson").read_text())["features"][0]
    assert top["geometry"]["coordinates"][0][0] == [320, 320]
    assert "16 of the 16 patches lie outside" in seen(here, MAPS, "in/a.scn").remark


@pytest.mark.parametrize(
    ("pixels", "maps", "mpp", "remark", "is_shown"),
    [
        (PIXELS[::2, ::2], MAPS, 1, "12 of the 16 patches lie outside it.", False),
        (
            PIXELS,
            replace(MAPS, positions=grid(4, 1), step=1.0),
            1,
            "100% of its patches lie on bare",
            True,
        ),
        (None, MAPS, 1, "a.tif cannot be opened", False),
        (PIXELS.repeat(2, 0).repeat(2, 1), MAPS, 1, "75% of its patches lie on bare glass", True),
        (PIXELS, MAPS, 2, "states 1 µm/px, and not 2", True),
        (PIXELS[:340, :340], MAPS, 1, "", True),  # the last patches overhang the edge
    ],
)
def test_an_image_that_is_not_the_bags_is_left_out_or_flagged(
    here, pixels, maps, mpp, remark, is_shown
):
    if pixels is None:
        Path("in/a.tif").write_bytes(b"II*\0 cut short")
    else:
        write_tiff("a", pixels)
    found = seen(here, maps, mpp=mpp)
    assert remark in found.remark if remark else not found.remark
    assert bool(found.patches) == bool(found.scene.thumbnail) == is_shown


def test_tiles_come_whole_from_their_files_however_small_their_mosaic_is(here):
    write_thumbnail("thumbnails/a.jpg", Thumbnail(Image.new("RGB", (16, 16)), 16, (128, 128)))
    for name, colour in {"blue": BLUE, "red": RED}.items():
        Image.new("RGB", (96, 96), colour).save(f"in/{name}.png")
    tiles = {("a", 128, 128): Source("in/blue.png"), ("a", 320, 320): Source("in/red.png")}
    slide = {"slide_id": "a", "localisation": "unknown", "mpp": np.nan}
    assert_blue_and_red(pictures_of(here, slide, MAPS, [0, 15], tiles), 96)


@pytest.mark.parametrize("score", [0, 0.3, 1])
def test_tissue_shows_through_a_heatmap(score):
    stripes = Image.fromarray(painted(64, ((0, 0, 0), 0, 0, 32, 64), glass=(255, 255, 255)))
    canvas = FigureCanvasAgg(Figure((1, 1), 100))
    scene = Scene(np.zeros((1, 2), int), 64, thumbnail=Thumbnail(stripes, 1))
    scene.draw(canvas.figure.add_axes((0, 0, 1, 1)), [score], window=(0, 0, 64, 64))
    canvas.draw()
    dark, light = np.asarray(canvas.buffer_rgba())[50, [25, 75], :3].astype(int)
    assert (light - dark).min() > 120


def cohorts_with(ids, files, images="scans"):
    pd.DataFrame({"slide_id": ids, "label": np.arange(len(ids)) % 2}).to_csv(
        "labels.csv", index=False
    )
    for slide in ids:
        np.save(f"in/{slide}.npy", np.ones((2, 2)))
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    cohort = {"name": "c", "source": "features", "path": "in", "labels": "labels.csv"}
    listed = [cohort | {"images": images, "group_by": "slide_id"}, {"name": "d", "bags_of": "c"}]
    return Cohorts(check_config({"slides": {"cohorts": listed}}).slides, "results/t")


def test_images_are_matched_by_id_and_slides_without_one_are_named():
    uuid = "0123abcd-0000-1111-2222-33334444555"
    ids = ["one", "Two", "three", "four", f"five.{uuid}a", f"five.{uuid}b"]
    files = ["scans/deep/one.svs", "scans/two.PNG", f"scans/three.{uuid}c.ndpi", "scans/five.svs"]
    cohorts = cohorts_with(ids, [*files, "scans/other.svs", "scans/other.tif"])
    assert cohorts.images("c") == cohorts.images("d") == dict(zip(ids[:3], files, strict=False))
    assert re.match(
        "3 have no image under scans: five.*, four$", cohorts.inventory("c").warnings[-1]
    )
    before = cohorts.image_stamps("c")
    Path(files[0]).write_bytes(b"another scan")
    assert cohorts.image_stamps("c") != before


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no such file or folder .* Check `images`"),
        (["scans/other.svs"], "no slide is named after a bag, such as one, two"),
        (["scans/one.svs", "scans/old/one.svs"], "'one' has 2 files"),
    ],
)
def test_a_wrong_folder_of_images_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        cohorts_with(["one", "two"], files).images("c")


@pytest.mark.parametrize("source", ["demo", "features"])
def test_no_archive_has_the_page_or_the_folder_of_images(here, source):
    cohort = {"name": "c", "source": source}
    Path("slides/c").mkdir(parents=True)
    files = {"slides/c/review.html": "0", "slides/c/scores.csv": "0"}
    for file in files:
        Path(file).write_text("secret")
    made = {"settings": {"slides": {"cohorts": [cohort]}}, "files": files, "unrecorded": []}
    Path("provenance.json").write_text(json.dumps(made))
    write_archive("a.zip", here / "provenance.json", {}, keep_ids=True)
    with zipfile.ZipFile("a.zip") as archive:
        assert [name for name in archive.namelist() if "/" in name] == ["slides/c/scores.csv"]
    assert shared_settings({"images": "ward7"}, False) == {"images": "withheld-1"}
