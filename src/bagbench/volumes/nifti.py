"""A NIfTI file as a scan."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import IOBase
from typing import Any, cast

import nibabel
import numpy as np

from bagbench.io.sources import Opener, Source
from bagbench.volumes.scan import Array, Scan, name_of, reading
from bagbench.wsi.faults import BadSlideError

_UNORIENTED = "it states no orientation, so its third axis is taken to run from foot to head"


def open_nifti(file: Source, opener: Opener) -> Scan:
    with _image(file, opener) as (image, _):
        header, affine, shape = image.header, image.affine, (*image.shape, 1, 1)
    if (volumes := int(np.prod(shape[3:]))) > 1:
        raise BadSlideError(
            f"{name_of(file)} is 4D, with {volumes} volumes. Save each that you want as a file of "
            "its own, and name them under `sequences`."
        )
    if header.get_data_dtype().kind not in "iuf":
        raise BadSlideError(f"{name_of(file)} has colour or complex voxels. Save it in grey.")

    def planes() -> Iterator[tuple[int, Array]]:
        with _image(file, opener) as (image, stream):
            for index in range(shape[2]):
                yield index, image.dataobj[:, :, index].reshape(shape[:2]).T
            while stream.read(2**20):  # gzip's checksum comes last
                pass

    remarks = [] if header["sform_code"] or header["qform_code"] else [_UNORIENTED]
    return Scan(shape[2::-1], affine[:, [2, 1, 0, 3]], planes, remarks=remarks)


@contextmanager
def _image(file: Source, opener: Opener) -> Iterator[tuple[Any, Any]]:
    with reading(file), opener(file) as stored:
        is_packed = stored.read(2) == b"\x1f\x8b"  # whatever its suffix says
        stored.seek(0)
        with gzip.open(stored) if is_packed else nullcontext(stored) as stream:
            is_second = nibabel.Nifti2Header.may_contain_header(stream.read(540))
            stream.seek(0)
            kind = nibabel.Nifti2Image if is_second else nibabel.Nifti1Image
            yield kind.from_stream(cast(IOBase, stream)), stream
