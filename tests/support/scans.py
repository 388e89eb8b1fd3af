"""Writers of scans. A volume's axes run to the head, to the back and to the left."""

from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

SPACING = (5.0, 1.0, 1.0)
_TOWARDS = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]])  # each axis, in NIfTI's RAS
_ENCODERS = {
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(
        a.view(np.uint16), lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: lambda a: imagecodecs.jpegls_encode(a.view(np.uint16)),
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, level=0, codecformat="j2k"),
}


def mri(seed=0, shape=(6, 32, 32)):
    return np.random.default_rng(seed).integers(0, 600, shape).astype(np.int16)


def ct(seed=0, shape=(6, 32, 32)):
    """Soft tissue in air."""
    volume = np.random.default_rng(seed).integers(-100, 200, shape).astype(np.int16)
    volume[:, : shape[1] // 4] = -1000
    return volume


def stored(volume, order=(0, 1, 2), flips=(1, 1, 1), spacing=SPACING, turn=None):
    """The volume with its axes swapped and flipped; each axis' step in mm; and the first voxel."""
    steps = _TOWARDS * np.array(spacing)[:, None] @ (np.eye(3) if turn is None else turn)
    corner = (np.array(flips) < 0) * (np.array(volume.shape) - 1) @ steps
    volume = volume[tuple(slice(None, None, flip) for flip in flips)].transpose(order)
    return volume, (steps * np.array(flips)[:, None])[list(order)], corner


def write_nifti(path, volume, order=(2, 1, 0), scale=None, form="sform", kind=1, **placing):
    values, steps, corner = stored(volume, order, **placing)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps.T, corner
    image = (nibabel.Nifti1Image if kind == 1 else nibabel.Nifti2Image)(values, None)
    if form:
        getattr(image, f"set_{form}")(affine, code=1)
    if scale:
        image.header.set_slope_inter(*scale)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def write_image(path, pixels, syntax=uid.ExplicitVRLittleEndian, **tags):
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    pixels = np.ascontiguousarray(pixels, np.int16)
    usual = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.999",
        "Modality": "CT",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
    }
    data.update(usual | tags)
    is_packed = syntax in _ENCODERS
    data.PixelData = encapsulate([_ENCODERS[syntax](pixels)]) if is_packed else pixels.tobytes()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def write_dicom(folder, volume, name="{}.dcm", placing=None, corners=None, each=None, **tags):
    """A file for each plane, under shuffled names. `each` gives a plane's own tags."""
    values, steps, corner = stored(volume, **(placing or {}))
    steps, corner = steps * [-1, -1, 1], corner * [-1, -1, 1]
    lengths = np.linalg.norm(steps, axis=1)
    names, paths = np.random.default_rng(1).permutation(len(values)), []
    for at, plane in enumerate(values):
        own = {
            "InstanceNumber": at + 1,
            "ImagePositionPatient": _text(corners[at] if corners else corner + at * steps[0]),
            "ImageOrientationPatient": _text([*steps[2] / lengths[2], *steps[1] / lengths[1]]),
            "PixelSpacing": _text(lengths[1:]),
        }
        paths.append(Path(folder, name.format(names[at])))
        write_image(paths[-1], plane, **own | tags | (each(at) if each else {}))
    return paths


def _text(numbers):
    return [f"{number:.6f}" for number in numbers]
