"""From a scan's values to the pictures that the encoder sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from bagbench.io.sources import Opener, Source
from bagbench.volumes.dicom import read_frames, stack
from bagbench.volumes.nifti import open_nifti
from bagbench.volumes.scan import Array, Scan
from bagbench.wsi.faults import BadSlideError

NIFTI = (".nii", ".nii.gz")
NOT_HOUNSFIELD = "ct with an offset"

_AIR = -1024  # Hounsfield units; anything less is padding or noise
_SAMPLE = 2**20  # voxels that judge a scan's values
_STRETCHED = 3  # times as long as wide; such voxels were scanned in another plane


@dataclass(frozen=True)
class Slicing:
    """A bag's header has it as `slicing`, so that other scans can be treated alike."""

    modality: str  # ct or mri
    windows: Sequence[Sequence[float]] = ()  # for CT, each one's level and width
    sequences: Sequence[str] = ()
    plane: str = "axial"
    size: int = 224

    def __str__(self) -> str:
        windows = ", ".join(f"{level:g}/{width:g}" for level, width in self.windows)
        values = f"CT in windows of level/width {windows} HU" if windows else "MRI scaled per scan"
        sequences = f" ({', '.join(self.sequences)})" if self.sequences else ""
        return f"{self.plane} slices of {self.size} px, {values}{sequences}"


@dataclass(frozen=True)
class Slices:
    pixels: Array  # (slices, size, size, 3) from foot to head
    box: tuple[int, int]  # the width and height that the scan takes up, about their centre
    remarks: list[str]
    is_evident: bool  # whether the files themselves bear `modality` out


def open_scan(files: Sequence[Source], opener: Opener) -> Scan:
    """One NIfTI file, or the files of one DICOM series."""
    if str(files[0]).lower().endswith(NIFTI):
        return open_nifti(files[0], opener)
    return stack([frame for file in files for frame in read_frames(file, opener)], opener)


def read_slices(sequences: Sequence[Scan], slicing: Slicing, is_stated: bool = True) -> Slices:
    """The channels are a scan's sequences, or else its windows, and repeat to make three.

    Unless the user `is_stated` the modality, a NIfTI file's values must bear it out.
    """
    shape, affine = sequences[0].grid(slicing.plane)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    extent = (shape * spacing)[:0:-1]
    width, height = (max(1, round(slicing.size * mm / extent.max())) for mm in extent.round(2))
    left, top = (slicing.size - width) // 2, (slicing.size - height) // 2
    pixels = np.zeros((shape[0], slicing.size, slicing.size, 3), np.uint8)
    remarks, is_evident, channel = [r for scan in sequences for r in scan.remarks], True, 0
    if spacing[1:].max() > _STRETCHED * spacing.min():
        remarks.append(f"it was scanned in another plane, so its {slicing.plane} slices are coarse")
    for scan in sequences:
        sequences[0].require_grid(scan, "one of its sequences")
        voxels = scan.voxels(slicing.plane)
        values = sample_of(voxels)
        is_evident &= _bears_out(scan, values, slicing.modality, is_stated)
        ranges = [(level - span / 2, level + span / 2) for level, span in slicing.windows]
        ranges = ranges or [_own_range(values)]
        floor, ceiling = (_AIR, 2**15) if slicing.windows else ranges[0]
        for index, plane in enumerate(voxels):
            image = Image.fromarray(np.fmin(np.fmax(plane, floor), ceiling))  # NaN is the floor
            small = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
            for at, (low, high) in enumerate(ranges, channel):
                grey = np.rint((small - low) * (255 / (high - low))).clip(0, 255)
                pixels[index, top : top + height, left : left + width, at] = grey
        channel += len(ranges)
        del voxels, plane  # before the next sequence is read
    for at in range(channel, 3):
        pixels[..., at] = pixels[..., 0]
    return Slices(pixels, (width, height), list(dict.fromkeys(remarks)), is_evident)


def sample_of(voxels: Array) -> Array:
    """Finite values from all over a scan."""
    step = max(1, round((voxels.size / _SAMPLE) ** (1 / 3)))
    values = voxels[::step, ::step, ::step]
    values = values[np.isfinite(values)]
    if not values.size or values.min() == values.max():
        raise BadSlideError("it is blank: its voxels are all alike, or NaN. Export it again.")
    return np.asarray(values)


def modality_of(values: Array) -> str | None:
    """What a scan's values look like; None if they could be either.

    CT has air near -1,000 and little but padding below that. MRI has next to no negative values,
    or small ones once it is standardised. Nor has CT that was saved with water near 1,024.
    """
    inner = values[values > values.min()]
    if ((values > -1100) & (values < -850)).mean() > 0.01 and (inner < -1300).mean() < 0.02:
        return "ct"
    body = values[values > 200]
    if body.size > 0.05 * values.size and ((body > 880) & (body < 1130)).mean() > 0.5:
        return NOT_HOUNSFIELD
    return None if np.percentile(values, 1) < -20 else "mri"


def _bears_out(scan: Scan, values: Array, modality: str, is_stated: bool) -> bool:
    looks = modality_of(values)
    if modality == "ct" and looks == NOT_HOUNSFIELD:
        raise BadSlideError("its values are not in Hounsfield units. Export it with its rescaling.")
    agrees = ((scan.modality or looks) == "ct") == (modality == "ct")
    if not agrees and (scan.modality or not is_stated):
        raise BadSlideError(
            f"it seems to be of another modality than {modality.upper()}. Leave it out, or if it "
            f"is a NIfTI file of {modality.upper()}, give the cohort `modality: {modality}`."
        )
    return agrees


def _own_range(values: Array) -> tuple[float, float]:
    """The top is that of the body alone, so that the amount of background does not matter."""
    low = np.percentile(values, 0.5, method="lower")
    body = values[values > low]
    if not body.size:
        return float(values.min()), float(low)
    return float(low), float(np.percentile(body, 99.5, method="higher"))
