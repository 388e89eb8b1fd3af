"""Cohorts of scans: ids, patients, masks, tables of slice labels and regions."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from pydicom import uid

from bagbench.cohorts.find import take_inventory
from bagbench.config.cohorts import parse_cohort
from bagbench.io.errors import InputError
from bagbench.report.privacy import cause_of
from tests.support.scans import ct, mri, write_dicom, write_image, write_nifti

pytestmark = pytest.mark.usefixtures("empty_folder")


def settings(**given):
    return parse_cohort({"name": "c", "source": "volumes", "path": "in", **given})


def take(table=None, **given):
    if table:
        Path("labels.csv").write_text(table)
        given["labels"] = "labels.csv"
    return take_inventory(settings(**given))


def labels(found):
    return {bag.id: bag.label for bag in found.slides}


def mask(*slices, value=1, shape=(6, 32, 32)):
    marks = np.zeros(shape, np.uint8)
    marks[list(slices), 3, 4] = value
    return marks


def scans(*names, shape=(6, 32, 32)):
    for name in names:
        write_nifti(f"in/{name}.nii.gz", mri(shape=shape))


def test_regions_take_their_slices_labels_and_stay_with_their_scan():
    for name, count in (("a", 10), ("b", 9)):
        scans(name, shape=(count, 8, 8))
        marks = mask(3, 8, shape=(count, 8, 8))
        write_nifti(f"masks/{name}_seg.nii", marks, (0, 2, 1), flips=(-1, 1, -1))
    found = take(annotations="masks", region=4)
    assert labels(found) == {"a_s0000": 1, "a_s0004": 0, "a_s0008": 1, "b_s0000": 1, "b_s0004": 0}
    assert [bag.case_id for bag in found.slides] == list("aaabb")


def test_a_scan_without_a_mask_is_negative_only_if_its_label_says_so():
    scans("a", "b", "c", "d")
    write_nifti("masks/a.nii", mask(1))
    write_nifti("masks/b.nii", mask())
    assert labels(take(annotations="masks")) == {"a": 1, "b": 0, "c": None, "d": None}
    found = take("scan_id,label\na,1\nb,0\nc.nii.gz,0\nd,1", annotations="masks", region=6)
    assert list(labels(found).values()) == [1, 0, 0, None]
    unrelated = take("id,label\na,0\nb,1\nc,0", annotations="masks", region=6, positive=["1"])
    assert list(labels(unrelated).values()) == [1, 0, None, None]
    patients = take("id,patient,age\na,P,50\nb,P,50\nc,Q,61\nd,R,7", annotations="masks", region=6)
    assert [bag.case_id for bag in patients.slides] == list("PPQR")
    with pytest.raises(InputError, match="labels whole scans"):
        take("id,label\na,0\nb,1", region=3)


@pytest.mark.parametrize(
    ("scan", "marks", "place"),
    [
        ("in/{}.nii", "in/{}_mask.nii.gz", "in"),
        ("in/{}.nii", "in/drawn/{}.nii.gz", "in/drawn"),
        ("in/{}/imaging.nii.gz", "in/{}/segmentation.nii.gz", "in"),
        ("in/imagesTr/{}_0000.nii.gz", "in/labelsTr/{}.nii.gz", "in/labelsTr"),
        ("in/{}.nii", "beside/{}.nii", "."),
    ],
)
def test_masks_are_found_among_the_scans(scan, marks, place):
    for name, slices in (("x1", [2]), ("y2", [])):
        write_nifti(scan.format(name), mri())
        write_nifti(marks.format(name), mask(*slices))
    assert labels(take(annotations=place)) == {"x1": 1, "y2": 0}


def test_a_mask_of_several_values_needs_those_of_the_lesion():
    scans("a")
    write_nifti("masks/a.nii", mask(0, 1) + mask(4, value=2))
    with pytest.raises(InputError, match=r"has the values 1, 2.*lesion_values"):
        take(annotations="masks")
    for values, marks in ((2, [0, 0, 0, 0, 1, 0]), ("any", [1, 1, 0, 0, 1, 0])):
        assert take(annotations="masks", lesion_values=values).scans.marks["a"].labels == marks


def test_bad_scans_have_their_causes_and_stop_no_other():
    scans("good", "other_size", "other_place", "cut_short")
    write_nifti("masks/good.nii", mask(1))
    write_nifti("masks/other_size.nii", mask(1, shape=(6, 16, 16)))
    write_nifti("masks/other_place.nii", mask(1), spacing=(5, 1.1, 1))
    Path("masks/cut_short.nii").write_bytes(Path("masks/good.nii").read_bytes()[:900])
    write_dicom("in/holed", mri(), Modality="MR")[2].unlink()
    write_dicom("in/emptied", mri(), Modality="MR")[0].write_bytes(b"")
    write_dicom("in/scout", mri(), Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    Path("in/half.zip").write_bytes(b"PK")
    found = take(annotations="masks", region=3)
    assert {name: cause_of(fault) for name, fault in found.scans.faults.items()} == {
        **dict.fromkeys(["other_size", "other_place"], "is on another grid"),
        **dict.fromkeys(["cut_short", "emptied", "half"], "cannot be read"),
        "holed": "has a missing slice",
        "scout": "it seems to be a localiser",
    }
    assert (labels(found)["good_s0000"], labels(found)["good_s0003"]) == (1, 0)


def test_a_viewers_mask_fits_a_tilted_series():
    angle = np.radians(20)
    turn = np.array(
        [[1, 0, 0], [0, np.cos(angle), np.sin(angle)], [0, -np.sin(angle), np.cos(angle)]]
    )
    write_dicom("in/a", ct(), placing={"turn": turn}, corners=[(0, 0, 5 * z) for z in range(6)])
    write_nifti("masks/a.nii", mask(4), turn=turn)
    found = take(annotations="masks").scans
    assert (found.faults, found.marks["a"].labels) == ({}, [0, 0, 0, 0, 1, 0])


def test_series_are_told_apart_and_grouped_by_patient_and_no_header_is_kept():
    secret = {"PatientName": "Secret^Name", "SeriesDescription": "Secret"}
    for name, series, patient in (("a{}", "1.2.777", "P1"), ("b{}.IMA", "1.2.778", "P1")):
        write_dicom("in/x", ct(), name, SeriesInstanceUID=series, PatientID=patient, **secret)
    write_dicom("in/x", ct()[:1], "scout", SeriesInstanceUID="1.2.779", PatientID="P1")
    write_image("in/x/report", ct()[0], SOPClassUID=uid.BasicTextSRStorage)
    write_image("in/x/dose.dcm", ct()[0], SOPClassUID=uid.SecondaryCaptureImageStorage)
    Path("in/x/notes.txt").write_text("text")
    write_dicom("packed/y", ct(), PatientID="P2")
    shutil.make_archive("in/more", "zip", "packed")
    found = take()
    assert {s.id: s.case_id for s in found.slides} == {"a0": "P1", "b0.IMA": "P1", "y": "P2"}
    assert labels(take("patient_id,label\nP1,1\nP2,0")) == {"a0": 1, "b0.IMA": 1, "y": 0}
    kept = repr(found) + "".join(f.read_text() for f in Path(".snakemake").rglob("*.json"))
    assert "Secret" not in kept
    assert "1.2.777" not in kept


def test_a_patients_folder_names_their_series():
    for folder in ("ann/first/DICOM", "ann/second/DICOM", "bob/first/DICOM"):
        write_dicom(f"in/{folder}", ct())
    found = take("id,label\nann,1\nbob,0")
    assert labels(found) == {"ann_first": 1, "ann_second": 1, "bob_first": 0}
    assert found.slides[0].case_id == found.slides[1].case_id != found.slides[2].case_id


def test_sequences_are_asked_for_and_become_channels():
    for case, names in (("B_001", "t1 t1ce t2 flair"), ("B_002", "t1 t2 flair")):
        scans(*(f"{case}/{case}_{name}" for name in names.split()))
    with pytest.raises(InputError, match="the sequences flair, t1, t1ce, t2"):
        take()
    found = take(sequences=["t1ce", "FLAIR"]).scans
    assert [Path(own[0].path).name for own in found.found["B_001"].files] == [
        "B_001_t1ce.nii.gz",
        "B_001_flair.nii.gz",
    ]
    assert found.faults == {"B_002": "it lacks the sequence t1ce. Add it."}


def test_nnunets_numbers_are_sequences_and_a_cases_own_is_not():
    scans("la_1_0000", "la_1_0001", "la_2_0000", "la_2_0001")
    assert list(labels(take())) == ["la_1", "la_2"]
    shutil.rmtree("in")
    scans("case_0000", "case_0001")
    assert list(labels(take())) == ["case_0000", "case_0001"]


def test_the_modality_is_found_or_asked_for():
    write_nifti("in/a.nii", ct())
    assert take().scans.slicing.windows == [[-600, 1500], [40, 400], [40, 80]]
    write_nifti("in/a.nii", ct().clip(-100))
    with pytest.raises(InputError, match="could be CT or MRI"):
        take()
    assert take(modality="mri").scans.slicing.windows == []


def test_windows_are_names_or_pairs():
    assert settings(window="brain").windows == settings(window=[40, 80]).windows == [[40, 80]]
    assert settings(window=["lung", [600, 2800]]).windows == [[-600, 1500], [600, 2800]]
    for wrong in ("bone", 40, "40", [40, 0], [], [1, 2, 3], ["brain"] * 4):
        with pytest.raises(ValidationError, match="Hounsfield"):
            settings(window=wrong)


@pytest.mark.parametrize("key", ["annotations", "labels"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_table_labels_slices_counted_from_either_number(key, first):
    scans("a", "b")
    rows = [f"{s},{z + first},{int((s, z) == ('a', 4))}" for s in "ab" for z in (5, 0, 1, 2, 3, 4)]
    Path("slices.csv").write_text("\n".join(["Scan ID,Slice,bleed", *rows]))
    found = take(**{key: "slices.csv"})
    assert labels(found) == {"a": 1, "b": 0}
    assert found.scans.marks["a"].labels == [0, 0, 0, 0, 1, 0]


def test_a_table_of_slices_is_asked_about_where_it_could_be_misread():
    write_nifti("in/a.nii", mri(), flips=(-1, 1, 1))
    Path("slices.csv").write_text("id,slice,label\na,1,1\na,2,1")
    with pytest.raises(InputError, match="from 0 or from 1"):
        take(annotations="slices.csv")
    with pytest.raises(InputError, match="from which end"):
        take(annotations="slices.csv", first_slice=1)
    told = {"annotations": "slices.csv", "first_slice": 1, "slice_order": "stored"}
    assert take(**told).scans.marks["a"].labels == [0, 0, 0, 0, 1, 1]
    Path("slices.csv").write_text("id,slice,label\na,1,1\na,2,0")
    assert "its slice labels do not fit it" in take(**told).scans.faults["a"]


@pytest.mark.parametrize("cells", ["", "a,0,\n", "a,0,x\na,1,y", "a,0,0\na,1,1\na,2,2"])
def test_slice_labels_must_say_which_are_positive(cells):
    scans("a")
    Path("slices.csv").write_text(f"id,slice,label\n{cells}")
    with pytest.raises(InputError, match="Write 1 for a positive slice"):
        take(annotations="slices.csv")


def test_any_task_takes_its_labels_from_the_table():
    scans("TCGA_HT_A61A", "TCGA_HT_A61B", "TCGA_HT_7473")
    table = "Patient,age\nTCGA_HT_A61A,41\nTCGA_HT_A61B,52\nTCGA_HT_7473,33"
    found = take(table, task="regression", columns={"label": "age"})
    assert list(labels(found).values()) == [33, 41, 52]
    assert len(take().slides) == 3  # and two of these ids are not taken for one patient's


@pytest.mark.parametrize("column", ["patient_id", "id"])
@pytest.mark.parametrize("is_dicom", [True, False])
def test_a_patients_number_is_not_taken_for_anothers_series(column, is_dicom):
    for patient, series in ((1, 2), (2, 3), (3, 5), (4, 9)):
        if is_dicom:
            write_dicom(f"in/{patient}/{series}", ct(), PatientID=str(patient))
        else:
            scans(f"{patient}/{series}")
    found = take(f"{column},label\n1,0\n2,1\n4,1\n5,0", skip_missing_slides=True)
    assert labels(found) == {"2": 0, "3": 1, "5": None, "9": 1}
    assert labels(take("scan_id,label\n2,1\n3,0\n9,0")) == {"2": 1, "3": 0, "5": None, "9": 0}


def test_the_column_decides_where_patients_and_series_fit_alike():
    scans("1/2", "2/1")
    assert labels(take("patient_id,label\n1,0\n2,1")) == {"1": 1, "2": 0}
    assert labels(take("id,label\n1,0\n2,1")) == {"1": 0, "2": 1}


def test_a_folder_for_each_class_is_no_patient():
    scans("0/1", "1/2", "1/3")
    assert labels(take("patient_id,label\n1,0\n2,1\n3,1")) == {"1": 0, "2": 1, "3": 1}


def test_a_patients_mask_passes_over_their_localiser():
    write_dicom("in/ann/axial", ct())
    write_dicom("in/ann/scout", ct()[:1])
    write_nifti("masks/ann.nii", mask(1))
    assert labels(take(annotations="masks")) == {"axial": 1, "scout": None}


def test_a_mask_fits_whatever_kind_of_image_its_scan_is_named_after():
    scans("a_img", "b-t1c", "b-t2f")
    write_nifti("in/a_seg.nii", mask())
    write_nifti("in/b-seg.nii", mask(1))
    assert labels(take(annotations="in", sequences=[])) == {"a_img": 0, "b-t1c": 1, "b-t2f": 1}


def test_slices_are_labelled_by_dicoms_positions_without_a_question():
    rows = ["Image,SeriesInstanceUID,ImagePositionPatient,any,epidural"]
    for series in ("1.2.5", "1.2.6"):
        write_dicom(f"in/{series}", ct(), placing={"flips": (-1, 1, 1)})
        for z in (3, 0, 5, 1, 2, 4):
            place, label = ["-125", "0", f"{5 * z - 7.5}"], int((series, z) == ("1.2.6", 1))
            rows.append(f'ID_{len(rows)},{series},"{place}",{label},0')
    columns = {"instance_label": "any"}
    for named in (columns, columns | {"label": "any"}):
        found = take("\n".join(rows), columns=named)
        assert labels(found) == {"1.2.5": 0, "1.2.6": 1}
        assert found.scans.marks["1.2.6"].labels == [0, 1, 0, 0, 0, 0]
    assert list(take("\n".join(rows[:-1]), columns=columns).scans.faults) == ["1.2.6"]
    assert labels(take("SeriesInstanceUID,label\n1.2.5,1\n1.2.6,0")) == {"1.2.5": 1, "1.2.6": 0}


def test_a_series_that_spans_folders_is_no_two_scans():
    files = write_dicom("in/first", ct(), PatientID="P")
    Path("in/second").mkdir()
    for file in files[3:]:
        file.rename(f"in/second/{file.name}")
    for echo in ("early", "late"):
        write_dicom(f"in/{echo}", ct(), PatientID="Q")
    causes = {name: cause_of(fault) for name, fault in take().scans.faults.items()}
    assert causes == dict.fromkeys(["first", "second"], "has a missing slice")


def test_a_scans_label_on_each_of_its_rows_labels_no_slices():
    scans("a", "b")
    rows = [f"{s},{z},{int(s == 'a')}" for s in "ab" for z in range(6)]
    found = take("\n".join(["scan,slice,label", *rows]))
    assert (labels(found), found.scans.marks) == ({"a": 1, "b": 0}, {})
