"""One scan, however it is stored, to the pictures that the encoder sees."""

import gzip
from itertools import permutations, product
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from scipy.spatial.transform import Rotation

from bagbench.cohorts.scans.files import find_scans, list_all
from bagbench.io.sources import Source, opening
from bagbench.volumes.encode import slices_of
from bagbench.volumes.slices import Slicing, modality_of, open_scan
from bagbench.wsi.faults import BadSlideError
from tests.support.scans import ct, mri, write_dicom, write_image, write_nifti

BRAIN, MRI = Slicing("ct", [(40, 80)], size=32), Slicing("mri", size=32)
ORIENTATIONS = list(product(permutations(range(3)), product((1, -1), repeat=3)))


pytestmark = pytest.mark.usefixtures("empty_folder")


def sources(*paths):
    return [Source(str(path)) for path in paths]


def voxels(*paths, plane="axial"):
    with opening() as opener:
        return open_scan(sources(*paths), opener).voxels(plane)


def pixels(slicing, *paths):
    return slices_of([sources(*paths)], slicing).pixels


def test_every_orientation_of_either_format_gives_the_same_slices():
    volume, spacing = ct(shape=(4, 5, 6)), (3.0, 1.0, 2.0)
    expected = pixels(BRAIN, write_nifti("a.nii", volume, spacing=spacing))
    for at, (order, flips) in enumerate(ORIENTATIONS):
        placing = {"order": order, "flips": flips, "spacing": spacing}
        nifti = write_nifti("b.nii.gz", volume, **placing)
        assert np.array_equal(voxels(nifti), volume)
        assert np.array_equal(pixels(BRAIN, nifti), expected)
        assert np.array_equal(voxels(*write_dicom(f"{at}", volume, placing=placing)), volume)


@given(
    st.sampled_from(ORIENTATIONS),
    st.lists(st.floats(-15, 15), min_size=3, max_size=3),
    st.sampled_from([(1, 0), (2, -1024), (0.5, 8), (-1, 0)]),
    st.sampled_from(["sform", "qform"]),
    st.sampled_from([1, 2]),
)
def test_a_tilt_and_a_stored_scale_change_nothing(
    tmp_path_factory, orientation, degrees, scale, form, kind
):
    folder, volume = tmp_path_factory.getbasetemp(), 2 * mri(shape=(4, 6, 8))
    turn, (order, flips) = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), orientation
    raw = ((volume - scale[1]) / scale[0]).astype(np.int16)
    other = write_nifti(folder / "b.nii", raw, order, scale, form, kind, flips=flips, turn=turn)
    assert np.array_equal(pixels(MRI, other), pixels(MRI, write_nifti(folder / "a.nii", volume)))


def test_windows_are_in_hounsfield_units_and_make_the_channels():
    volume = np.broadcast_to(np.int16([-3024, -1000, 0, 20, 80, 900])[:, None, None], (6, 32, 32))
    found = pixels(Slicing("ct", [(-500, 1000), (40, 80)], size=32), write_nifti("a.nii", volume))
    lung, brain = [0, 0, 255, 255, 255, 255], [0, 0, 0, 64, 255, 255]
    assert found[:, 9, 9].T.tolist() == [lung, brain, lung]


def test_mri_is_scaled_by_its_own_values_whatever_its_nans_and_hot_voxels():
    volume = mri().astype(np.float32)
    plain = pixels(MRI, write_nifti("a.nii", volume)).astype(int)
    assert np.abs(plain[..., 0] - volume * 255 / 599).max() < 3
    volume[0, 0, :3] = np.nan, np.inf, 1e9
    odd = pixels(MRI, write_nifti("b.nii", 8 * volume))
    assert odd[0, 0, :3, 0].tolist() == [0, 255, 255]
    assert np.abs(odd[1:] - plain[1:]).max() <= 1


def test_oblong_pixels_keep_their_shape():
    found = slices_of([sources(write_nifti("a.nii", mri(), spacing=(5, 1, 2)))], MRI)
    assert found.box == (32, 16)
    assert not found.pixels[:, :8].any()


def test_other_planes_are_upright():
    path, volume = write_nifti("a.nii", mri(shape=(4, 5, 6))), mri(shape=(4, 5, 6))
    assert np.array_equal(voxels(path, plane="coronal")[0], volume[::-1, -1])
    assert np.array_equal(voxels(path, plane="sagittal")[0], volume[::-1, :, -1])


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless],
)
def test_compressed_series_keep_their_signed_values(syntax):
    assert np.array_equal(voxels(*write_dicom("s", ct(), syntax=syntax)), ct())


def test_each_slice_has_its_own_rescaling_and_padding_is_no_value():
    raw = ct() + np.arange(6, dtype=np.int16)[:, None, None]
    raw[:, -1] = 3000
    files = write_dicom("s", raw, each=lambda at: {"RescaleSlope": 2, "RescaleIntercept": -2 * at})
    assert np.array_equal(voxels(*files)[:, :-1], 2 * ct()[:, :-1])
    files = write_dicom("p", raw, PixelPaddingValue=3000)
    assert not pixels(BRAIN, *files)[:, -1].any()


def test_monochrome1_inverts_mri_and_not_hounsfield_units():
    inverted = {"PhotometricInterpretation": "MONOCHROME1"}
    files = write_dicom("m", 1000 - mri(), Modality="MR", **inverted)
    assert np.array_equal(pixels(MRI, *files), pixels(MRI, write_nifti("a.nii", mri())))
    assert np.array_equal(voxels(*write_dicom("c", ct(), **inverted)), ct())


def test_a_multi_frame_file_is_ordered_by_its_frames_positions():
    def item(**tags):
        (data := Dataset()).update(tags)
        return data

    order = [3, 0, 5, 1, 2, 4]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024)],
    )
    own = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])]) for z in order]
    groups = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": own}
    tags = {"SOPClassUID": uid.EnhancedCTImageStorage, "NumberOfFrames": 6}
    write_image("a.dcm", ct()[order] + 1024, **tags, **groups)
    assert np.array_equal(voxels("a.dcm"), ct())


@pytest.mark.parametrize(
    "heights",
    [[0, 2.5, 5, 7.5, 12.5, 17.5, 22.5], [0, 5, 10, 15, 16, 17, 18], [0, 3, 6, 10, 15, 20, 25]],
)
def test_a_tilted_gantry_and_a_change_of_spacing_are_no_fault(heights):
    volume, tilt = ct(shape=(7, 8, 8)), [1, 0, 0, 0, 0.94, -0.342]
    corners = [(0, 0, z) for z in heights]
    files = write_dicom("s", volume, corners=corners, ImageOrientationPatient=tilt)
    assert np.array_equal(voxels(*files), volume)


@pytest.mark.parametrize("lost", [[1], [4], [8], [3, 4]])
def test_missing_slices_are_noticed(lost):
    files = write_dicom("s", ct(shape=(10, 4, 4)))
    with pytest.raises(BadSlideError, match=f"missing slice, between .*{files[lost[0] - 1].name}"):
        voxels(*(file for at, file in enumerate(files) if at not in lost))


def test_holes_are_noticed_by_their_gaps_or_by_their_numbers():
    with pytest.raises(BadSlideError, match="missing slice"):
        voxels(*(files := write_dicom("thinned", ct(shape=(12, 4, 4))))[:4], *files[5::2])
    with pytest.raises(BadSlideError, match="missing slice"):
        voxels(*write_dicom("s", ct(), corners=[(0, 0, z) for z in (0, 1, 2, 4, 5, 6)]))


def test_doubled_slices_and_several_volumes_are_told_apart():
    files, again = write_dicom("s", ct()), write_dicom("s", ct(), "copy{}.dcm")
    with pytest.raises(BadSlideError, match=f"doubled slice.*{again[2].name}"):
        voxels(*files, again[2])
    with pytest.raises(BadSlideError, match="4D, with 2 images"):
        voxels(*files, *again)


@pytest.mark.parametrize("kind", [["ORIGINAL", "PRIMARY", "LOCALIZER"], ["DERIVED", "SECONDARY"]])
def test_a_localiser_within_a_series_is_left_out(kind):
    scout = write_dicom("s", ct(), "scout{}", {"order": (1, 0, 2)}, ImageType=kind)[0]
    files = [scout, *write_dicom("s", ct())]
    assert np.array_equal(voxels(*files), ct())
    assert slices_of([sources(*files)], BRAIN).remarks == [
        "1 of its images are left out as localisers"
    ]


def test_a_4d_file_is_read_only_if_it_has_one_volume():
    image = nibabel.load(write_nifti("a.nii", mri()))
    for count in (1, 3):
        values = np.stack([np.asarray(image.dataobj)] * count, axis=-1)
        nibabel.save(nibabel.Nifti1Image(values, image.affine), f"{count}.nii")
    assert np.array_equal(voxels("1.nii"), mri())
    with pytest.raises(BadSlideError, match="4D, with 3 volumes"):
        voxels("3.nii")


@pytest.mark.parametrize("kept", [0, 100, 0.5, -4])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "plain", "jpeg"])
def test_a_file_that_is_cut_short_is_bad(name, kept):
    syntax = uid.JPEGLosslessSV1 if name == "jpeg" else uid.ExplicitVRLittleEndian
    files = (
        [Path(write_nifti(name, ct()))] if "." in name else write_dicom("s", ct(), syntax=syntax)
    )
    data = files[0].read_bytes()
    kept = len(data) // 2 if kept == 0.5 else -40 if name == "jpeg" and kept < 0 else kept
    files[0].write_bytes(data[:kept])
    with pytest.raises(BadSlideError, match=f"{files[0].name} cannot be read: it is cut short"):
        pixels(BRAIN, *files)


def test_a_scan_past_the_limit_is_refused_by_its_header_alone():
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 513))
    Path("a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(BadSlideError, match="too large: 1024 × 1024 × 513"):
        voxels("a.nii.gz")


def test_values_tell_ct_from_mri_or_leave_it_open():
    standard = (mri() - mri().mean()) / mri().std()
    padded = np.where(np.arange(32) < 9, -3024, ct())
    looks = map(
        modality_of, [ct(), padded, mri(), 8 * mri(), standard, ct().clip(-100), ct() + 1024]
    )
    assert list(looks) == ["ct", "ct", "mri", "mri", "mri", None, "ct with an offset"]
    with pytest.raises(BadSlideError, match="another modality than MRI"):
        slices_of([sources(write_nifti("a.nii", ct()))], MRI, is_stated=False)
    with pytest.raises(BadSlideError, match="not in Hounsfield units"):
        pixels(BRAIN, write_nifti("b.nii", ct() + 1024))


def test_ct_that_lost_its_rescaling_is_bad_in_dicom_and_with_padding():
    padded = np.where(np.arange(32) < 4, -2000, ct() + 1024).astype(np.int16)
    for files in (write_dicom("s", ct() + 1024), [write_nifti("a.nii", padded)]):
        with pytest.raises(BadSlideError, match="not in Hounsfield units"):
            pixels(BRAIN, *files)


def test_a_page_without_a_position_is_left_out_of_its_series():
    write_image("page.dcm", ct()[0])
    assert np.array_equal(voxels("page.dcm", *write_dicom("s", ct())), ct())
    with pytest.raises(BadSlideError, match="states no position"):
        voxels(*write_dicom("none", ct(), ImagePositionPatient=None))


def test_the_real_ct_series_is_in_order_and_in_hounsfield_units(real_data):
    scans, _ = find_scans(list_all(str(real_data / "ct"), "path"), None, "axial", [])
    files = {file.member: file for file in scans["P002"].files[0]}
    with opening() as opener:
        volume = open_scan(list(files.values()), opener).voxels("axial")
        order = [16, 2, 9, 14, 10, 7, 13, 15, 6, 8, 5, 1, 11, 4, 12, 3]
        for at in range(15):  # neighbours, and in this order
            pair = [files[f"P002/{number}.dcm"] for number in order[at : at + 2]]
            assert np.array_equal(open_scan(pair, opener).voxels("axial"), volume[at : at + 2])
    assert volume.min() == -1024
    assert 20 < np.median(volume[(volume > -20) & (volume < 120)]) < 60  # muscle and blood
