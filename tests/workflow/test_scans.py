"""From scans to bags and pictures, and what a correction costs."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bagbench.api.command import run_apply
from bagbench.bags.store import read_bags
from bagbench.cohorts.listing import read_slides
from bagbench.cohorts.truth import read_patch_labels
from bagbench.io.csv import read_csv
from bagbench.plan.run import Plan
from bagbench.scoring.maps import SlideMaps
from bagbench.studies.own_cohort.scan_figure import draw_stored_scan
from bagbench.studies.own_cohort.scan_pictures import slice_pictures
from tests.support.runs import JobFailedError, run
from tests.support.scans import mri, write_dicom, write_nifti


def test_scans_become_bags_and_only_their_own_settings_encode_them_again(
    empty_folder, tiny_encoder
):
    volume, marks = mri() // 6 * np.arange(1, 7, dtype=np.int16)[:, None, None], 0 * mri()
    marks[4, 8:20, 8:20] = 1
    write_nifti("in/a.nii.gz", volume, (1, 0, 2), flips=(-1, -1, 1))
    write_dicom("in/b", volume, Modality="MR", PatientID="P1")
    cut = Path(write_nifti("in/c.nii", volume))
    cut.write_bytes(cut.read_bytes()[:-9])
    for name in "abc":
        write_nifti(f"masks/{name}.nii", marks)
    cohort = {"name": "c", "source": "volumes", "path": "in", "annotations": "masks", "region": 3}
    cohort |= {"slice_size": 32}

    def config(**changes):
        return {"slides": {"cohorts": [cohort | changes], "encoder": tiny_encoder}}

    run(config(), ["features"])
    folder = Path("results/run/slides/c")
    one, other = (read_bags(folder / f"bags/{name}_s0003.parquet") for name in "ab")
    assert np.array_equal(one.features, other.features)
    assert (one.positions.tolist(), one.step) == ([[3, 0], [4, 0], [5, 0]], 1)
    assert one.settings["scan_slices"] == 6
    assert read_patch_labels(folder, "a_s0003")["label"].tolist() == [0, 1, 0]
    slides = read_slides(folder / "slides.csv")
    assert slides["status"].tolist() == ["ok"] * 4 + ["bad"] * 2
    assert "c.nii cannot be read" in slides["reason"].iloc[-1]
    means = [np.mean(picture) for picture in slice_pictures(folder, "a_s0003", [0, 2, 5])]
    assert means == sorted(means)
    maps = SlideMaps({"score": np.array([0.1, 0.9, 0.3])}, True, one.positions, 1)
    draw_stored_scan("along.png", "a", maps, [1, 2], folder, slides.iloc[1].to_dict())
    assert np.asarray(Image.open("along.png")).std() > 0

    write_nifti("masks/a.nii", marks[::-1])
    assert not Plan(config(region=2, modality="mri", lesion_values=1)).stored.notices()
    (notice,) = Plan(config(plane="coronal")).stored.notices()
    assert "2 of its 3 scans will be encoded again" in notice.text
    assert "the bag is of axial slices" in notice.text


def test_position_stands_beside_the_models_and_the_zip_takes_new_scans(empty_folder, tiny_encoder):
    """Every scan has its lesion in the same run of slices, and the images show nothing."""
    for index, (name, length) in enumerate(zip("abcdef", [8, 12] * 3, strict=True)):
        write_nifti(f"in/{name}.nii", volume := mri(index, (length, 32, 32)))
        marks = 0 * volume
        marks[-1, 8:20, 8:20] = 1
        write_nifti(f"masks/{name}.nii", marks)
    write_dicom("new/x", mri(9, (12, 32, 32)), Modality="MR", PatientID="P9")
    cohort = {"name": "c", "source": "volumes", "path": "in", "annotations": "masks", "region": 4}
    new = {"name": "new", "source": "volumes", "path": "new", "region": 4, "slice_size": 32}
    slides = {"cohorts": [cohort | {"slice_size": 32}, new], "encoder": tiny_encoder}
    slides |= {"models": ["logistic"], "folds": 3, "heatmaps": {"slides": 1}}
    predicted, folder = "slides/new/predicted/c/predictions.csv", Path("results/run")
    wanted = ["slides/c/model.zip", "slides/c/review.html", "texts/report_c_cohort.txt", predicted]
    run({"slides": slides}, [*wanted, "tables/report_c_claims.csv", "tables/report_c_models.csv"])

    baselines = read_csv(folder / "slides/c/baselines.csv").set_index(["baseline", "metric"])
    assert baselines["value"]["position", "auroc"] == 1
    assert read_csv(folder / "slides/c/answer.csv")["lead"][0] == 0  # so position was not chosen
    assert "Position (no image)" in (table := (folder / "tables/report_c_models.md").read_text())
    assert "Slice AUROC within runs" in table
    assert "15 runs, with a median of 4 slices" in (folder / wanted[2]).read_text()
    claims = read_csv(folder / "tables/report_c_claims.csv").set_index(["other", "metric"])
    assert claims["verdict"]["position", "auroc"] != "holds"
    assert len(list(folder.glob("slides/c/heatmaps/*/review/*.js"))) == 1

    for _ in range(2):
        assert (
            run_apply([str(folder / wanted[0]), "new", "--out", "out", "--device", "cpu"]) is None
        )
    applied, expected = read_csv("out/predictions.csv"), read_csv(folder / predicted)
    assert applied["case_id"].tolist() == ["P9"] * 3
    assert applied["logit"].tolist() == pytest.approx(expected["logit"][:3].tolist(), abs=1e-4)
    assert len(list(Path("out/heatmaps").glob("*.png"))) == 3

    slides["cohorts"][1] = new | {"region": None}
    with pytest.raises(JobFailedError, match="it was trained on runs of 4 slices"):
        run({"slides": slides}, [predicted])
