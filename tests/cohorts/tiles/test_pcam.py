"""PatchCamelyon's layouts, and the bags that are composed from them."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bagbench.bags.store import read_bags
from bagbench.cohorts.tiles.compose import bag_labels, compose
from bagbench.cohorts.truth import read_patch_labels
from bagbench.config.compose import Compose
from bagbench.io.csv import read_csv
from bagbench.io.errors import InputError
from bagbench.wsi.thumbnail import read_thumbnail

PARTS = ("train", "valid", "test")
SMALL = {"train": 6, "val": 4, "test": 4, "side": 3, "lesion": [1, 2]}
PCAM = {"source": "pcam", "path": "pool", "compose": SMALL}


def patches(part, count=20):
    """Plain patches, whose colour spells their part, their label and their number."""
    labels = (np.arange(count) % 4 == 0).astype(int)
    colours = np.stack([np.full(count, 100 * PARTS.index(part)), 200 * labels, np.arange(count)], 1)
    return np.broadcast_to(colours[:, None, None], (count, 8, 8, 3)).astype(np.uint8), labels


def write_folders(classes=("0", "1")):
    for part in PARTS:
        for index, (pixels, label) in enumerate(zip(*patches(part), strict=True)):
            Path("pool", part, classes[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"pool/{part}/{classes[label]}/{index:02}.png")


def write_hdf5(gzipped=False):
    Path("pool").mkdir()
    for part in PARTS:
        x, y = patches(part)
        for name, values in {"x": x, "y": y.reshape(-1, 1, 1, 1).astype(np.uint8)}.items():
            path = Path(f"pool/camelyonpatch_level_2_split_{part}_{name}.h5")
            with h5py.File(path, "w") as file:
                file[name] = values
            if gzipped:
                path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
                path.unlink()


def write_kaggle():
    pixels, labels = patches("train", 250)
    names = [f"{index:03}e{index}" for index in range(len(labels))]  # ids that look like numbers
    for folder in ("train", "test"):
        Path("pool", folder).mkdir(parents=True)
    for name, patch in zip(names, pixels, strict=True):
        Image.fromarray(patch).save(f"pool/train/{name}.tif")
    Image.fromarray(pixels[0]).save("pool/test/unlabelled.tif")
    pd.DataFrame({"id": names, "label": labels}).to_csv("pool/train_labels.csv", index=False)


LAYOUTS = {
    "folders": write_folders,
    "named folders": lambda: write_folders(("Normal", "Tumor")),
    "hdf5": write_hdf5,
    "gzipped hdf5": lambda: write_hdf5(gzipped=True),
    "kaggle": write_kaggle,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_patches_that_its_composition_lists_zipped_or_not(made, layout):
    LAYOUTS[layout]()
    shutil.make_archive("packed", "zip", "pool")
    cohort = PCAM | {"borrow_patches": layout == "kaggle"}
    folder, zipped = made(**cohort), made(**cohort | {"path": "packed.zip"})
    table = read_csv(folder / "composition.csv", ["patch"])
    assert list(table) == ["slide_id", "x", "y", "patch", "label", "part"]
    assert table.groupby("part")["slide_id"].nunique().to_dict() == {
        "train": 6,
        "val": 4,
        "test": 4,
    }
    for name, rows in table.groupby("slide_id"):
        bag = read_bags(folder / f"bags/{name}.parquet")
        assert (bag.features == read_bags(zipped / f"bags/{name}.parquet").features).all()
        assert (bag.positions == rows[["x", "y"]]).all(axis=None)
        assert (bag.features[:, 1] == 200 * rows["label"]).all()
        if layout != "kaggle":
            assert (
                bag.features[:, 0] == 100 * rows["part"].map(["train", "val", "test"].index)
            ).all()
        if rows["label"].any():
            assert (read_patch_labels(folder, name)["label"].to_numpy() == rows["label"]).all()
        mosaic = np.asarray(read_thumbnail(folder / f"thumbnails/{name}.jpg").image)
        assert ((mosaic[rows["y"] + 4, rows["x"] + 4, 1] > 100) == rows["label"]).all()
    assert table.groupby("patch")["part"].nunique().max() == 1


@given(st.integers(1, 5), st.data(), st.integers(0, 99))
def test_no_patch_is_in_two_parts_and_a_lesion_is_one_square(side, data, seed):
    lesion = sorted(data.draw(st.tuples(*[st.integers(1, side)] * 2)))
    settings = Compose(train=5, val=2, test=4, side=side, lesion=lesion, seed=seed)
    pool = pd.DataFrame({"patch": np.arange(150).astype(str), "label": np.arange(150) % 2})
    pool["part"] = np.repeat(["train", "val", "test"], 50)
    table = compose("pool", pool, settings, step=10)
    assert len(table.merge(pool)) == len(table) == 11 * side**2
    assert table.groupby("patch")["part"].nunique().max() == 1
    for bag in bag_labels(settings):
        rows = table[table["slide_id"] == bag.id]
        assert rows["patch"].is_unique
        tumour = rows.loc[rows["label"] == 1, ["x", "y"]].to_numpy() // 10
        assert bool(len(tumour)) == bag.label
        if bag.label:
            across, down = np.ptp(tumour, axis=0) + 1
            assert lesion[0] <= across == down <= lesion[1]
            assert len(tumour) == across * down
    larger = compose("pool", pool, settings.model_copy(update={"train": 9}), step=10)
    assert len(table.merge(larger)) == len(table)


def test_shuffling_keeps_the_balance_and_the_test_labels():
    bags = pd.DataFrame(bag_labels(Compose(shuffle_labels=True)))
    assert (bags.groupby("part")["label"].mean() == 0.5).all()
    agreement = (bags["label"] == bags["tumour"]).groupby(bags["part"]).mean()
    assert agreement[["train", "val", "test"]].tolist() == [0.5, 0.5, 1]


def test_a_patch_under_two_names_in_two_parts_is_refused_or_kept_in_the_later(made):
    write_folders()
    shutil.copy("pool/test/0/01.png", "pool/train/0/other.png")
    with pytest.raises(
        InputError, match=r"train/0/other.png = test/0/01.png.*compose.shared: drop"
    ):
        made(**PCAM)
    folder = made(**PCAM | {"compose": SMALL | {"shared": "drop"}})
    assert read_csv(folder / "left_out.csv")["tile"].tolist() == ["train/0/other.png"]
    assert "train/0/other.png" not in set(read_csv(folder / "composition.csv")["patch"])


def test_a_pool_that_is_too_small_is_refused_before_any_job(found):
    write_folders()
    with pytest.raises(InputError, match="val has 15 normal patches, and a bag needs 16"):
        found(**PCAM | {"compose": SMALL | {"side": 4}})


def test_damaged_and_undersized_patches_are_counted_and_never_drawn(made):
    write_folders()
    Path("pool/train/0/01.png").write_bytes(b"\x89PNG")
    Image.new("RGB", (8, 5)).save("pool/train/0/02.png")
    folder = made(**PCAM)
    left_out = read_csv(folder / "left_out.csv").set_index("tile")["reason"].to_dict()
    assert left_out == {"train/0/01.png": "damaged", "train/0/02.png": "undersized"}
    assert not left_out.keys() & set(read_csv(folder / "composition.csv")["patch"])


def test_cohorts_of_one_pool_share_its_features_wherever_it_lies(found):
    write_folders()
    first = found(**PCAM).shards.keys()
    Path("pool").rename("moved")
    assert found(source="pcam", path="moved", compose=SMALL | {"train": 50}).shards.keys() == first
    shutil.make_archive("pcam", "zip", "moved")
    assert found(**PCAM | {"path": "pcam.zip"}).shards.keys() == first
    Image.new("RGB", (8, 8)).save("moved/train/0/01.png")
    assert found(**PCAM | {"path": "moved"}).shards.keys() != first


def test_a_copy_without_validation_and_test_labels_is_refused_unless_patches_may_stand_in(found):
    write_kaggle()
    with pytest.raises(InputError, match=r"no labelled val or test part.*borrow_patches"):
        found(**PCAM)
    (warning,) = found(**PCAM, borrow_patches=True).inventory.warnings
    assert "10% for val and 20% for test" in warning


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.unlink(), "needs an _x file of patches and a _y file"),
        (lambda file: file.write_bytes(file.read_bytes()[:60]), "test_y.h5.gz: its labels"),
    ],
)
def test_a_missing_or_cut_label_file_is_named(found, spoil, message):
    write_hdf5(gzipped=True)
    spoil(Path("pool/camelyonpatch_level_2_split_test_y.h5.gz"))
    with pytest.raises(InputError, match=message):
        found(**PCAM)


def test_labels_that_may_be_of_other_patches_are_refused(found, made):
    write_hdf5()
    with h5py.File("pool/predicted_test_y.h5", "w") as file:
        file["y"] = patches("test", 16)[1]
    with pytest.raises(InputError, match="could both be the test part's `y`"):
        found(**PCAM)
    Path("pool/camelyonpatch_level_2_split_test_y.h5").unlink()
    with pytest.raises(InputError, match="it has 20 for 16"):
        made(**PCAM)
