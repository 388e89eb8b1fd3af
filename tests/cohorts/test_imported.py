from dataclasses import asdict
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

from bagbench.bags.store import Bags, read_bags, write_bags
from bagbench.cohorts.imported.arrays import read_features
from bagbench.cohorts.imported.bags import Placing, import_bag
from bagbench.cohorts.imported.layouts import companion
from bagbench.cohorts.imported.table import InstanceTable
from bagbench.cohorts.listing import list_slides
from bagbench.cohorts.quality import usable_slides
from bagbench.io.errors import InputError
from bagbench.io.names import encode

FEATURES = np.arange(12, dtype=np.float32).reshape(4, 3)
COORDS = np.array([[0, 0], [512, 0], [5003, 7], [5003, 519]])  # two pieces, each with its grid
TABLE = "slide_id,label\na b,1\n"


def save(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file.update(value)
    elif path.endswith(".npy"):
        np.save(path, value)
    else:
        torch.save(value, path)


def imported(found):
    """Import a cohort as the workflow does, and return its bags."""
    paths = {slide.id: f"out/bags/{encode(slide.id)}.parquet" for slide in found.slides}
    for slide in found.slides:
        read = partial(read_features, slide.file.path, companion(slide.file.path, "coords"))
        import_bag(paths[slide.id], slide.id, read, Placing())
    return [read_bags(path) for path in paths.values()]


def clam():
    save("s/h5_files/a b.h5", {"features": FEATURES, "coords": COORDS})
    save("s/pt_files/a b.pt", torch.tensor(FEATURES))


def trident():
    save("s/20x_256px/patches/a b_patches.h5", {"coords": COORDS})
    save("s/20x_256px/features_uni/a b.h5", {"features": FEATURES, "coords": COORDS})
    with h5py.File("s/20x_256px/features_uni/a b.h5", "a") as file:
        file["coords"].attrs["patch_size_level0"] = 512


def torchmil():
    arrays = {"features/features_UNI": FEATURES, "coords": COORDS, "labels": np.array([1.0])}
    for folder, array in {**arrays, "patch_labels": np.array([0, 1, 0, 0])}.items():
        save(f"s/patches_512/{folder}/a b.npy", array)


def own():
    write_bags("s/a%20b.parquet", Bags(["a b"], np.array([4]), FEATURES, COORDS, 512.0))


@pytest.mark.parametrize("layout", [clam, trident, torchmil, own])
def test_every_layout_gives_the_same_bag(cohort, layout):
    layout()
    found = cohort(source="features", table=None if layout is torchmil else TABLE)
    (bag,) = imported(found)
    assert (bag.ids, bag.step, found.slides[0].label, found.has_positions) == (
        ["a b"],
        512,
        1,
        True,
    )
    assert bool(found.slides[0].outline) == (layout is torchmil)
    np.testing.assert_array_equal(bag.features, FEATURES)
    np.testing.assert_array_equal(bag.positions, COORDS)


def test_a_bare_tensor_has_no_positions(cohort):
    clam()
    found = cohort(source="features", path="s/pt_files", table=TABLE)
    (bag,) = imported(found)
    assert (found.has_positions, bag.positions) == (False, None)
    np.testing.assert_array_equal(bag.features, FEATURES)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_odd_features_make_their_slide_bad_and_no_other(cohort):
    for name in ("good1", "good2", "good3"):
        save(f"s/{name}.npy", FEATURES)
    save("s/nan.npy", np.where(FEATURES == 7, np.nan, FEATURES))
    save("s/wide.npy", FEATURES.T)
    save("s/flat.npy", FEATURES[0])
    save("s/pickle1.npy", np.array([Payload()]))
    save("s/pickle2.pt", Payload())
    save("s/coords_only.h5", {"coords": COORDS})
    Path("s/cut.h5").write_bytes(b"\x89HDF")
    write_bags("s/other.parquet", Bags(["x"], np.array([4]), FEATURES, settings={"encoder": "uni"}))
    names = sorted(file.stem for file in Path("s").iterdir())
    found = cohort(source="features", table="slide_id,label\n" + ",1\n".join([*names, ""]))
    imported(found)
    slides = list_slides("out", [asdict(slide) for slide in found.slides], found.task)

    assert not Path("ran").exists()
    assert list(usable_slides(slides, True, "x")["slide_id"]) == ["good1", "good2", "good3"]
    with pytest.raises(InputError, match=r"8 of 11.*skip_bad_slides") as caught:
        usable_slides(slides, False, "slides.csv")
    for line in (
        "nan: the features of 1 of its patches are NaN or infinite, first in patch 3",
        "wide: it differs from most slides in its number of features: 4 against 3",
        "other: it differs from most slides in its encoder and scale: uni against not stated",
        "coords_only: coords_only.h5 cannot be read as an array of numbers (it holds coords",
    ):
        assert line in str(caught.value)


@pytest.mark.parametrize("form", ["bare", "header", "columns", "lists"])
def test_every_form_of_an_instance_table_gives_the_same_bags(cohort, form):
    frame = pd.DataFrame({"label": [1, 0, 1, 1], "bag_id": ["01", "1", "01", "01"]})
    path = "t.csv" if form in ("bare", "header") else "t.parquet"
    if form == "lists":
        frame["features"] = list(FEATURES)
    else:
        frame[["f1", "f2", "f3"]] = FEATURES
    if path == "t.csv":
        frame.to_csv(path, header=form == "header", index=form == "header")
    else:
        frame.to_parquet(path)
    found = cohort(source="features", path=path)
    assert [(slide.id, slide.label) for slide in found.slides] == [("01", 1), ("1", 0)]
    np.testing.assert_array_equal(InstanceTable(path).bags()["01"].features, FEATURES[[0, 2, 3]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('1,a,0.5,3\n0,b,1,"1,200"', "'0.5' in row 1 and '1,200' in row 2"),
        ("1,a,#REF!,3\n0,b,1,2", "row 1, column 3: '#REF!' is not a number"),
    ],
)
def test_an_unclear_number_is_refused(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        InstanceTable(str(tmp_path / "t.csv")).bags()


def test_the_real_musk_table(cohort, real_data):
    path = str(real_data / "musk/musk1.csv")
    found = cohort(source="features", path=path)
    assert (len(found.slides), sum(slide.label for slide in found.slides)) == (92, 47)
    features = np.concatenate([bag.features for bag in InstanceTable(path).bags().values()])
    np.testing.assert_array_equal(features, np.loadtxt(path, delimiter=",")[:, 2:])
    assert features.shape[1] == 166
