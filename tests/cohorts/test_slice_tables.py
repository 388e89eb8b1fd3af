"""Tables of slices and of labelled instances, and files that each hold the scans of a split."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bagbench.cohorts.find import placing_of
from bagbench.cohorts.imported.bags import Placing, as_bag
from bagbench.cohorts.imported.cohort import readers_of
from bagbench.cohorts.imported.packed import read_scans
from bagbench.io.csv import read_csv
from bagbench.io.digests import describe
from bagbench.io.errors import InputError
from bagbench.migrations import version2
from bagbench.migrations.earlier import Earlier
from bagbench.plan.run import Plan
from tests.support.files import OUT
from tests.support.runs import by_rule, due, run

pytestmark = pytest.mark.usefixtures("empty_folder")

SCANS, SLICES = np.arange(72) // 6, np.arange(72) % 6
BLEEDS = ((SCANS % 2 == 1) & np.isin(SLICES, (2, 3))).astype(int)


def save(path="t.csv", seed=0, without=(), **more):
    """12 scans of 6 slices, shuffled. `f1` is 100 times the scan, plus the slice, and a half."""
    noise = np.random.default_rng(0).normal(size=72).round(2)
    columns = {"bag_id": [f"s{scan:02}" for scan in SCANS], "label": SCANS % 2}
    columns |= {"f1": 100 * SCANS + SLICES + 0.5, "f2": noise + 9 * BLEEDS}
    frame = pd.DataFrame(columns | more).drop(columns=[*without]).sample(frac=1, random_state=seed)
    (frame.to_csv if path.endswith("csv") else frame.to_parquet)(path, index=False)
    return path


@pytest.fixture
def read(planned):
    """The inventory, and the bags as their job makes them."""

    def make(path="t.csv", **settings):
        found, plan = planned(path=path, **settings)
        cohort, bags = plan.cohorts["c"], {}
        for name, reader in readers_of(cohort, found).items():
            bags[name] = as_bag(name, reader(), Placing(**placing_of(found.by_id[name], cohort)))
        return found, bags

    return make


def marks(found, slide):
    outline = found.by_id[slide].outline
    return outline and np.load(outline.path).tolist()


@pytest.mark.parametrize(
    ("seed", "name"),
    [*enumerate(["slice", "z", "Slice Location", "slice_idx", "z (mm)", "ImagePositionPatient_2"])],
)
def test_slices_are_numbered_whatever_their_unit_and_their_rows_order(read, seed, name):
    rng = np.random.default_rng(seed)
    places = rng.normal(0, 200, 12)[SCANS] + rng.uniform(0.3, 7, 12)[SCANS] * SLICES
    path = "t.parquet" if seed % 2 else "t.csv"
    save(path, seed, slice_label=BLEEDS, **{name: places.round(2) if seed else SLICES + 1})
    found, bags = read(path, patch_step=256, mpp=0.5)
    assert (found.features, found.of_scans, found.warnings) == (("f1", "f2"), True, ())
    for scan, bag in enumerate(bags.values()):
        assert bag.features[:, 0].tolist() == [100 * scan + index + 0.5 for index in range(6)]
        assert (bag.positions.tolist(), bag.step) == ([[index, 0] for index in range(6)], 1)
        assert bag.settings == {"features": ["f1", "f2"], "scan_slices": 6}
        assert marks(found, bag.ids[0]) == BLEEDS[scan == SCANS].tolist()


@pytest.mark.parametrize(
    ("places", "numbers"),
    [
        ([4, 5, 7, 9, 10, 11], [0, 1, 3, 5, 6, 7]),
        ([-12.5, -10, -7.5, 0, 2.5, 5], [0, 1, 2, 5, 6, 7]),
        ([0, 2.5, 5, 7.5, 12.5, 17.5], [0, 1, 2, 3, 4, 5]),  # thicker at the top
        ([0, 5, 5, 10, 15, 20], [0, 1, 1, 2, 3, 4]),
    ],
)
def test_gaps_and_repeats(read, places, numbers):
    bag = read(save(depth=np.array(places)[SLICES]), columns={"position": "depth"})[1]["s03"]
    assert (bag.positions[:, 0].tolist(), bag.settings["scan_slices"]) == (numbers, numbers[-1] + 1)
    assert ("remarks" in bag.settings) == (len(set(places)) < 6)


def test_z_beside_x_and_y(read):
    found, bags = read(save(x=-125.0, y=SCANS + SLICES / 3, z=SLICES * 5))  # a tilted gantry
    assert (found.features, bags["s01"].positions[:, 0].tolist()) == (("f1", "f2"), [*range(6)])
    found, bags = read(save(x=SLICES % 3 * 9, y=SLICES // 3 * 9, z=SLICES * 1.5))  # cells in 3D
    assert (found.features, found.of_scans, bags["s01"].step) == (("f1", "f2"), False, 9)
    assert "`z` (a coordinate)" in found.warnings[0]
    assert read(columns={"position": "z"})[0].of_scans


@pytest.mark.parametrize("values", [SCANS, SLICES // 3, [f"{n}.dcm" for n in range(72)]])
def test_a_usual_name_that_orders_no_slices_is_neither_position_nor_feature(read, values):
    found, _ = read(save(slice=values))
    assert (found.features, found.has_positions) == (("f1", "f2"), False)


@pytest.mark.parametrize(
    ("more", "columns", "message"),
    [
        ({"slice": SLICES, "z": -SLICES}, {}, "disagree. Name one as `columns.position`"),
        ({"z": np.where(np.arange(72) == 9, np.nan, SLICES)}, {}, r"row \d+: `z` is no number"),
        ({"depth": SLICES}, {"position": "dept"}, "Did you mean 'depth'"),
        ({"b": SLICES}, {"instance_label": "b"}, "`b` holds 0, 1, 2, 3, 4, …, so it gives no"),
        ({"slice_label": BLEEDS, "patch_label": 0}, {}, "Name one as `columns.instance_label`"),
        ({"slice_label": BLEEDS}, {"features": ["slice_label"]}, "cannot be a feature"),
        ({"age": SCANS}, {"features": ["age"], "covariates": ["Age"]}, "cannot be a feature"),
        ({"age": SLICES}, {"covariates": ["age"]}, "`age` varies in the bag s00, s01"),
        ({"label": BLEEDS}, {}, "are the instances', set `columns.instance_label`"),
    ],
)
def test_what_is_unclear_is_refused(read, more, columns, message):
    with pytest.raises(InputError, match=message):
        read(save(**more), columns=columns)


@pytest.mark.parametrize("words", [(0, 1), (False, True), ("none", "bleed"), ("No", "yes")])
@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
def test_instance_labels_give_the_bags_theirs(read, words, path):
    save(path, label=np.array(words)[BLEEDS], z=SLICES)
    found, _ = read(path, columns={"instance_label": "label"})
    assert [slide.label for slide in found.slides] == [0, 1] * 6
    assert marks(found, "s01") == [0, 0, 1, 1, 0, 0]


def test_contradictions_and_unknown_instances_are_reported(read):
    given = BLEEDS.astype(float)
    given[[0, 8, 9, 18]] = 1, 0, 0, np.nan
    subtype = given * (SCANS > 1) == 1
    found, _ = read(save("t.parquet", slice_label=given, kind=subtype & (SCANS > 0), z=SLICES))
    assert "2 bags contradict those of their instances: s00, s01." in found.warnings[-1]
    assert [slide.label for slide in found.slides] == [0, 1] * 6
    assert (marks(found, "s03"), found.features) == (None, ("f1", "f2"))
    assert "lacks 1 of them" in found.by_id["s03"].note


def test_instance_labels_lose_the_rows_that_the_bag_loses(read):
    table = pd.read_csv(save(z=SLICES, slice_label=BLEEDS, augmented=0))
    pd.concat([table.assign(augmented=1, f2=0), table, table]).to_csv("t.csv", index=False)
    found, bags = read(columns={"position": "z"})
    assert marks(found, "s01") == (bags["s01"].features[:, 1] > 5).tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("path", ["t.csv", "t.parquet"])
def test_sites_and_covariates_are_the_bags_columns_even_with_one_row_each(read, path, outside):
    more = {"Age": np.where(SCANS == 1, np.nan, SCANS * 7 % 5 + 0.5), "Sex": "f", "lab": SCANS % 3}
    table = pd.read_csv(save(Hospital=SCANS % 4, **more)).drop_duplicates("bag_id")
    (table.to_csv if path == "t.csv" else table.to_parquet)(path, index=False)
    table[["bag_id", "label"]].assign(stage="I").to_csv("labels.csv", index=False)
    columns = {"site": "lab", "covariates": ["Age"], "subgroups": ["sex"]}
    found, _ = read(path, columns=columns, labels="labels.csv" if outside else None)
    expected = {"hospital": "2", "lab": "2", "age": "4.5", "sex": "f"}
    assert found.by_id["s02"].columns == expected | ({"stage": "I"} if outside else {})
    assert (found.features, found.by_id["s01"].columns["age"]) == (("f1", "f2"), "")


def test_a_cohort_that_shares_bags_shares_their_instance_labels(config):
    settings = config(path=save(slice_label=BLEEDS, other=BLEEDS * (SLICES == 2), z=SLICES))
    settings["slides"]["cohorts"] += [{"name": "b", "bags_of": "c"}]
    assert Plan(settings).cohorts.inventory("b").of_scans
    settings["slides"]["cohorts"][1]["columns"] = {"instance_label": "other"}
    with pytest.raises(InputError, match="must be that of 'c'"):
        Plan(settings).cohorts.inventory("b")


def test_slices_are_scored_and_correcting_one_trains_nothing(config):
    settings = config(path=save(slice_label=BLEEDS, z=SLICES), columns={"ignore": ["f1"]})
    targets = ["slides/c/summary.csv"]
    run(settings, targets)
    summary = read_csv(OUT / "summary.csv").set_index(["model", "metric"])
    assert summary["mean"]["logistic", "patch_auroc"] == 1
    save(seed=1, slice_label=BLEEDS + (np.arange(72) == 10), z=SLICES)
    jobs = by_rule(due(settings, targets))
    assert (jobs["label_patches"], jobs["score_slides"]) == (1, 2)  # logistic and position
    assert not jobs.keys() & {"import_table", "fit_slides"}


def test_any_change_to_the_bags_changes_the_digest(read):
    changes = [{}, {"f2": SLICES / 7}, {"z": -SLICES}, {"augmented": SLICES == 0}]
    assert len({read(save(**{"z": SLICES} | change))[0].digest for change in changes}) == 4


@pytest.mark.parametrize("name", ["z", "slice", "f3"])
def test_a_table_that_the_last_release_imported_stays_unless_it_is_of_slices(planned, name):
    found, plan = planned(path=save(slice_label=BLEEDS, **{name: SLICES * 0.7}))
    values = {
        "slides": list(found.by_id),
        "placings": [{"step": None, "side": None, "mpp": None}] * 12,
        "features": ["f1", "f2"] if name == "slice" else ["f1", "f2", name],
        "ids": None,
    }
    key = hashlib.sha256(json.dumps([2, [None], values], sort_keys=True).encode()).hexdigest()[:24]
    record = {"key": key, "inputs": [], "outputs": {}, "sources": [describe(Path("t.csv"))]}
    old = Earlier(plan, "import_table", ("c",), plan.features.import_table("c"), record)
    if name == "f3":
        assert version2.is_kept(old) is True
        save(f3=SLICES * 0.8)
        assert version2.is_kept(old) is False
    else:
        assert "places of a table's slices" in version2.is_kept(old)


def test_the_real_head_ct_table(read, real_data):
    path = real_data / "rsna/CT_feature_final_8_0.csv"
    found, bags = read(str(path))
    assert found.features == tuple(f"feature_{index}" for index in range(8))
    assert (len(bags), sum(slide.label for slide in found.slides)) == (150, 72)
    for name, rows in pd.read_csv(path).groupby("bag_name"):
        assert marks(found, name) == rows["instance_label"].tolist()
        np.testing.assert_allclose(bags[name].features, rows.iloc[:, :8], 1e-6)


def split(count, corner=0.0, **changes):
    lengths = tuple(range(2, count + 2))
    x = corner + torch.arange(2.0 * sum(lengths)).reshape(-1, 2)
    return {"X": x, "lengths": lengths, "y": torch.arange(count)[:, None] % 2.0} | changes


def test_a_folder_of_splits_brings_its_split_and_planning_imports_no_torch(config, read):
    for index, part in enumerate(("train", "val", "test")):
        slices = [[0] * 2, [0, 1, 0], [0] * 4, [0, 0, 1, 1, 0]]
        torch.save(split(4, 100 * index, lengths_y=slices), f"in/{part}.pth")
    settings = config(slides={"split": {}})
    code = f"""if 1:
        import sys
        from bagbench.plan.run import Plan
        Plan({settings}).cohorts.inventory("c")
        assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
    found, bags = read("in")
    bag = bags["val_00001"]
    assert bag.features.tolist() == [[104, 105], [106, 107], [108, 109]]
    assert (bag.positions.tolist(), bag.settings) == ([[0, 0], [1, 0], [2, 0]], {"scan_slices": 3})
    assert (marks(found, "val_00001"), found.by_id["val_00001"].label) == ([0, 1, 0], 1)
    folds = Plan(settings).slides.folds_of("c")
    (recipe,) = folds.recipes
    for part, members in recipe.fold(folds.members).items():
        assert [member.slide_id for member in members] == [f"{part}_0000{i}" for i in range(4)]
    assert Plan(config()).slides.folds_of("c").description == "3-fold by slide"


def test_of_two_labels_one_must_be_named(read, monkeypatch):
    def in_this_process(files):
        return [(row, own, "") for row, own, _ in read_scans(files)]

    monkeypatch.setattr("bagbench.cohorts.imported.table_contents.list_scans", in_this_process)
    torch.save(split(2, y=torch.tensor([[0.0, 1], [1, 0]])), "test.pt")
    with pytest.raises(InputError, match=r"Set `columns\.label` to one of `bag_id`, `y0`, `y1`"):
        read("test.pt")
    found, _ = read("test.pt", columns={"label": "y1"})
    assert [(slide.label, slide.part) for slide in found.slides] == [(1, None), (0, None)]


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (split(2, y=Payload()), "pickled objects, which are never run"),
        ({"weight": torch.ones(2)}, "it lacks `lengths`, or a tensor `X`"),
        (split(2, lengths=(2, 4)), r"shape \(5, 2\), and `lengths` add to 6"),
        (split(2, lengths=(0, 5)), "whole numbers above 0"),
        (split(2, lengths=()), "whole numbers above 0"),
        (split(2, y=torch.ones(5)), "other than 2 rows"),
        (split(2, lengths_y=[[0, 0], [1]]), r"`lengths_y\[1\]` should hold a 0 or 1 for each of 3"),
        (100, "it is damaged"),
        (0, "it is damaged"),
    ],
)
def test_a_malformed_split_is_refused(held, message):
    torch.save(split(2) if isinstance(held, int) else held, "a.pth")
    if isinstance(held, int):
        Path("a.pth").write_bytes(Path("a.pth").read_bytes()[:held])
    with pytest.raises(InputError, match=f"a.pth: .*{message}"):
        list(read_scans(["a.pth"]))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "places",
    [
        {"ImagePositionPatient": [str(["-125", "3", f"{5 * z - 7.5}"]) for z in SLICES]},
        {"ImagePositionPatient": [f"-125\\3\\{5 * z}" for z in SLICES]},
        {"ImagePositionPatient_1": SLICES * -0.3, "ImagePositionPatient_2": SLICES * 5.1},
        {"ImagePositionPatient2": 3.5, "ImagePositionPatient3": SLICES * 5.1},
    ],
)
def test_a_table_of_dicom_headers_has_a_bag_for_each_series(read, places):
    images = dict.fromkeys(["Image", "SOPInstanceUID"], tuple(f"ID_{n}" for n in range(72)))
    series = {"SeriesInstanceUID": [f"s{scan:02}" for scan in SCANS], "InstanceNumber": 9 - SLICES}
    found, bags = read(save(without=["bag_id"], **images, **series, **places))
    assert (found.features, found.of_scans, len(bags)) == (("f1", "f2"), True, 12)
    assert bags["s01"].features[:, 0].tolist() == [100.5 + index for index in range(6)]


@pytest.mark.parametrize("row", ["Total,36,9.5,7.5", ",Grand Total,9.5,7.5"])
def test_a_total_is_no_bag_unless_other_rows_have_its_name(read, row):
    text = Path(save()).read_text()
    Path("t.csv").write_text(f"{text}{row}\n")
    found, bags = read()
    assert (len(bags), found.warnings[0][-31:]) == (12, " row 74 is left out as a total.")
    Path("t.csv").write_text(f"{text}Total,1,9.5,7.5\nTotal,1,8.5,6.5\n")
    assert len(read()[1]["Total"].features) == 2
