"""Checking imported features, and writing them as a bag."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagbench.bags.store import Bags, write_bags
from bagbench.cohorts.imported.arrays import Imported
from bagbench.cohorts.imported.features import far_out
from bagbench.io.atomic import StrPath
from bagbench.wsi.empty import write_bad_bag
from bagbench.wsi.faults import MAX_PATCHES, BadSlideError

_NO_SCALE = "its positions stay in µm: give its `mpp` for outlines and GeoJSON"


@dataclass(frozen=True)
class Placing:
    """A slide's patch step and side in level-0 pixels, and its µm per pixel, from the config."""

    step: float | None = None
    side: float | None = None
    mpp: float | None = None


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
    features = _matrix(imported.features, "features")
    with np.errstate(over="ignore"):
        features = np.ascontiguousarray(features, np.float32)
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
        values = _matrix(imported.positions, "positions")
        if values.shape != (len(features), 2) or not (np.abs(values) < 2**40).all():
            raise BadSlideError(
                f"it has {len(features)} patches, and positions of shape {values.shape} or that "
                "are not finite. Give an x and a y for each patch."
            )
        positions, step = _placed(values, imported, placing, settings)
    sizes = np.array([len(features)])
    return Bags([slide], sizes, features, positions, step and float(step), settings=settings)


def _placed(
    values: NDArray[Any], imported: Imported, placing: Placing, settings: dict[str, Any]
) -> tuple[NDArray[np.int64], float]:
    """Patch corners and step, in level-0 pixels if the scale is known. Updates `settings`."""
    scale = 1.0
    if imported.microns:
        scale = imported.microns / (placing.mpp or 1)
        settings |= {"mpp": placing.mpp or 1.0, "in_microns": not placing.mpp}
        remarks = [remark for remark in settings.get("remarks", ()) if remark != _NO_SCALE]
        settings["remarks"] = remarks if placing.mpp else [*remarks, _NO_SCALE]
    positions = np.rint(values * np.float64(scale)).astype(np.int64)
    side, stated = (length and length * scale for length in (imported.side, imported.step))
    side, step = placing.side or side, placing.step or stated
    if not step:
        step = infer_step(positions)
        if side and not (step and step < side - 1):  # a sparse bag has no neighbours to tell by
            step = side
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
