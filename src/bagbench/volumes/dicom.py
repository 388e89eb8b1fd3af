"""DICOM files as scans: which belong together, and in what order. No message quotes a header."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydicom import Dataset, dcmread, uid
from pydicom.pixels.decoders.base import get_decoder

from bagbench.io.sources import Opener, Source
from bagbench.volumes.codecs import DECODERS, PLUGIN
from bagbench.volumes.scan import Array, LocaliserError, Scan, name_of, reading
from bagbench.wsi.faults import BadSlideError

_SUFFIXES = (".dcm", ".dicom", ".ima")
_GROUPS = {  # where a multi-frame file has what other files have at their top
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}
_MOST_STRAYS = 3  # images in another plane, which a series may have to show where it lies
_MOST_IN_A_LOCALISER = 30
_SAME_PLACE = 0.01  # mm
_HOLE = 1.6  # times the usual gap between the slices around it


class Frame(NamedTuple):
    """One image of a file."""

    file: Source
    within: int  # its file, from 0
    series: str
    patient: str
    modality: str
    number: int
    size: tuple[int, int]
    is_localiser: bool
    geometry: Array | None  # (3, 3): its corner, and the steps to its next row and column, in mm


def read_frames(file: Source, opener: Opener) -> list[Frame]:
    """No frames, if it is no DICOM file or holds something else, such as a report or a mask."""
    with _opened(file, opener) as stream:
        if stream.read(132)[128:] != b"DICM" and not str(file).lower().endswith(_SUFFIXES):
            return []
        stream.seek(0)
        header = dcmread(stream, stop_before_pixels=True, force=True)
        kind = uid.UID(header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID).name
        is_capture = "Secondary Capture" in kind and "ImagePositionPatient" not in header
        if "Image Storage" not in kind or is_capture or header.SamplesPerPixel > 1:
            return []
        shared = (
            str(header.get("SeriesInstanceUID", "")),
            str(header.get("PatientID") or "").strip(),
            "ct" if header.get("Modality") == "CT" else "mri",
            int(header.get("InstanceNumber") or 0),
            (int(header.Rows), int(header.Columns)),
            "LOCALIZER" in (header.get("ImageType") or ()),
        )
        frames = range(int(header.get("NumberOfFrames") or 1))
        return [Frame(file, at, *shared, _geometry(header, at)) for at in frames]


def stack(frames: Sequence[Frame], opener: Opener) -> Scan:
    """A series' scan. Positions give its order, and instance numbers only which end is first."""
    images = [frame for frame in frames if not frame.is_localiser]
    if len(images) < 2:
        raise LocaliserError
    lacking = [frame.file for frame in images if frame.geometry is None]
    if len(lacking) > min(_MOST_STRAYS, len(images) - 2):
        raise BadSlideError(f"{name_of(lacking[0])} states no position. Export it again.")
    planes: list[tuple[Array, list[Frame]]] = []
    for frame in images:
        if frame.geometry is not None:
            own = np.append(frame.geometry[1:], frame.size)
            if alike := [same for plane, same in planes if np.abs(plane - own).max() < 0.01]:
                alike[0].append(frame)
            else:
                planes.append((own, [frame]))
    main = max((same for _, same in planes), key=len)
    if 2 * len(main) <= len(images) <= _MOST_IN_A_LOCALISER:
        raise LocaliserError("its few images lie in several planes")
    if len(images) - len(main) > _MOST_STRAYS:
        raise BadSlideError("its slices lie in several planes or sizes. Give each stack a folder.")
    geometry = np.array([frame.geometry for frame in main])
    normal = np.cross(*geometry[0, 1:])
    heights = geometry[:, 0] @ normal / (np.linalg.norm(normal) or 1)
    order = np.argsort(heights, kind="stable")
    _require_whole([main[at] for at in order], np.diff(heights[order]))
    ends = [(main[at].number, main[at].within) for at in order[[0, -1]]]
    order = order[::-1] if ends[0] > ends[1] else order
    main, first, last = [main[at] for at in order], geometry[order[0]], geometry[order[-1]]
    affine = np.eye(4)
    affine[:3] = np.array([(last[0] - first[0]) / (len(main) - 1), *first[1:], first[0]]).T
    affine[:2] *= -1  # DICOM counts towards the left and the back
    strays = len(frames) - len(main)
    return Scan(
        (len(main), *main[0].size),
        affine,
        lambda: _planes(main, opener),
        main[0].modality,
        [f"{strays} of its images are left out as localisers"] if strays else [],
    )


def _require_whole(frames: Sequence[Frame], gaps: Array) -> None:
    """A change of spacing that lasts is no hole: head CT often has thinner slices at its base."""

    def around(at: Any) -> str:
        return " and ".join(dict.fromkeys(name_of(frame.file) for frame in frames[at : at + 2]))

    places = 1 + int((gaps > _SAME_PLACE).sum())
    if places < len(frames) and not len(frames) % places:
        raise BadSlideError(
            f"it is 4D, with {len(frames) // places} images in each place, such as echoes, phases "
            "or copies. Give each volume a folder."
        )
    if places < len(frames):
        raise BadSlideError(f"it has a doubled slice, in {around(gaps.argmin())}. Remove one.")
    usual = np.median(sliding_window_view(np.pad(gaps, 2, constant_values=gaps.min()), 5), axis=1)
    holes, steps = gaps > _HOLE * usual, np.diff([frame.number for frame in frames])
    if (steps > 0).all() or (steps < 0).all():  # then a skipped number tells a hole from a change
        holes |= (gaps > _HOLE * gaps.min()) & (np.abs(steps) > abs(steps[gaps.argmin()]))
    if holes.any():
        raise BadSlideError(
            f"it has a missing slice, between {around(holes.argmax())}. Copy the series again."
        )


def _planes(frames: Sequence[Frame], opener: Opener) -> Iterator[tuple[int, Array]]:
    """Each file is read once. Padding becomes NaN."""
    by_file = sorted(enumerate(frames), key=lambda pair: (str(pair[1].file), pair[1].within))
    for file, own in groupby(by_file, key=lambda pair: pair[1].file):
        places = {frame.within: at for at, frame in own}
        with _opened(file, opener) as stream:
            data = dcmread(stream, force=True)
            # A file without a preamble states no syntax, and has the default.
            syntax = data.file_meta.setdefault(
                "TransferSyntaxUID", uid.ImplicitVRLittleEndian
            ).value
            arrays = get_decoder(syntax).iter_array(
                data, decoding_plugin=PLUGIN if syntax in DECODERS else ""
            )
            for within in range(max(places) + 1):
                stored, _ = next(arrays)
                if within in places:
                    yield places[within], _scaled(data, within, stored)


def _scaled(data: Dataset, frame: int, stored: Array) -> Array:
    values = stored * np.float32(_value(data, frame, "RescaleSlope") or 1)
    values += float(_value(data, frame, "RescaleIntercept") or 0)
    if (padding := data.get("PixelPaddingValue")) is not None:
        ends = np.array([padding, data.get("PixelPaddingRangeLimit", padding)]).astype(stored.dtype)
        values[(stored >= ends.min()) & (stored <= ends.max())] = np.nan
    is_inverted = data.PhotometricInterpretation == "MONOCHROME1" and data.get("Modality") != "CT"
    return np.asarray(-values if is_inverted else values)  # Hounsfield units mean the same in both


def _geometry(header: Dataset, frame: int) -> Array | None:
    corner, axes = (_value(header, frame, f"Image{k}Patient") for k in ("Position", "Orientation"))
    if not (corner and axes):
        return None
    across, down = np.array(axes, float).reshape(2, 3)
    tall, wide = map(float, _value(header, frame, "PixelSpacing") or (1, 1))
    return np.array([corner, down * tall, across * wide], float)


def _value(header: Dataset, frame: int, keyword: str) -> Any:
    own = header.get("PerFrameFunctionalGroupsSequence")
    for groups in [
        *([own[frame]] if own else []),
        *header.get("SharedFunctionalGroupsSequence", ()),
    ]:
        if items := groups.get(_GROUPS[keyword]):
            return items[0].get(keyword)
    return header.get(keyword)


@contextmanager
def _opened(file: Source, opener: Opener) -> Iterator[Any]:
    """pydicom's warnings quote the header."""
    with reading(file), warnings.catch_warnings(action="ignore"), opener(file) as stream:
        yield stream
