"""Which slices of a scan are positive, by its mask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bagbench.cohorts.files import one_each
from bagbench.cohorts.scans.files import MASK, READING, Found, ScanFinder, parts_of, without
from bagbench.cohorts.tiles.listing import Listed
from bagbench.config.cohorts import LesionValues, VolumesCohort
from bagbench.io.errors import some
from bagbench.io.sources import Opener, Source, opening, remembered
from bagbench.volumes.nifti import open_nifti
from bagbench.volumes.scan import Array
from bagbench.volumes.slices import open_scan
from bagbench.wsi.faults import BadSlideError

_VALUES_SHOWN = 5


class Marks(NamedTuple):
    """What a mask or a table says of a scan's slices."""

    source: Source
    labels: Sequence[int]  # from foot to head; with a `fault`, they only say if any is positive
    fault: str = ""
    checksum: str = ""  # of a mask


def read_masks(
    cohort: VolumesCohort,
    masks: Sequence[Listed],
    scans: Mapping[str, Found],
    modality: str,
    problems: list[str],
    warnings: list[str],
) -> dict[str, Marks]:
    """A mask is named after its scan, or lies in a folder that is."""
    paths = {mask: list(_names_of(mask)) for mask in masks}
    find = ScanFinder(scans, modality, [path for own in paths.values() for path in own])
    matched, strangers = defaultdict[str, list[Listed]](list), list[str]()
    for mask, written in paths.items():
        if find.are_one_scan(own := next(filter(None, map(find, written)), list[str]())):
            for name in own:
                matched[name].append(mask)
        else:
            strangers.append(str(mask.source))
    if not matched:
        problems.append(
            f"{cohort.annotations}: no mask is named after a scan. Name each <scan's id>.nii.gz, "
            f"where the ids are {some(list(scans), 3)}, or remove `annotations`."
        )
    elif strangers:
        warnings.append(f"these masks are named after no one scan: {', '.join(strangers)}.")
    one_each({name: [mask.source for mask in own] for name, own in matched.items()}, problems)

    found, mixed = {}, []
    with opening() as opener:
        for name, (mask, *_) in matched.items():
            how = cohort.plane, cohort.lesion_values
            read = partial(_slice_labels, mask.source, scans[name], *how, opener)
            labels, values, fault = remembered((READING, mask, scans[name].states, how), read)
            found[name] = Marks(mask.source, labels, fault, mask.checksum)
            if len(values) > 1 and not cohort.lesion_values:
                mixed.append(f"{mask.source} has the values {some([f'{v:g}' for v in values])}")
    if mixed:
        problems.append(
            f"{mixed[0]}, and some may mark an organ. List those of the lesion, as in "
            "`lesion_values: [2]`, or take all but 0 with `lesion_values: any`."
        )
    return found


def _names_of(mask: Listed) -> Iterator[str]:
    """What its scan may be called, the likeliest first."""
    parts = without(parts_of(mask.name), MASK)
    yield from ("/".join(parts[:end]) for end in range(len(parts), 1, -1))
    yield from parts[-1:]


def lesion_in(values: Array, wanted: LesionValues) -> Array:
    if isinstance(wanted, list):
        return np.isin(values.round(3), wanted)  # a mask may be stored with a scale
    return np.asarray(np.abs(values) > 1e-3)


def _slice_labels(
    file: Source, scan: Found, plane: str, wanted: LesionValues, opener: Opener
) -> list[Any]:
    labels, seen = list[int](), set[float]()

    def convert(values: Array) -> Array:
        if len(seen) <= _VALUES_SHOWN:
            seen.update(np.unique(values[lesion_in(values, "any")].round(3)).tolist())
        return lesion_in(values, wanted)

    try:
        mask = open_nifti(file, opener)
        labels = mask.voxels(plane, convert, bool).any(axis=(1, 2)).astype(int).tolist()
        if not scan.fault:
            open_scan(scan.files[0], opener).require_grid(mask, "its mask")
    except BadSlideError as error:
        fault = str(error) if labels else f"of its mask: {error}"
        return [labels, [], fault]
    return [labels, sorted(seen)[: _VALUES_SHOWN + 1], ""]
