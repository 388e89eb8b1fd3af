"""From scans to bags and pictures, and what a correction costs."""

from pathlib import Path

import numpy as np
from PIL import Image

from bagbench.bags.store import read_bags
from bagbench.cohorts.listing import read_slides
from bagbench.cohorts.truth import read_patch_labels
from bagbench.plan.run import Plan
from bagbench.scoring.maps import SlideMaps
from bagbench.studies.own_cohort.scan_figure import draw_stored_scan
from bagbench.studies.own_cohort.scan_pictures import slice_pictures
from tests.support.runs import run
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
