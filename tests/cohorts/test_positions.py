"""Origins, units and strides, and the outlines that depend on them."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bagbench import read_bags
from bagbench.bags.batch import grid_positions
from bagbench.bags.frame import Frame
from bagbench.cohorts.imported.arrays import read_features
from bagbench.cohorts.imported.bags import Placing, import_bag
from bagbench.cohorts.truth import label_patches, read_patch_labels, read_tumour, resolve
from bagbench.scoring.maps import SlideMaps
from bagbench.studies.own_cohort.heatmaps import geojson
from bagbench.wsi.demo.write import write_asap
from bagbench.wsi.outlines import read_shapes
from tests.support.files import (
    OUT,
    TISSUE,
    bag,
    grid,
    painted,
    square,
    tumour_at,
    write_h5,
    write_leica,
    write_qupath,
)

pytestmark = pytest.mark.usefixtures("empty_folder")

STAMP = {"unit": "um", "tile_size_um": 256.0, "tile_size_px": 224, "extractor": "first"}


def test_qupath_counts_from_the_scanned_area_and_so_does_our_geojson(listed):
    for name in ("qupath", "asap"):
        write_leica(name, painted(768, (TISSUE, 0, 0, 768, 768)), corner=512)
    write_qupath("o/qupath.geojson", ("Polygon", [square(256, 512)]))
    write_asap("o/asap.xml", [("Tumor", square(768, 1024))])
    study = {"tiling": {"mpp": 0.5, "size": 128}}
    listed("slides", study, annotations="o")
    right = sorted(map(tuple, grid(2, 128, 768).tolist()))
    assert tumour_at("qupath") == tumour_at("asap") == right
    assert shapely.from_geojson((OUT / "outlines/asap.geojson").read_text()).bounds == (
        256,
        256,
        512,
        512,
    )
    assert read_tumour(OUT, "asap").bounds == (768, 768, 1024, 1024)

    stored = bag("asap")
    frame, rows = Frame.of(stored.settings), np.flatnonzero(read_patch_labels(OUT, "asap")["label"])
    maps = SlideMaps({"score": np.ones(len(stored.features))}, False, stored.positions, 128, frame)
    text = json.dumps(geojson(maps, rows, rows, frame.origin))
    assert shapely.from_geojson(text).bounds == (256, 256, 512, 512)
    shutil.copytree(OUT / "outlines", "back")
    Path("back/qupath.geojson").write_text(text)
    groups = {f"top {rank}": "tumour" for rank in range(1, 5)}
    listed("slides", study, annotations="back", outline_groups=groups)
    assert tumour_at("qupath") == tumour_at("asap") == right


def test_features_take_the_scanned_areas_corner_from_the_label_table(listed):
    write_h5("a", grid(4, 256, 1024))
    write_qupath("o/a.geojson", ("Polygon", [square(0, 256)]))
    assert "1 off all patches" in listed(annotations="o").loc["a", "reason"]
    Path("t.csv").write_text("slide_id,label,bounds_x,bounds_y\na,1,1024,1024")
    listed(annotations="o", labels="t.csv")
    assert tumour_at("a") == [(1024, 1024)]


def test_stamps_microns_become_pixels_and_another_extractor_is_bad(listed):
    for name in "abc":
        write_h5(
            name, grid(8, 256.0), "feats", STAMP | {"extractor": "second"} if name == "c" else STAMP
        )
    write_qupath("o/a.geojson", ("Polygon", [square(1024, 2048)]))
    unscaled = listed(annotations="o")
    assert "in µm, and its outlines in pixels" in unscaled.loc["a", "reason"]
    assert (unscaled.loc["b", "status"], "give its `mpp`" in unscaled.loc["b", "reason"]) == (
        "ok",
        True,
    )

    slides = listed(annotations="o", mpp=0.5)
    assert np.flatnonzero(read_patch_labels(OUT, "a")["label"]).tolist() == [18, 19, 26, 27]
    assert slides["status"].tolist() == ["ok", "ok", "bad"]
    assert "second" in slides.loc["c", "reason"]


def test_an_early_file_of_stamps_counts_224_to_a_tile_of_256_microns(listed):
    write_h5("a", grid(3, 224), "feats")
    assert "early file of STAMP's" in listed(mpp=0.5).loc["a", "reason"]
    assert (bag("a").positions.tolist(), bag("a").step) == (
        grid(3, 512).tolist(),
        pytest.approx(512),
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([0, 64, 128, 192]),
    st.sampled_from([None, 0.25, 0.5]),
    st.integers(0, 5000),
    st.integers(0, 3000),
    st.tuples(st.integers(0, 1500), st.integers(1, 900)),
)
def test_any_offset_unit_and_stride_label_the_patches_that_a_plain_count_does(
    overlap, mpp, corner, origin, lesion
):
    stride = 512 if mpp else 512 - 2 * overlap
    corners = grid(6, stride, corner)
    if mpp:
        write_h5("a", corners * mpp, "feats", STAMP | {"tile_size_um": 512 * mpp})
    else:
        write_h5(
            "a",
            corners,
            on_coords={"patch_size": 256, "patch_size_level0": 512, "overlap": overlap},
        )
    low, high = corner + lesion[0], corner + sum(lesion)
    write_qupath("o/a.geojson", ("Polygon", [square(low - origin, high - origin)]))
    import_bag("bag", "a", lambda: read_features("in/a.h5"), Placing(mpp=mpp))
    outputs = "patch_labels/a.parquet", "outlines/a.geojson"
    label_patches("bag", ("o/a.geojson", None), {}, 0, *outputs, (origin, origin))
    shares = (np.minimum(corners + 512, high) - np.maximum(corners, low)).clip(0).prod(
        axis=1
    ) / 512**2
    np.testing.assert_allclose(read_patch_labels(".", "a")["tumour_fraction"], shares, atol=1e-12)
    assert grid_positions(read_bags("bag")).tolist() == grid(6, 1).tolist()
    assert resolve(read_shapes(outputs[1], origin=(origin, origin))).bounds == (
        low,
        low,
        high,
        high,
    )


def test_overlap_that_a_file_does_not_state_shows_in_its_positions(listed):
    write_h5("dense", grid(6, 256), on_coords={"patch_size_level0": 512})
    write_h5("sparse", grid(2, 2048), on_coords={"patch_size_level0": 512})
    assert listed()["step"].tolist() == [256, 512]
    assert bag("dense").settings["side"] == 512


def test_slideflow_has_its_patches_centres_beside_the_features(listed):
    torch.save(torch.ones(9, 4), "in/a.pt")
    np.savez("in/a.index.npz", grid(3, 300, 150))
    listed()
    assert (bag("a").positions.tolist(), bag("a").step) == (grid(3, 300).tolist(), 300)


def imagescope(*regions):
    texts = [
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring)
        + "</Vertices></Region>"
        for kind, negative, ring in regions
    ]
    regions = f"<Regions>{''.join(texts)}</Regions>"
    return f'<Annotations><Annotation Name="Tumor">{regions}</Annotation></Annotations>'


def test_each_kind_of_outline_gives_its_eight_patches(listed):
    for name in ("ungrouped", "polyline", "imagescope", "tumor_001"):
        write_h5(name, grid(4, 256))
    write_asap("o/ungrouped.xml", [("Tumor", square(0, 512)), ("None", square(512, 1024))])
    write_asap("o/tumor_001.xml", [("Tumor", square(0, 768)), ("None", square(256, 512))])
    write_qupath(
        "o/polyline.geojson", ("Polygon", [square(0, 512)]), ("LineString", square(512, 1024))
    )
    Path("o/imagescope.xml").write_text(
        imagescope((0, 0, square(0, 768)), (0, 1, square(256, 512)))
    )
    slides = listed(annotations="o")
    assert slides["positive_patches"].tolist() == [8] * 4
    assert "1 in no group, cut out as in CAMELYON" in slides.loc["tumor_001", "reason"]
    assert "1 in no group, taken as tumour" in slides.loc["ungrouped", "reason"]


def test_curves_are_curves():
    write_asap("a.xml", [("_0", [(1000, 0), (2000, 1000), (1000, 2000), (0, 1000)])])
    corners = resolve(read_shapes("a.xml")).area
    Path("a.xml").write_text(Path("a.xml").read_text().replace("Polygon", "Spline"))
    assert 1 - corners / resolve(read_shapes("a.xml")).area == pytest.approx(0.27, abs=0.005)
    Path("a.xml").write_text(imagescope((2, 0, [(0, 0), (400, 200)])))
    assert resolve(read_shapes("a.xml")).area == pytest.approx(np.pi * 200 * 100, rel=1e-3)


def test_every_shape_that_labels_nothing_is_counted(listed):
    write_leica("a", painted(768, (TISSUE, 0, 0, 256, 256)), corner=512)
    shapes = [("Polygon", [square(low, low + 50)]) for low in (10, 600, 9000, 9900)]
    shapes += [("Point", [1, 1]), ("LineString", square(0, 99)[:3]), ("Polygon", [square(5, 5)])]
    write_qupath("o/a.geojson", *shapes)
    reason = listed("slides", {"tiling": {"mpp": 0.5, "size": 128}}, annotations="o").loc[
        "a", "reason"
    ]
    for count in (
        "1 off all patches",
        "2 outside the slide",
        "1 dropped as points",
        "1 dropped as open lines",
        "1 dropped as enclosing nothing",
    ):
        assert count in reason
    read_shapes("o/a.geojson", groups={"Tumor": "ignore"}, remarks=(remarks := Counter()))
    assert remarks["ignored in the group 'Tumor'"] == 4


def test_a_stated_unit_of_pixels_is_believed(listed):
    write_h5("a", grid(4, 224), "feats", {"unit": "px"})
    listed(mpp=0.5)
    assert bag("a").positions.tolist() == grid(4, 224).tolist()


def test_each_bag_of_a_table_in_microns_has_its_own_scale(listed):
    rows = [f"{name},{x},0,0.{x + 3}{n}" for n, name in enumerate("ab") for x in (0, 128)]
    Path("t.csv").write_text("\n".join(["bag_id,x_um,y_um,f0", *rows]))
    Path("l.csv").write_text("slide_id,label,mpp\na,0,0.5\nb,1,0.25")
    listed(path="t.csv", labels="l.csv")
    assert [bag(name).positions[1, 0] for name in "ab"] == [256, 512]
