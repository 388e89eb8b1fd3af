import hashlib
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from bagbench.cohorts.download import borrowed, fetch
from bagbench.io.errors import InputError
from bagbench.wsi.demo.draw import MPP, draw_slide
from bagbench.wsi.demo.write import write_demo
from bagbench.wsi.outlines import read_shapes

STAGES = (
    "patient_000.zip,pN1{0}\npatient_000_node_0.tif,negative{0}\npatient_000_node_1.tif,itc{0}\n"
    "patient_020.zip,pN1{1}\npatient_020_node_0.tif,macro{1}\n"
)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def zipped(path, *members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member in members:
            archive.writestr(member, "")


def without_paths(found):
    return [replace(slide, file=None, outline=bool(slide.outline)) for slide in found.slides]


def test_every_layout_of_camelyon16_gives_the_same_cohort(cohort):
    names = ["normal_001", "test_001", "test_002", "tumor_010"]
    write(
        {
            "giga/testing/reference.csv": "test_001,Tumor,IDC,Macro\ntest_002,Normal,None,None\n",
            "old/Testset/GT.csv": "Test_001,Tumor,IDC,Macro\r\nTest_002,Normal,,\r\n",
            "aws/evaluation/reference.csv": "image,type,class,center\n"
            "normal_001.tif,normal,negative,0\ntest_001.tif,tumor,macro,1\n"
            "test_002.tif,normal,negative,0\ntumor_010.tif,tumor,micro,0\n",
        }
    )
    zipped("giga/training/lesion_annotations.zip", "tumor_010.xml", "__MACOSX/._tumor_010.xml")
    zipped("giga/testing/lesion_annotations.zip", "test_001.xml")
    layouts = {
        "giga": [
            *("training/normal/normal_001.tif", "training/tumor/tumor_010.tif"),
            *("testing/images/test_001.tif", "testing/images/test_002.tif"),
            "testing/lesion_annotations/test_001.xml",
        ],
        "old": [
            *(f"Slides/{name.title()}.tif" for name in names),
            *("Mask/Tumor_010_Mask.tif", "XML/Tumor_010.xml", "XML/Test_001.xml"),
        ],
        "aws": [
            *(f"images/{name}.tif" for name in names),
            *("masks/tumor_010_mask.tif", "background_tissue/test_001_tissue.tif"),
            *("annotations/tumor_010.xml", "annotations/test_001.xml", "checksums.md5"),
        ],
    }
    giga, old, aws = (
        cohort([f"{root}/{file}" for file in files], source="camelyon16", path=root)
        for root, files in layouts.items()
    )
    assert without_paths(giga) == without_paths(old) == without_paths(aws)
    assert [(s.id, s.label, s.part, s.outline, s.partly_outlined) for s in without_paths(aws)] == [
        ("normal_001", 0, "train", False, False),
        ("test_001", 1, "test", True, False),
        ("test_002", 0, "test", False, False),
        ("tumor_010", 1, "train", True, True),
    ]
    assert giga.warnings == old.warnings == aws.warnings == ()
    assert aws.benchmark is None


def test_every_layout_of_camelyon17_gives_the_same_cohort(cohort):
    slides = [(0, "000", 0), (0, "000", 1), (1, "020", 0), (5, "100", 0)]
    layouts = {"a": "images", "b": "center_{0}", "c": "center_{0}/patient_{1}"}
    write(
        {
            "a/stages.csv": "patient,stage,center\n" + STAGES.format(",0", ",1"),
            "a/example.csv": "patient,stage\npatient_100_node_0.tif,macro\n",
            "a/annotations/patient_020_node_0.xml": "",
            "b/stage_labels.csv": "patient,stage\n" + STAGES.format("", ""),
            "c/stage_labels.csv": "patient,stage\n" + STAGES.format("", ""),
        }
    )
    for root in "bc":
        zipped(f"{root}/lesion_annotations.zip", "patient_020_node_0.xml")
    a, b, c = (
        cohort(
            [f"{root}/{folder.format(*s)}/patient_{s[1]}_node_{s[2]}.tif" for s in slides],
            source="camelyon17",
            path=root,
        )
        for root, folder in layouts.items()
    )
    assert without_paths(a) == without_paths(b) == without_paths(c)
    assert [(s.case_id, s.label, s.outline) for s in without_paths(a)] == [
        ("patient_000", 0, False),
        ("patient_000", 1, False),
        ("patient_020", 1, True),
        ("patient_100", None, False),
    ]
    assert cohort(source="camelyon17", path="a", itc="normal").slides[1].label == 0


@pytest.mark.parametrize(
    "table", ["Macro,Tumor,test_001", "center,image,class,type\n0,test_001,,1"]
)
def test_reference_columns_may_come_in_any_order(cohort, table):
    assert cohort(["s/test_001.tif"], table, source="camelyon16").slides[0].label == 1


def test_a_mistyped_id_in_the_reference_is_refused(cohort):
    with pytest.raises(InputError, match="row 2: the label 'Normal' has no id"):
        cohort(["s/test_001.tif"], "test_001,Tumor\ntest_02,Normal", source="camelyon16")


def test_the_real_camelyon16_labels(cohort, real_data):
    table = (real_data / "camelyon16/reference.csv").read_text()
    files = [f"s/{line.split(',')[0]}" for line in table.splitlines()[1:]]
    found = cohort([*files, "s/normal_086.tif", "s/test_049.tif"], table, source="camelyon16")
    assert Counter(slide.label for slide in found.slides) == {0: 239, 1: 160, None: 2}
    assert Counter(s.label for s in found.slides if s.part == "test") == {0: 80, 1: 49}
    assert found.benchmark == "camelyon16"

    Path("s/test_001.tif").unlink()
    with pytest.raises(InputError, match=r"no file under s for 'test_001'.*skip_missing_slides"):
        cohort(table=table, source="camelyon16")
    partial = cohort(table=table, source="camelyon16", skip_missing_slides=True)
    assert ([slide.id for slide in partial.missing], partial.benchmark) == (["test_001"], None)


def test_the_real_camelyon17_labels(cohort, real_data):
    files = [f"s/patient_{p:03}_node_{k}.tif" for p in range(100) for k in range(5)]
    table = (real_data / "camelyon17/stage_labels.csv").read_bytes()
    found = cohort(files, table, source="camelyon17")
    stages = Counter(slide.columns["stage"] for slide in found.slides)
    assert stages == {"negative": 313, "itc": 35, "micro": 64, "macro": 88}
    assert len({slide.case_id for slide in found.slides}) == 100
    assert (sum(slide.label for slide in found.slides), found.benchmark) == (187, "camelyon17")


@pytest.mark.parametrize("subtle", [False, True])
def test_the_generated_demo_is_what_planning_expects(cohort, subtle):
    write_demo("demo", 4, subtle)
    planned = cohort(source="demo", path=None, demo_slides=4)
    assert planned.slides == cohort(source="camelyon16", path="demo").slides
    for slide in (slide for slide in planned.slides if slide.label):
        lesion = read_shapes(slide.outline.path)[0].area
        assert 2 * shapely.minimum_bounding_radius(lesion) * MPP > 275


def test_clear_lesions_are_drawn_as_in_the_first_release():
    drawing = draw_slide(np.random.default_rng(1), tumour=True)
    assert [ring.sum() for ring in drawing.lesions] == pytest.approx([184299.2, 253513.5])


DATA = bytes(range(256)) * 40
MD5 = hashlib.md5(DATA).hexdigest()


def test_a_broken_download_resumes(bucket, tmp_path):
    bucket.files["/a"], bucket.most_bytes = DATA, 4000
    fetch(f"{bucket.url}/a", tmp_path / "a", MD5)
    assert [start for _, start in bucket.requests] == [0, 4000, 8000]
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [DATA]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("left", [DATA[:100], DATA, b"of an older file"], ids=len)
def test_whatever_an_earlier_run_left_the_file_is_right(bucket, tmp_path, ranges, left):
    bucket.files["/a"], bucket.ranges = DATA, ranges
    (tmp_path / ".a.part").write_bytes(left)
    with borrowed(f"{bucket.url}/a", tmp_path / "a", MD5) as copy:
        assert copy.read_bytes() == DATA
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("key", "message"), [("a", "MD5 digest was"), ("b", "404")])
def test_a_wrong_download_is_refused(bucket, tmp_path, key, message):
    bucket.files["/a"] = DATA[1:]
    with pytest.raises(InputError, match=message):
        fetch(f"{bucket.url}/{key}", tmp_path / key, MD5)
    assert not (tmp_path / key).exists()


def test_the_bucket_supplies_only_what_the_user_lacks(bucket, cohort):
    keys = ["images/normal_001.tif", "images/tumor_001.tif", "../../normal_002.tif"]
    keys += ["annotations/tumor_001.xml", "masks/tumor_001_mask.tif"]
    labels = b"image,type\nnormal_001.tif,normal\ntumor_001.tif,tumor\n"
    bucket.publish("CAMELYON16", {**dict.fromkeys(keys, DATA), "evaluation/reference.csv": labels})
    settings = {"source": "camelyon16", "download": "discard", "bucket": bucket.url}
    own, far = cohort(["s/normal_001.tif"], **settings).slides
    assert (own.file.path, own.file.md5) == ("s/normal_001.tif", None)
    assert (far.file.path, far.file.md5) == ("downloads/CAMELYON16/images/tumor_001.tif", MD5)
    assert cohort(**settings).slides == (own, far)
    assert len(bucket.requests) == 2  # the digests and the labels, once
    with pytest.raises(InputError, match="your own cannot lie there"):
        cohort(**settings, path="downloads")
