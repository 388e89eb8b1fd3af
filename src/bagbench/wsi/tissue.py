"""Finding the tissue on a slide, and covering it with one grid of patches."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from bagbench.config.encoding import Tiling
from bagbench.wsi import stain
from bagbench.wsi.faults import MAX_PATCHES, BadSlideError
from bagbench.wsi.masks import read_mask
from bagbench.wsi.reader import SlideReader
from bagbench.wsi.thumbnail import Thumbnail

MAX_SIDE_MM = 150  # a large-format glass slide is 76 mm long

_MASK_MPP = 16.0  # CLAM's 64× down, and its filter sizes at that scale
_MEDIAN, _CLOSING = 7, 4
_PEN, _DOUBT = 0.01, 0.2  # shares of the tissue from which a slide gets a remark
_THUMBNAIL_SIDE = 2048  # pixels, or the mask's own size if that is larger


class Tissue(NamedTuple):
    thumbnail: Thumbnail
    mask: Thumbnail
    remarks: list[str]  # on what the mask may have got wrong, each with the setting that mends it


def find_tissue(
    scan: SlideReader, mpp: float, tiling: Tiling, own_mask: str | None = None
) -> Tissue:
    longest = max(scan.width, scan.height)
    if longest * mpp > MAX_SIDE_MM * 1000:
        raise BadSlideError(
            f"at {mpp:g} µm/px it is {longest * mpp / 1000:,.0f} mm long, and the limit is "
            f"{MAX_SIDE_MM} mm. Check its `mpp`."
        )
    coarse = 2 ** max(0, round(math.log2(_MASK_MPP / mpp)))
    fine = min(coarse, 2 ** max(0, math.ceil(math.log2(longest / _THUMBNAIL_SIDE))))
    overview = scan.overview(fine)
    picture = overview.reduce(coarse // fine)
    pixel_area = (coarse * mpp / 1000) ** 2  # mm²

    def whole(stained: NDArray[np.bool_]) -> NDArray[np.bool_]:
        # Thresholding a median is the same as a majority vote among thresholded pixels.
        mask = ndimage.uniform_filter(stained.astype(np.float32), _MEDIAN) > 0.5
        mask = ndimage.grey_closing(mask, _CLOSING)
        pieces, _ = ndimage.label(mask)
        return np.asarray(
            mask & (np.bincount(pieces.ravel()) * pixel_area >= tiling.min_area)[pieces]
        )

    ink, against_glass = stain.ink(picture), stain.against_glass(picture)
    adapted = whole(against_glass)
    if own_mask:
        mask = read_mask(own_mask, scan, picture.size, coarse)
    else:
        stained = (
            against_glass
            if tiling.saturation == "auto"
            else stain.above(picture, tiling.saturation)
        )
        mask = whole(stained & ~ndimage.binary_dilation(ink) if tiling.ink == "drop" else stained)
    if own_mask and tiling.ink == "drop":
        mask &= ~ndimage.binary_dilation(ink)
    remarks = _remarks(mask, adapted, ink, tiling, bool(own_mask))
    return Tissue(Thumbnail(overview, fine), Thumbnail(Image.fromarray(mask), coarse), remarks)


def _remarks(
    mask: NDArray[Any], adapted: NDArray[Any], ink: NDArray[Any], tiling: Tiling, is_own: bool
) -> list[str]:
    """`adapted` is what `saturation: auto` finds. A few pixels at its edge do not count."""
    near_mask, near_adapted = (ndimage.maximum_filter(area, _MEDIAN) for area in (mask, adapted))
    pen = ndimage.binary_opening(mask & ink, iterations=2).sum() / max(1, mask.sum())
    glass = (mask & ~near_adapted).sum() / max(1, mask.sum())
    missed = (adapted & ~near_mask & ~ink).sum() / max(1, adapted.sum())
    found = []
    if pen > _PEN and tiling.ink != "drop":
        found.append(f"{pen:.0%} of its tissue looks like pen marks: see `tiling.ink: drop`")
    if is_own and glass > 0.5:
        found.append(f"{glass:.0%} of its mask lies on glass: in `masks`, tissue must be above 0")
    elif not is_own and tiling.saturation != "auto":
        doubts = {
            "of its tissue looks like tinted glass": glass,
            "of the tissue is too faint to be found": missed,
        }
        found += [
            f"{share:.0%} {what}: see `tiling.saturation: auto`"
            for what, share in doubts.items()
            if share > _DOUBT
        ]
    return found


def lay_grid(mask: Thumbnail, step: int, min_coverage: float) -> NDArray[np.int64]:
    """Level-0 corners (x, y) of the patches with enough tissue, row by row."""
    side = step / mask.downsample
    tissue = np.asarray(mask.image, np.float32)
    too_many = BadSlideError(
        f"it has over {MAX_PATCHES:,} patches. Check its `mpp`, or raise `tiling.mpp`."
    )
    if tissue.sum() > MAX_PATCHES * side**2 or tissue.size > 100 * MAX_PATCHES * side**2:
        raise too_many
    rows, columns = (math.ceil(length / side) for length in tissue.shape)
    padded = Image.fromarray(np.pad(tissue, (0, math.ceil(side) + 1)))
    box = (0, 0, columns * side, rows * side)
    coverage = np.asarray(padded.resize((columns, rows), Image.Resampling.BOX, box))
    row, column = np.nonzero(coverage >= min_coverage - 1e-6)
    if len(row) > MAX_PATCHES:
        raise too_many
    if not len(row):
        raise BadSlideError(
            "no tissue was found. Look at its check picture; for pale tissue, set `saturation` "
            "to `auto` or lower it, in `tiling` or in the cohort's `overrides`."
        )
    return np.stack([column, row], axis=1).astype(np.int64) * step
