"""Label, split and instance tables as cohorts really have them."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bagbench import auroc
from bagbench.cohorts.imported import table_file as instances
from bagbench.cohorts.split_files import read_splits
from bagbench.config.root import check_config
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.report.glyphs import covered, house_font, spelled
from bagbench.report.style import drawing
from bagbench.runtime.archive import _PLAIN_PATH
from tests.support.files import OUT, bag, grid, write_h5
from tests.support.runs import run

pytestmark = pytest.mark.usefixtures("empty_folder")

IDS = [f"s{index}" for index in range(24)]
PAIRS = np.arange(24) // 2
CODES = [f"TCGA-ZZ-{pair:04}-01Z-00-DX{index % 2 + 1}" for index, pair in enumerate(PAIRS)]
FILES = [f"{code}.{index:08}-0000-4000-8000-{0:012}" for index, code in enumerate(CODES)]


def save(name="t.csv", **columns):
    Path(name).parent.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(name, index=False, sep="\t" if name.endswith("tsv") else ",")
    return name


def touch(names):
    for name in names:
        Path(f"in/{name}.pt").touch()


def facts(found):
    return len({slide.case_id for slide in found.slides}), [found.by_id[f].label for f in FILES]


def test_barcodes_name_the_patients_in_every_layout_and_the_run_says_so(planned):
    touch(FILES)
    right = (12, (PAIRS % 2).tolist())
    for ids in (FILES, CODES):
        found, _ = planned(labels=save(slide_id=ids, label=PAIRS % 2))
        assert facts(found) == right
        assert "barcodes say whose they are: 12 patients" in found.warnings[0]
    patients = [code[:12] for code in CODES]
    clini = save("clini.csv", PATIENT=[*patients[::2], "TCGA-ZZ-9999"], MARKER=[*PAIRS[::2] % 2, 1])
    slide = save("slide.csv", PATIENT=patients, FILENAME=[f"{name}.h5" for name in FILES])
    for tables in ([clini, slide], [slide, clini], clini):
        assert facts(planned(labels=tables, columns={"label": "MARKER"})[0]) == right
    assert facts(planned(labels=[clini, slide])[0]) == right


def test_a_short_id_that_two_files_fit_matches_neither(planned):
    touch([FILES[0], FILES[0][:-1] + "1"])
    with pytest.raises(InputError, match=f"no file under in for '{CODES[0]}'"):
        planned(labels=save(slide_id=CODES[:1], label=[1]))


@pytest.mark.parametrize(
    ("columns", "by", "patients"),
    [
        ({}, "by slide", 24),
        ({"case_id": [f"{'pP'[i % 2]}{pair}" for i, pair in enumerate(PAIRS)]}, "by patient", 12),
        (
            {"case_id": [f"{pair:0{1 + 2 * (i % 2)}}" for i, pair in enumerate(PAIRS)]},
            "by patient",
            12,
        ),
        ({"Patient No": PAIRS}, "by patient", 12),
        ({"case_id": IDS, "patient_id": PAIRS}, "by patient", 12),
        (
            {"case_id": [f"TCGA-ZZ-{pair:04}-{i % 2}1" for i, pair in enumerate(PAIRS)]},
            "by patient",
            12,
        ),
        ({"subject": PAIRS, "patient age": 50}, "by patient", 12),
    ],
)
def test_a_patient_is_one_patient_and_tables_say_what_was_split(planned, columns, by, patients):
    touch(IDS)
    found, plan = planned(labels=save(slide_id=IDS, label=PAIRS % 2, **columns))
    assert len({slide.case_id for slide in found.slides}) == patients
    assert plan.slides.folds_of("c").description == f"3-fold {by}"


def test_two_columns_or_sheets_that_could_be_meant_are_asked_about(planned):
    touch(IDS)
    table = save(slide_id=IDS, type=np.arange(24) % 2, diagnosis=PAIRS % 2)
    with pytest.raises(InputError, match=r"`type` or `diagnosis` could be meant.*columns\.label"):
        planned(labels=table)
    assert planned(labels=table, columns={"label": "diagnosis"})[0].by_id["s1"].label == 0
    with pd.ExcelWriter("t.xlsx") as book:
        for name, flip in (("old", 0), ("new", 1)):
            pd.DataFrame({"slide_id": IDS, "label": PAIRS % 2 ^ flip}).to_excel(
                book, sheet_name=name
            )
    with pytest.raises(InputError, match=r"sheets 'old' and 'new'.*'t\.xlsx#old'"):
        planned(labels="t.xlsx")
    assert planned(labels="t.xlsx#new")[0].by_id["s0"].label == 1


@pytest.mark.parametrize("code", [8140001, 10**20 + 1])
def test_long_codes_are_two_classes(planned, code):
    touch(IDS)
    found, _ = planned(
        labels=save(slide_id=IDS, label=[str(code + 2 * (i % 2)) for i in range(24)])
    )
    assert (found.task.names, found.by_id["s1"].label) == ((str(code), str(code + 2)), 1)


def test_patho_benchs_one_file_is_labels_and_splits(planned):
    touch(IDS)
    folds = {f"fold_{k}": np.where(k == PAIRS // 4, "test", "train") for k in range(3)}
    table = save("k=all.tsv", case_id=PAIRS, slide_id=IDS, GENE_mutation=PAIRS % 2, **folds)
    made = planned(labels=table, splits=table)[1].slides.folds_of("c")
    for k, recipe in enumerate(made.recipes):
        parts = {part: {m.slide_id for m in own} for part, own in recipe.fold(made.members).items()}
        assert parts["test"] == set(IDS[8 * k : 8 * k + 8])
        assert parts["val"]
        assert parts["train"] | parts["val"] == set(IDS) - parts["test"]
    assert len(made.recipes) == 3


def test_a_file_for_each_part_is_one_split_and_a_list_of_them_the_labels(planned):
    touch(IDS)
    parts = {"train": slice(16), "val": slice(16, 20), "test": slice(20, 24)}
    files = [
        save(f"s/{p}.csv", slide_id=IDS[rows], label=PAIRS[rows] % 2) for p, rows in parts.items()
    ]
    (recipe,) = planned(labels=files, splits="s")[1].slides.folds_of("c").recipes
    assert recipe.given == {part: sorted(IDS[rows]) for part, rows in parts.items()}


@pytest.mark.parametrize(
    "files",
    [
        {"all.csv": "slide_id,fold,split\na,1,train\nb,1,test\nb,0,train\na,0,test"},
        {"all.csv": "slide_id,fold_1,fold_0\na,train,test\nb,test,train"},
        {
            "train_0.txt": "b",
            "test_0.txt": "a",
            "train_1.csv": "slide_id\na",
            "test_1.csv": "slide_id,split\nb,test",
        },
    ],
)
def test_more_layouts_of_two_folds(files):
    for name, text in files.items():
        Path("in", name).write_text(text)
    splits = read_splits("in")
    assert [(s["train"], s["test"]) for s in splits] == [(["b"], ["a"]), (["a"], ["b"])]


def test_tables_that_do_not_meet_are_refused(planned):
    touch(IDS)
    slides = save("slide.csv", PATIENT=PAIRS + 1000, FILENAME=IDS)
    counted = save(ID=range(12), PATIENT=range(1000, 1012), label=np.arange(12) % 2)
    assert len(planned(labels=[slides, counted])[0].labelled) == 24
    with pytest.raises(InputError, match="no row of one matches"):
        planned(labels=[save(PATIENT=["1,000", "1,001"], label=[0, 1]), slides])
    with pytest.raises(InputError, match=r"Set `columns\.slide_id`"):
        planned(labels=save(patient_id=PAIRS, wsi=IDS, label=PAIRS % 2))


def test_columns_of_signs_and_of_other_scripts_are_kept(planned):
    touch(IDS)
    extra = {"%": 1, "Ki67": 2, "Ki67 %": 3, "हिंदी": 4}
    found, _ = planned(labels=save(slide_id=IDS, label=PAIRS % 2, **extra))
    assert found.slides[0].columns == {"%": "1", "ki67": "2", "ki67 %": "3", "हिंदी": "4"}


def noise(**more):
    """40 bags of 5 instances, sorted by label."""
    values = np.random.default_rng(0).normal(size=(200, 2)).round(3)
    bags = np.arange(200) // 5
    return pd.DataFrame(
        {"label": bags // 20, "bag_id": bags, "f1": values[:, 0], "f2": values[:, 1], **more}
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(200)),
        ("n", np.arange(200) + 1),
        ("k", np.arange(200) % 5),
        ("patch_id", np.arange(200) * 7 % 31),
        ("source", np.arange(200) // 5 + 100),
        ("outcome", np.arange(200) // 100 * 2.5 - 1),
        ("true_labels", np.arange(200) == 199),
        ("bleed", (np.arange(200) >= 100) & (np.arange(200) % 5 == 2)),
    ],
)
def test_row_numbers_ids_and_labels_are_no_features_and_the_run_says_so(planned, name, values):
    noise(**{name: values.astype(float)}).to_csv("t.csv", index=False)
    found, _ = planned(path="t.csv")
    assert found.features == ("f1", "f2")
    assert f"no features: `{name}`" in found.warnings[0]
    assert planned(path="t.csv", columns={"features": ["f2", name]})[0].features == ("f2", name)


def test_copies_of_another_tables_labels_are_no_features_and_real_ones_stay(planned):
    days, area = np.random.default_rng(0).random((2, 40)) * 900
    table = save("labels.csv", bag_id=range(40), time=days, event=np.arange(40) % 2)
    more = {
        "time": 1.0,
        "months": days.repeat(5) / 30,
        "area": area.repeat(5),
        "glcm_Id": area[::-1].repeat(5),
    }
    noise(**more)[::5].to_csv("t.csv", index=False)
    found, _ = planned(path="t.csv", labels=table, task="survival")
    assert found.features == ("f1", "f2", "area", "glcm_Id")


def test_noise_scores_at_chance_and_new_columns_are_matched_by_name(config):
    noise().reset_index(names="Unnamed: 0").to_csv("t.csv", index=False)
    noise()[["bag_id", "f1", "f2"]].to_csv("plain.csv", index=False)
    noise(more=0.5)[["bag_id", "f2", "more", "f1"]].to_csv("swapped.csv", index=False)
    settings = config(path="t.csv")
    settings["slides"]["cohorts"] += [
        {"name": n, "source": "features", "path": f"{n}.csv"} for n in ("plain", "swapped")
    ]
    files = [f"slides/{name}/predicted/c/predictions.csv" for name in ("plain", "swapped")]
    run(settings, ["slides/c/predictions.csv", *files])
    tests = read_csv(OUT / "predictions.csv").query("part == 'test'")
    assert 0.25 < auroc(tests["label"], tests["logit"]) < 0.75
    plain, swapped = (read_csv(f"results/t/{file}")["logit"] for file in files)
    np.testing.assert_allclose(swapped, plain, atol=1e-6)


@pytest.mark.parametrize(
    "axes",
    [
        ("X", "Y"),
        ("coord_x", "coord_y"),
        ("col", "row"),
        ("Location_Center_X", "Location_Center_Y"),
    ],
)
def test_positions_by_any_usual_name(listed, axes):
    places = np.tile(grid(3, 10)[:5], (40, 1))
    noise(**dict(zip(axes, places.T, strict=True))).to_parquet("t.parquet")
    listed(path="t.parquet")
    assert (bag("7").positions.tolist(), bag("7").features.shape) == (places[:5].tolist(), (5, 2))


def test_one_huge_value_is_named_with_its_bag_and_column(listed):
    table = noise()
    table.loc[17, "f2"] = 1e10
    table.to_csv("t.csv", index=False)
    reasons = listed(path="t.csv")["reason"]
    assert reasons[reasons != ""].to_dict() == {
        "3": "`f2` is 1e+10 in row 19, far beyond its other values"
    }
    np.save("in/a.npy", table[["f1", "f2"]].to_numpy())
    assert "feature 2 of patch 18 is 1e+10" in listed().loc["a", "reason"]


def test_a_bag_of_two_patients_and_a_label_among_the_features_are_refused(planned, config):
    noise(case_id=np.arange(200) // 4).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="'0' has two patients, '0' in row 2 and '1' in row 6"):
        planned(path="t.csv")
    noise(age=np.arange(200) // 5 % 7 + 0.5).to_csv("t.csv", index=False)
    settings = config(path="t.csv", columns={"features": ["f1", "age"]})
    settings["slides"]["cohorts"] += [
        {"name": "b", "bags_of": "c", "task": "regression", "columns": {"label": "age"}}
    ]
    with pytest.raises(InputError, match=r"`age` is among the features of 'c'.*columns\.ignore"):
        run(settings, ["slides/b/slides.csv"])


def test_a_table_of_instances_is_read_once(planned, monkeypatch):
    noise().to_csv("t.csv", index=False)
    reads, read = [], instances.titled_sheets
    monkeypatch.setattr(instances, "titled_sheets", lambda path: reads.append(path) or read(path))
    planned(path="t.csv")
    planned(path="t.csv")
    assert len(reads) == 1
    noise()[:100].to_csv("t.csv", index=False)
    assert len(planned(path="t.csv")[0].slides) == 20


def test_dsmils_folder_for_each_class_and_file_for_each_slide(listed):
    values = np.random.default_rng(0).random((12, 5, 4)).round(4)
    for index, features in enumerate(values):
        save(f"in/{index % 2}-class/s{index:02}.csv", **{str(c): features[:, c] for c in range(4)})
    save("in/lists.csv", path=["datasets/0-class/s00.csv"] * 3, label=0)
    assert listed()["label"].tolist() == [0, 1] * 6
    np.testing.assert_allclose(bag("s03").features, values[3], atol=1e-7)


def test_a_name_in_another_script_is_a_name_and_draws_without_boxes():
    assert check_config({"name": "हिंदी", "synthetic": {}}).name == "हिंदी"
    assert _PLAIN_PATH.fullmatch("slides/हिंदी/scores.csv")
    assert spelled("é हिंदी", covered(house_font())) == "é himdi"
    with (
        warnings.catch_warnings(action="error"),
        drawing(["a.png"], pd.DataFrame(), 2, note="肺") as figure,
    ):
        axes = figure.subplots()
        axes.set_xticks([0, 1], ["हिंदी", "肺癌"])
        axes.plot([0, 1], label="한글")
        axes.set_title("हिंदी")
        axes.legend()
    assert Path("a.png").stat().st_size


@pytest.mark.parametrize(
    "settings",
    [
        {"synthetic": {"size_sweep": {"n": [1e9]}}},
        {"synthetic": {"n_test": 1e9}},
        {"synthetic": {"data": {"m": 1e9}}},
        {"synthetic": {"data": {"s_high": 1e9}}},
        {"synthetic": {"bootstrap": {"draws": 1e9}}},
        {"gap": {"n": [1e9]}},
        {"slides": {"cohorts": [{"name": "c", "source": "demo"}], "folds": 1e9}},
    ],
)
def test_a_size_beyond_any_use_is_refused_with_its_limit(settings):
    with pytest.raises(InputError, match=r"less than or equal to 10+,"):
        check_config(settings)


def test_check_says_what_was_understood_and_makes_nothing(config, snakemake):
    for name in FILES:
        write_h5(name, grid(3, 256), on_coords={"patch_size_level0": 512})
    settings = config(labels=save(File=CODES, diagnosis=np.where(PAIRS % 2, "LUSC", "LUAD")))
    output = snakemake(Path.cwd(), "check", config=settings).stdout
    for fact in (
        "24 slides of 12 patients. The task is classes, by slide: 12 LUAD, 12 LUSC.",
        "In t.csv, `File` is the id, `diagnosis` is the label.",
        "Splits: 3-fold by patient.",
        "4 features from an unnamed encoder; patches of 512 every 256 level-0 pixels",
        "Nothing says which class is positive, so probabilities are of 'LUSC'.",
        "Cost: 3 fits of logistic",
    ):
        assert fact in output
    assert not [file for file in Path("results").rglob("*") if re.search("bags|fits", str(file))]
