"""Checking imported features, and writing them as a bag."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.bags.store import Bags, write_bags
from bagbench.cohorts.imported.arrays import Imported, is_of_whole_slide
from bagbench.cohorts.imported.features import far_out
from bagbench.io.atomic import StrPath
from bagbench.wsi.empty import write_bad_bag
from bagbench.wsi.faults import MAX_PATCHES, BadSlideError

_NO_SCALE = "its positions stay in µm: give its `mpp` for outlines and GeoJSON"
_FEWEST_ON_A_GRID = 4  # fewer patches may lie side by side by chance


@dataclass(frozen=True)
class Placing:
    """A slide's patch step and side in level-0 pixels, and its µm per pixel, from the config."""

    step: float | None = None
    side: float | None = None
    mpp: float | None = None
    fallback_mpp: float | None = None  # for a file that states none


def import_bag(path: StrPath, slide: str, read: Callable[[], Imported], placing: Placing) -> None:
    """Write what `read` returns as a bag, or a bag of no rows that says what is wrong with it."""
    try:
        write_bags(path, as_bag(slide, read(), placing))
    except BadSlideError as error:
        write_bad_bag(path, str(error))


def infer_step(positions: NDArray[np.int64]) -> float | None:
    """The commonest distance to the nearest patch, which holds across CLAM's separate grids."""
    from scipy.spatial import KDTree

    distinct = np.unique(positions, axis=0)
    if len(distinct) < 2:
        return None
    distances, _ = KDTree(distinct).query(distinct[:: len(distinct) // 2000 + 1], 2, p=np.inf)
    values, counts = np.unique(distances[:, 1], return_counts=True)
    return float(values[counts.argmax()])


def as_bag(slide: str, imported: Imported, placing: Placing) -> Bags:
    shape = None if imported.positions is None else imported.positions.shape
    if is_of_whole_slide(imported.features.shape, shape):
        vector, settings = imported.features.reshape(1, -1), {**imported.settings, "whole": True}
        imported = replace(imported, features=vector, positions=None, settings=settings)
    if "scan_slices" in imported.settings:  # slices are 1 apart, and have no side
        placing = Placing()
    imported = distinct_rows(imported)
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(imported.features, np.float32)
    if faulty := np.flatnonzero(~np.isfinite(features).all(axis=1)).tolist():
        raise BadSlideError(
            f"the features of {len(faulty)} of its patches are NaN or infinite, first in patch "
            f"{faulty[0] + 1}. Compute them again."
        )
    settings = dict(imported.settings)
    remarks = [
        f"feature {column + 1} of patch {row + 1} is {features[row, column]:g}, far beyond its "
        f"other values"
        for row, column in ([] if "features" in settings else far_out(features)[:1])
    ]
    if remarks := list(dict.fromkeys([*settings.get("remarks", ()), *remarks])):
        settings["remarks"] = remarks
    positions = step = None
    if imported.positions is not None:
        positions, step = _placed(imported.positions, imported, placing, settings)
    _add_span(imported, placing, step, settings)
    sizes = np.array([len(features)])
    return Bags([slide], sizes, features, positions, step and float(step), settings=settings)


def distinct_rows(imported: Imported) -> Imported:
    return _once_each(_originals(imported))


def _originals(imported: Imported) -> Imported:
    """As matrices, without the rows that are flagged as augmented."""
    features, positions = _matrix(imported.features, "features"), imported.positions
    positions = None if positions is None else _matrix(positions, "positions")
    if (flags := imported.augmented) is not None:
        if flags.size != len(features) or flags.dtype.kind not in "biuf":
            raise BadSlideError(
                f"it has {len(features)} rows, and `augmented` is {flags.dtype} of shape "
                f"{flags.shape}. Give a true or false for each row."
            )
        if flags.all():
            raise BadSlideError("all its rows are augmented. Give the original patches' features.")
        if positions is not None and len(positions) == len(features):  # STAMP's has the originals'
            positions = positions[flags.ravel() == 0]
        features = features[flags.ravel() == 0] if flags.any() else features
    if positions is not None and (
        positions.shape != (len(features), 2) or not (np.abs(positions) < 2**40).all()
    ):
        raise BadSlideError(
            f"it has {len(features)} patches, and positions of shape {positions.shape} or that "
            "are not finite. Give an x and a y for each patch."
        )
    return replace(imported, features=features, positions=positions)


def _once_each(imported: Imported) -> Imported:
    """If all patches repeat alike, the rows are copies or unflagged variants of one another."""
    if (positions := imported.positions) is None:
        return imported
    _, first, patch, counts = np.unique(positions, True, True, True, axis=0)
    features, times = imported.features, int(counts.max())
    if times == 1 or len(counts) == 1:  # one position for all only stands in for none
        return imported
    if counts.min() < times:
        remark = f"{len(positions) - len(counts)} of its patches lie where another does"
    elif np.array_equal(features, features[first[patch.ravel()]], equal_nan=True):
        remark = f"it has every patch {times} times, and each counts once"
        imported = replace(
            imported, features=features[np.sort(first)], positions=positions[np.sort(first)]
        )
    else:
        raise BadSlideError(
            f"it has {times} different rows at each of its {len(counts)} positions, and nothing "
            "says which is the original. Flag the others as `augmented`, or remove them. If all "
            "are instances of their own, leave out the positions."
        )
    remarks = [*imported.settings.get("remarks", ()), remark]
    return replace(imported, settings={**imported.settings, "remarks": remarks})


def _add_span(
    imported: Imported, placing: Placing, step: float | None, settings: dict[str, Any]
) -> None:
    """Put a patch's side in µm among the `settings`, if anything tells it."""
    if step is None:
        side = placing.side or (None if imported.microns else imported.side) or placing.step
    else:
        side = None if settings.get("side_unknown") else settings.get("side", step)
    # Where patches were resized, a bare `mpp` could be either theirs or the scan's.
    hint = imported.mpp if imported.pixels in (None, side) else None
    mpp = placing.mpp or settings.get("mpp") or hint or placing.fallback_mpp
    stated = imported.span or settings.get("microns")
    if side and mpp and (placing.mpp or placing.side or not stated):
        settings["microns"] = float(side * mpp)
    elif stated:
        settings["microns"] = stated


def _is_grid(positions: NDArray[np.int64], step: float) -> bool:
    """Whether most patches have another one step to their side, unlike a sample of a grid."""
    from scipy.spatial import KDTree

    if len(positions) < _FEWEST_ON_A_GRID:
        return False
    sample = positions[:: len(positions) // 2000 + 1]
    beside = sample[:, None] + step * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    misses, _ = KDTree(positions).query(beside, p=np.inf, distance_upper_bound=step / 50)
    return bool(np.isfinite(misses).any(axis=1).mean() > 0.5)


def _placed(
    values: NDArray[Any], imported: Imported, placing: Placing, settings: dict[str, Any]
) -> tuple[NDArray[np.int64], float]:
    """Patch corners and step, in level-0 pixels if the scale is known. Updates `settings`."""
    scale = 1.0
    if imported.microns:
        mpp = placing.mpp or placing.fallback_mpp
        scale = imported.microns / (mpp or 1)
        settings |= {"mpp": mpp or 1.0, "in_microns": not mpp}
        remarks = [remark for remark in settings.get("remarks", ()) if remark != _NO_SCALE]
        settings["remarks"] = remarks if mpp else [*remarks, _NO_SCALE]
    positions = np.rint(values * np.float64(scale)).astype(np.int64)
    side, stated = (length and length * scale for length in (imported.side, imported.step))
    side, step = placing.side or side, placing.step or stated
    if placing.side or placing.step:
        settings.pop("side_unknown", None)
    if not step:
        step = infer_step(positions)
        if side and not (step and step < side - 1):  # a sparse bag has no neighbours to tell by
            step = side
        if not side and not (step and _is_grid(positions, step)):
            settings["side_unknown"] = True
    if not step:  # a lone patch has no neighbours, whatever the step
        step, settings["step_unknown"] = 1.0, True
    if side and side != step:
        settings["side"] = side
    if imported.centred:
        positions -= round((side or step) / 2)
    return positions, step


def _matrix(array: NDArray[Any], what: str) -> NDArray[Any]:
    array = np.asarray(array)
    if array.ndim == 3 and len(array) == 1:  # saved as a batch of one
        array = array[0]
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf":
        raise BadSlideError(
            f"its {what} are {array.dtype} of shape {array.shape}. Give numbers, with a row for "
            "each patch."
        )
    if len(array) > MAX_PATCHES:
        raise BadSlideError(f"it has over {MAX_PATCHES:,} patches. Check that it is one slide.")
    return array
