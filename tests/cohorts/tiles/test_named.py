"""Slides that come as named tiles."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydantic import ValidationError

from bagbench.bags.store import read_bags
from bagbench.cohorts.fold_plan import plan_folds
from bagbench.cohorts.truth import read_patch_labels, read_tumour
from bagbench.config.cohorts import parse_cohort
from bagbench.config.slides import Slides
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.wsi.thumbnail import read_thumbnail

TILES = {"source": "patches", "path": "tiles"}
BREAST = "{slide}/{label}/{slide}_idx5_x{x}_y{y}_class{label}.png"


def write(form=BREAST, slides=("007", "b_2"), clean=(), names=("0", "1")):
    """Slides of 4 × 4 tiles, 50 apart. Tumour is the top left 2 × 2. Colour spells the place."""
    for slide in slides:
        for row, column in np.ndindex(4, 4):
            label = int(row < 2 and column < 2 and slide not in clean)
            place = {"x": 401 + 50 * column, "y": 1 + 50 * row}
            path = Path("tiles", form.format(slide=slide, label=names[label], **place))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (10, 10), (60 * column, 60 * row, 200 * label)).save(path)


def labels(cohort):
    return {slide.id: slide.label for slide in cohort.inventory.slides}


@pytest.mark.parametrize(
    ("form", "settings"),
    [
        (BREAST, {}),
        (BREAST, {"path": "packed.zip"}),
        ("{slide}_x{x}_y{y}_class{label}.TIF", {}),
        ("{slide}_x{x}_y{y}_class{label}.bmp", {}),
        ("{label}/{slide}/tile [{y},{x}].png", {"pattern": "{label}/{slide}/* [{y},{x}].png"}),
    ],
)
def test_a_tile_keeps_its_place_its_label_and_its_pixels(made, found, form, settings):
    write(form, clean=["b_2"])
    shutil.make_archive("packed", "zip", "tiles")
    assert labels(found(**TILES | settings)) == {"007": 1, "b_2": 0}
    folder = made(**TILES | settings)
    bag = read_bags(folder / "bags/007.parquet")
    assert (len(bag.features), bag.step) == (16, 50)
    assert (bag.features[:, :2] == (bag.positions - [401, 1]) // 50 * 60).all()
    assert (read_patch_labels(folder, "007")["label"] == bag.features[:, 2] / 200).all()
    assert read_tumour(folder, "007").bounds == (401, 1, 501, 101)
    picture = read_thumbnail(folder / "thumbnails/007.jpg")
    x, y = ((bag.positions + 25 - picture.origin) // picture.downsample).astype(int).T
    np.testing.assert_allclose(np.asarray(picture.image)[y, x], bag.features, atol=25)


def test_a_region_is_a_bag_if_half_full_and_positive_if_any_tile_is(found):
    write(slides=["a"])
    for name in ("x501_y101", "x551_y101", "x501_y151", "x501_y1", "x551_y1"):
        Path(f"tiles/a/0/a_idx5_{name}_class0.png").unlink()
    cohort = found(**TILES, region=2)
    assert labels(cohort) == {"a_r0_c4": 1, "a_r0_c5": 0, "a_r1_c4": 0}
    assert cohort.left_out == [("a/0/a_idx5_x551_y151_class0.png", "in a region under half full")]
    assert cohort.shards.keys() == found(**TILES).shards.keys()


@pytest.mark.parametrize("kind", ["kfold", "draws"])
def test_a_patients_regions_stay_in_one_part(found, kind):
    write("{slide}_x{x}_y{y}_class{label}.png", [f"p{n}-{s}" for n in range(5) for s in "ab"])
    rows = "".join(f"p{n}-{s},p{n}\n" for n in range(5) for s in "ab")
    Path("cases.csv").write_text(f"slide_id,case_id,label\n{rows}")
    settings = TILES | {"region": 2, "labels": "cases.csv"}
    cohort = parse_cohort({"name": "c", **settings})
    study = Slides(cohorts=[cohort], folds=3, split={"kind": kind})
    folds = plan_folds(study, cohort, found(**settings).inventory)
    assert len(folds.members) == 40
    for recipe in folds.recipes:
        parts = recipe.fold(folds.members).values()
        assert sum(len({member.slide_id[:2] for member in part}) for part in parts) == 5


def test_a_table_labels_slides_or_tiles_whose_names_do_not(found):
    write("{slide}_x{x}_y{y}.png")
    assert labels(found(**TILES)) == {"007": None, "b_2": None}
    Path("slides.csv").write_text("slide_id;label\n007;tumor\nb_2;normal\n", "utf-8-sig")
    assert labels(found(**TILES, labels="slides.csv")) == {"007": 1, "b_2": 0}
    with pytest.raises(InputError, match="does not say what a region holds"):
        found(**TILES, labels="slides.csv", region=2)

    files = sorted(Path("tiles").iterdir())
    rows = "".join(f"{file.name},{int(file.stem == 'b_2_x401_y1')}\n" for file in files)
    Path("tiles.csv").write_text(f"file,label\n{rows}")
    cohort = found(**TILES, labels="tiles.csv")
    assert labels(cohort) == {"007": 0, "b_2": 1}
    assert [(p.slide_id, p.x, p.y) for p in cohort.places if p.label] == [("b_2", 401, 1)]


def test_bad_tiles_are_counted_and_the_cohort_goes_on(made, found):
    write()
    Path("tiles/007/0/007_idx5_x551_y1_class0.png").write_bytes(b"")
    Image.new("RGB", (10, 3)).save("tiles/007/0/007_idx5_x551_y151_class0.png")
    Image.new("RGB", (10, 10)).save("tiles/overview.png")
    folder = made(**TILES)
    reasons = read_csv(folder / "left_out.csv")["reason"].tolist()
    assert sorted(reasons) == ["damaged", "named otherwise", "undersized"]
    assert len(read_bags(folder / "bags/007.parquet").features) == 14
    assert "1 undersized, 1 damaged" in found(**TILES).inventory.warnings[0]


def test_two_labels_for_one_place_are_refused(found):
    write()
    shutil.copy("tiles/007/1/007_idx5_x401_y1_class1.png", "tiles/007_idx5_x401_y1_class0.png")
    with pytest.raises(InputError, match="1 places have two different tiles or labels"):
        found(**TILES)


def test_names_of_another_form_ask_for_a_pattern(found):
    write("{slide}-{x}-{y}.png")
    with pytest.raises(InputError, match=r"One is named 007-401-1.png.*set `pattern`"):
        found(**TILES)
    with pytest.raises(ValidationError, match=r"\{row\} is no part of a tile's name"):
        found(**TILES, pattern="{slide}-{x}-{row}")


def test_the_real_breast_tiles_give_the_regions_of_a_plain_count(found, real_data):
    cohort = found(source="patches", path=str(real_data / "idc/patches.zip"), region=6)
    assert (len(labels(cohort)), sum(labels(cohort).values())) == (139, 57)
    assert len({slide.case_id for slide in cohort.inventory.slides}) == 6
    assert sum(reason == "undersized" for _, reason in cohort.left_out) == 83


def test_regions_are_named_by_their_tiles_classes_and_never_grouped_by_themselves(found):
    write()
    Path("slides.csv").write_text("slide_id,label\n007,LUAD\nb_2,LUSC\n")
    cohort = found(**TILES, labels="slides.csv", region=2)
    assert cohort.inventory.task.names == ("negative", "positive")
    assert "regions take their tiles' labels" in cohort.inventory.warnings[-1]
    with pytest.raises(ValidationError, match="regions in different parts"):
        found(**TILES, region=2, group_by="slide_id")


def test_a_table_may_name_tiles_by_their_paths_beside_their_slides(found):
    write("{slide}/{x}_{y}.png")
    rows = [
        f"{file.parent.name},D:\\old\\{file},{int(file.stem == '401_1')},0.5,test\n"
        for file in Path("tiles").rglob("*.png")
    ]
    Path("tiles.csv").write_text("slide_id,tile,label,mpp,part\n" + "".join(rows))
    cohort = found(**TILES, labels="tiles.csv", pattern="{slide}/{x}_{y}")
    assert sum(place.label for place in cohort.places) == 2
    assert [(s.label, s.mpp, s.part) for s in cohort.inventory.slides] == [(1, 0.5, "test")] * 2


def test_a_slide_without_a_usable_tile_is_a_bad_slide(found):
    write(slides=["a", "b", "c"])
    for file in Path("tiles/c").rglob("*.png"):
        file.write_bytes(b"II*\0")
    (slide,) = found(**TILES).inventory.missing
    assert (slide.id, slide.label) == ("c", 1)
    assert slide.fault.startswith("all its tiles are damaged")


def test_two_tiles_far_apart_are_no_neighbours(found):
    write()
    for x in (1, 2001):
        Image.new("RGB", (10, 10)).save(f"tiles/far_x{x}_y1_class0.png")
    assert {place.step for place in found(**TILES).places} == {50}


def test_a_damaged_zip_is_not_taken_for_damaged_tiles(found):
    write()
    packed = Path(shutil.make_archive("packed", "zip", "tiles"))
    content = bytearray(packed.read_bytes())
    content[content.index(b"class0.png") + 30] ^= 255
    packed.write_bytes(content)
    with pytest.raises(InputError, match=r"packed.zip: the zip is damaged"):
        found(source="patches", path="packed.zip")


def test_tiles_say_which_class_of_slides_is_positive_once_their_own_is_known(found):
    write(clean=["b_2"], names=("stroma", "epithelium"))
    Path("t.csv").write_text("slide_id,label\n007,A\nb_2,B\n")
    with pytest.raises(InputError, match="'epithelium' or 'stroma', and nothing says which"):
        found(**TILES, labels="t.csv", pattern=BREAST)
    cohort = found(**TILES, labels="t.csv", pattern=BREAST, positive="epithelium")
    assert (cohort.inventory.task.names, labels(cohort)) == (("B", "A"), {"007": 1, "b_2": 0})
    assert not cohort.inventory.positive_is_guessed
    unlabelled = found(**TILES, labels="t.csv", pattern="{slide}/*/*_x{x}_y{y}_*")
    assert unlabelled.inventory.positive_is_guessed
