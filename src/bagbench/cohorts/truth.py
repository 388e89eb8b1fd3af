"""Where the tumour is: outlines resolved to one area, and each patch's share of it."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely.geometry.base import BaseGeometry

from bagbench.bags.frame import Frame
from bagbench.bags.store import Bags, read_bags
from bagbench.cohorts.imported.arrays import read_npy
from bagbench.cohorts.inventory import Source
from bagbench.io.atomic import StrPath, write_text
from bagbench.io.formats import KEY, check_stamp, read_frame, stamp, write_frame
from bagbench.io.names import encode, slide_file
from bagbench.wsi.faults import BadSlideError
from bagbench.wsi.outlines import Shape, read_shapes
from bagbench.wsi.reader import origin_of

_BLOCK = 16  # patches a side; each meets only its block's part of a long outline

_log = logging.getLogger(__name__)


def resolve(shapes: Iterable[Shape]) -> BaseGeometry:
    """Apply shapes from the largest to the smallest, since tumour can lie within a cut-out."""
    tumour: BaseGeometry = shapely.Polygon()
    ordered = sorted(shapes, key=lambda shape: (-shape.area.area, not shape.tumour))
    for adds, run in groupby(ordered, key=lambda shape: shape.tumour):
        area = shapely.union_all([shape.area for shape in run])
        tumour = tumour.union(area) if adds else tumour.difference(area)
    return tumour


def tumour_fractions(
    tumour: BaseGeometry, positions: NDArray[np.int64], size: ArrayLike
) -> NDArray[np.float64]:
    """`size` is a patch's side, or its width and height."""
    sides = np.broadcast_to(size, 2)
    squares = _boxes(positions, sides)
    shapely.prepare(tumour)
    fractions: NDArray[np.float64] = shapely.covers(tumour, squares).astype(float)
    crossed = np.flatnonzero(shapely.intersects(tumour, squares) & (fractions == 0))
    _, blocks = np.unique(positions[crossed] // (sides * _BLOCK), axis=0, return_inverse=True)
    for block in np.unique(blocks):
        rows = crossed[blocks.ravel() == block]
        near = tumour.intersection(shapely.box(*shapely.total_bounds(squares[rows])))
        fractions[rows] = shapely.area(shapely.intersection(near, squares[rows])) / sides.prod()
    return fractions


def marks_a_lesion(source: Source, groups: Mapping[str, str]) -> bool:
    """Whether these outlines or patch labels do. A faulty file is reported with its slide."""
    with suppress(BadSlideError):
        if source.path.lower().endswith(".npy"):
            return bool((np.asarray(read_npy(source.path)) == 1).any())
        return any(shape.tumour for shape in read_shapes(source.path, source.member, groups))
    return False


def label_patches(
    bag: StrPath,
    source: tuple[str, str | None],
    groups: Mapping[str, str],
    threshold: float,
    labels: StrPath,
    outlines: StrPath,
    origin: Sequence[float] | None = None,
    image: StrPath | None = None,
) -> None:
    """Write a slide's patch labels and resolved outlines, from a file and its member if a zip.

    If the source cannot be read, the labels have no rows, and their stamp has the reason. The
    scanned area's corner is `origin`, or else the bag's, or else that of the slide's `image`.
    """
    patches = read_bags(bag, features=False)
    origin = origin or Frame.of(patches.settings).origin or origin_of(image)
    tumour, fractions, reason, remarks = None, np.empty(0), "", Counter[str]()
    try:
        if source[0].lower().endswith(".npy"):
            fractions = _given_labels(source[0], patches)
        else:
            shapes = read_shapes(*source, groups, origin, remarks)
            tumour = resolve(shapes)
            fractions = _outlined_labels(tumour, patches)
            remarks += _strays(shapes, patches) if len(patches) else Counter()
    except BadSlideError as error:
        reason = str(error)
        _log.warning("This slide is bad: %s", reason)
    counted = ", ".join(f"{count} {what}" for what, count in remarks.items() if count)
    remark = f"of its outlines' shapes, {counted}" if counted else ""
    write_patch_labels(labels, outlines, fractions, tumour, threshold, reason, remark, origin)


def write_patch_labels(
    labels: StrPath,
    outlines: StrPath,
    fractions: NDArray[np.float64],
    tumour: BaseGeometry | None,
    threshold: float = 0.0,
    reason: str = "",
    remark: str = "",
    origin: Sequence[float] = (0, 0),
) -> None:
    frame = pd.DataFrame(
        {"tumour_fraction": fractions, "label": (fractions > threshold).astype(np.int8)}
    )
    details = {"reason": reason, "remark": remark, "threshold": threshold}
    write_frame(labels, frame, "patch labels", details)
    tumour = shapely.transform(tumour, lambda points: points - origin)  # as QuPath counts
    feature = {
        "type": "Feature",
        "geometry": None if tumour is None else shapely.geometry.mapping(tumour),
        "properties": {"objectType": "annotation", "classification": {"name": "Tumor"}},
        **stamp("outlines", origin=list(origin)),
    }
    write_text(outlines, json.dumps(feature))


def read_patch_labels(folder: StrPath, slide: str) -> pd.DataFrame:
    """`tumour_fraction` and `label`, in the order of the bag's rows. `folder` is the cohort's."""
    return read_frame(Path(folder, "patch_labels", slide_file(slide)), "patch labels")[0]


def read_tumour(folder: StrPath, slide: str) -> BaseGeometry | None:
    """The outlined tumour in level-0 pixels, or None if the slide has no outlines."""
    path = Path(folder, "outlines", f"{encode(slide)}.geojson")
    if not path.exists():
        return None
    feature = json.loads(path.read_bytes())
    origin = check_stamp(path, feature.get(KEY), "outlines").get("origin", (0, 0))
    if not feature["geometry"]:
        return None
    return shapely.transform(shapely.geometry.shape(feature["geometry"]), lambda xy: xy + origin)


def _boxes(positions: NDArray[np.int64], size: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(shapely.box(*positions.T, *(positions + size).T))


def _strays(shapes: Sequence[Shape], patches: Bags) -> Counter[str]:
    """The tumour shapes that label no patch. Many of them mean another scale or origin."""
    assert patches.positions is not None
    assert patches.step is not None
    tree = shapely.STRtree(_boxes(patches.positions, Frame.of(patches.settings).size(patches.step)))
    slide = shapely.box(0, 0, *patches.settings.get("dimensions", (1e12, 1e12)))
    areas = (shape.area for shape in shapes if shape.tumour and not shape.area.is_empty)
    return Counter(
        "off all patches" if slide.intersects(area) else "outside the slide"
        for area in areas
        if len(tree.query(area, "intersects")) == len(tree.query(area, "touches"))
    )


def _outlined_labels(tumour: BaseGeometry, patches: Bags) -> NDArray[np.float64]:
    if not len(patches):
        return np.empty(0)
    if patches.positions is None or patches.step is None:
        raise BadSlideError("it has outlines, but its patches have no positions. Add `coords`.")
    if patches.settings.get("step_unknown"):
        raise BadSlideError("the size of its only patch is unknown. Set the cohort's `patch_step`.")
    if (frame := Frame.of(patches.settings)).in_microns:
        raise BadSlideError(
            "its positions are in µm, and its outlines in pixels. Give the slide's µm per pixel as "
            "`mpp`, in the label table or in the cohort's settings."
        )
    return tumour_fractions(tumour, patches.positions, frame.size(patches.step))


def _given_labels(path: str, patches: Bags) -> NDArray[np.float64]:
    labels = np.asarray(read_npy(path)).ravel()
    count = len(patches.features)
    if count and (len(labels) != count or not np.isin(labels, (0, 1)).all()):
        raise BadSlideError(
            f"patch_labels/{Path(path).name} should hold a 0 or 1 for each of {count} patches. "
            "Write it again."
        )
    return labels[:count].astype(float)
