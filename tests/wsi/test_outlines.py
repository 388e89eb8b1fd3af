import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from bagbench.bags.store import Bags, write_bags
from bagbench.cohorts.truth import (
    label_patches,
    read_patch_labels,
    read_tumour,
    resolve,
    tumour_fractions,
)
from bagbench.wsi import outlines
from bagbench.wsi.demo.write import write_asap
from bagbench.wsi.faults import BadSlideError
from bagbench.wsi.outlines import Shape, read_shapes


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


def grid(count, step):
    return np.stack(np.meshgrid(range(count), range(count)), axis=-1).reshape(-1, 2) * step


@pytest.fixture
def xml(tmp_path):
    def write(*shapes):
        write_asap(tmp_path / "a.xml", shapes)
        return str(tmp_path / "a.xml")

    return write


def test_an_island_within_a_cutout_is_tumour(xml):
    path = xml(("_1", square(4, 6)), ("Tumor", square(0, 10)), ("Exclusion", square(2, 8)))
    assert resolve(read_shapes(path)).area == 100 - 36 + 4


def test_untidy_shapes_load(xml):
    bow_tie = [(0, 0), (2, 2), (2, 0), (0, 2)]
    assert resolve(read_shapes(xml(("_0", bow_tie), ("stray", [(5, 5), (6, 6)])))).area == 2


def test_points_follow_their_order_and_may_have_decimal_commas(xml):
    path = Path(xml(("_0", square(0.5, 2.5))))
    lines = path.read_text().replace(".5", ",5").splitlines()
    lines[5], lines[6] = lines[6], lines[5]
    path.write_bytes("\r\n".join(["", *lines]).encode("utf-16"))
    assert resolve(read_shapes(str(path))).equals(shapely.box(0.5, 0.5, 2.5, 2.5))


def test_an_unknown_group_is_named_and_can_be_mapped(xml):
    path = xml(("DCIS", square(0, 2)), ("ink", square(5, 9)))
    with pytest.raises(BadSlideError, match=r"a\.xml.*'DCIS', 'ink'.*outline_groups"):
        read_shapes(path)
    assert resolve(read_shapes(path, groups={"dcis": "tumour", "Ink": "ignore"})).area == 4


def test_geojson_in_a_zip_equals_the_same_outlines_in_xml(xml, tmp_path):
    def feature(kind, coordinates, **properties):
        return {"geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}

    features = [
        feature("MultiPolygon", [[square(0, 9), square(2, 4)]], classification={"name": "Tumor"}),
        feature("Polygon", [square(20, 30)], objectType="detection"),
        feature("Point", [1, 1]),
    ]
    with zipfile.ZipFile(tmp_path / "o.zip", "w") as archive:
        archive.writestr("x/a.geojson", json.dumps({"features": features}))
    expected = resolve(read_shapes(xml(("_0", square(0, 9)), ("_2", square(2, 4)))))
    assert resolve(read_shapes(str(tmp_path / "o.zip"), "x/a.geojson")).equals(expected)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "<ASAP_Annotations><Annot", "unclosed token"),
        ("a.xml", "<Shapes/>", "its root is <Shapes>"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><ASAP_Annotations/>', "declares entities"),
        ("a.xml", "<ASAP_Annotations>" + "<a>" * 40, "over 32 levels"),
        ("a.xml", '<ASAP_Annotations><Coordinate X="?" Y="1"/>', "X='\\?'"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"positive": []}', "XML nor GeoJSON"),
        ("a.json", '{"type": "Polygon", "coordinates": [[[0,0],[1,NaN],[1,0]]]}', "not finite"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadSlideError, match=f"{name} cannot be read.*{cause}"):
        read_shapes(str(tmp_path / name))


@pytest.mark.parametrize("limit", ["BYTES", "VERTICES", "SHAPES"])
def test_limits(xml, monkeypatch, limit):
    monkeypatch.setattr(outlines, f"MAX_{limit}", 1)
    with pytest.raises(BadSlideError, match=f"over 1 {limit.lower()}"):
        read_shapes(xml(("_0", square(0, 1)), ("_0", square(2, 3))))


@given(
    st.lists(st.tuples(*[st.integers(0, 35)] * 2, st.integers(1, 36), st.booleans()), max_size=6)
)
def test_fractions_equal_those_of_painted_pixels(boxes):
    pixels = np.zeros((72, 72))
    for x, y, side, tumour in sorted(boxes, key=lambda box: (-box[2], not box[3])):
        pixels[y : y + side, x : x + side] = tumour
    shapes = [Shape(shapely.box(x, y, x + s, y + s), tumour) for x, y, s, tumour in boxes]
    expected = pixels.reshape(24, 3, 24, 3).mean(axis=(1, 3)).ravel()
    np.testing.assert_allclose(tumour_fractions(resolve(shapes), grid(24, 3), 3), expected)


def test_a_lesion_smaller_than_a_patch_makes_it_positive(xml, tmp_path):
    bag = Bags(["a"], np.array([4]), np.zeros((4, 1), np.float32), grid(2, 256), 256.0)
    write_bags(tmp_path / "bag.parquet", bag)
    outputs = (tmp_path / "patch_labels/a.parquet", tmp_path / "outlines/a.geojson")
    label_patches(tmp_path / "bag.parquet", (xml(("_0", square(300, 304))), None), {}, 0, *outputs)
    labels = read_patch_labels(tmp_path, "a")
    assert labels["label"].tolist() == [0, 0, 0, 1]
    assert labels["tumour_fraction"][3] == 16 / 256**2
    assert read_tumour(tmp_path, "a").area == 16


def test_the_real_camelyon16_outlines(real_data):
    shapes = read_shapes(str(real_data / "camelyon16/tumor_039.xml"))
    assert (len(shapes), sum(shape.tumour for shape in shapes)) == (148, 4)
    tumour = resolve(shapes)
    assert tumour.is_valid
    assert 0 < tumour.area < sum(shape.area.area for shape in shapes if shape.tumour)


def test_the_real_camelyon17_outlines(real_data):
    files = (real_data / "camelyon17/annotations").glob("*.xml")
    shapes = {file.stem.removeprefix("patient_"): read_shapes(str(file)) for file in files}
    assert len(shapes) == 6
    assert all(resolve(found).area > 0 for found in shapes.values())
    assert any(not shape.tumour and shape.area.area for shape in shapes["010_node_4"])
    for name in ("015_node_2", "017_node_4"):
        assert sum(shape.area.is_empty for shape in shapes[name]) == 1

    corners = grid(12, 256) + np.array([94_000, 12_400])
    fractions = tumour_fractions(resolve(shapes["089_node_3"]), corners, 256)
    assert fractions.sum() * 256**2 == pytest.approx(91_722, abs=1)
    assert (np.count_nonzero(fractions), round(fractions.max(), 2)) == (6, 0.39)
