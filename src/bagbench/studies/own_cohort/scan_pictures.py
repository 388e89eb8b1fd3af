"""A scan's slices as stored pictures, and its check picture."""

import math
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from bagbench.bags.store import read_bags, read_header
from bagbench.cohorts.scans.masks import lesion_in
from bagbench.config.cohorts import LesionValues
from bagbench.io.atomic import StrPath
from bagbench.io.formats import read_frame, write_frame
from bagbench.io.names import slide_file
from bagbench.io.sources import Source, opening
from bagbench.studies.own_cohort.check import font_of, write_check
from bagbench.volumes.encode import Files, slices_of
from bagbench.volumes.nifti import open_nifti
from bagbench.volumes.slices import Slices, Slicing
from bagbench.wsi.faults import BadSlideError

_LEGEND = {"positive slice": (240, 228, 66), "mask": (0, 229, 160)}
_WIDTH, _MOST = 1200, 48  # of a check picture, in pixels and in slices


def draw_scan(
    check: StrPath,
    stored: StrPath,
    name: str,
    files: Files,
    slicing: Slicing,
    labels: Sequence[int] = (),
    mask: Source | None = None,
    lesion_values: LesionValues = None,
    fault: str = "",
) -> None:
    """Write the check picture, and a picture of each slice, with the mask's outline."""
    pictures, remarks = list[Image.Image](), list[str]()
    try:
        slices = slices_of(files, slicing)
        pictures, remarks = pictures_of(slices, slicing), slices.remarks
        if mask:
            with opening() as opener:
                scan = open_nifti(mask, opener)
                areas = scan.voxels(slicing.plane, lambda v: lesion_in(v, lesion_values), bool)
            for at in np.flatnonzero(labels):
                _outline(pictures[at], Image.fromarray(areas[at].astype(np.uint8) * 255))
    except BadSlideError as error:
        fault = fault or str(error)
    write_frame(stored, pd.DataFrame({"jpeg": list(map(_jpeg, pictures))}, dtype=object), "slices")

    count = f"{sum(labels)} of them positive" if labels else "no slice labels"
    text = "; ".join([f"{name}: {len(pictures)} {slicing}, {count}", *remarks])
    shown = spread(len(pictures), labels, _MOST)
    sheet = montage([pictures[at] for at in shown], shown, labels, _WIDTH)
    write_check(check, sheet, f"{name} is bad: {fault}" if fault else text, _LEGEND)


def pictures_of(slices: Slices, slicing: Slicing) -> list[Image.Image]:
    """Without the margin that makes them square. A CT's windows are averaged into one grey."""
    left, top = ((slices.pixels.shape[1] - side) // 2 for side in slices.box)
    box = left, top, left + slices.box[0], top + slices.box[1]
    pictures = [Image.fromarray(pixels).crop(box) for pixels in slices.pixels]
    if len(slicing.windows) > 1:
        return [
            picture.convert("L", (1 / 3, 1 / 3, 1 / 3, 0)).convert("RGB") for picture in pictures
        ]
    return pictures


def is_scan(folder: Path, bag: str) -> bool:
    """Whether a bag is of a scan's slices. `folder` is that of the cohort that owns it."""
    path = folder / "bags" / slide_file(bag)
    return path.exists() and "scan_slices" in read_header(path).settings


def slice_pictures(folder: Path, bag: str, numbers: Iterable[int]) -> list[Image.Image]:
    """The slices of a bag's scan that have these `x`. Imported features have none."""
    if not (scan := read_header(folder / "bags" / slide_file(bag)).settings.get("scan")):
        return []
    jpegs = read_frame(folder / "slices" / slide_file(scan), "slices")[0]["jpeg"]
    return [Image.open(BytesIO(jpegs[at])) for at in numbers if at < len(jpegs)]


def bag_picture(folder: Path, bag: str, most: int = 9) -> Image.Image:
    """A few of a bag's slices, for the contact sheet."""
    positions = read_bags(folder / "bags" / slide_file(bag), features=False).positions
    assert positions is not None
    numbers = positions[spread(len(positions), (), most), 0].tolist()
    return montage(slice_pictures(folder, bag, numbers), numbers, (), 600)


def spread(count: int, labels: Sequence[int], most: int) -> list[int]:
    """Evenly spaced slices. If none is positive, the nearest gives way to one that is."""
    shown = np.linspace(0, count - 1, min(count, most)).round().astype(int)
    if count and any(labels) and not any(labels[at] for at in shown):
        positive = np.flatnonzero(labels)[sum(labels) // 2]
        shown[np.abs(shown - positive).argmin()] = positive
    return list(shown.tolist())


def montage(
    pictures: Sequence[Image.Image], numbers: Sequence[int], labels: Sequence[int], width: int
) -> Image.Image:
    """Numbered slices in rows. `labels` are by number, and a positive slice gets a frame."""
    if not pictures:
        return Image.new("RGB", (width, 1), "white")
    columns = math.ceil(math.sqrt(len(pictures)))
    side = width // columns
    tall = max(24, min(side, round(side * pictures[0].height / pictures[0].width)))
    sheet = Image.new("RGB", (width, tall * math.ceil(len(pictures) / columns)))
    pen = ImageDraw.Draw(sheet)
    for index, (picture, number) in enumerate(zip(pictures, numbers, strict=False)):
        left, top = index % columns * side, index // columns * tall
        sheet.paste(ImageOps.pad(picture, (side, tall)), (left, top))
        if labels and labels[number]:
            box = left, top, left + side - 1, top + tall - 1
            pen.rectangle(box, outline=_LEGEND["positive slice"], width=3)
        ink: dict[str, Any] = {"fill": "white", "stroke_width": 1, "stroke_fill": "black"}
        pen.text((left + 6, top + 4), str(number), font=font_of(max(14, side // 10)), **ink)
    return sheet


def _outline(picture: Image.Image, area: Image.Image) -> None:
    inside = area.resize(picture.size, Image.Resampling.BOX).point(lambda value: 255 * (value > 0))
    around = inside.filter(ImageFilter.BoxBlur(1)).point(lambda value: 255 * (value > 0))
    picture.paste(_LEGEND["mask"], mask=ImageChops.subtract(around, inside))


def _jpeg(picture: Image.Image) -> bytes:
    picture.save(data := BytesIO(), "JPEG", quality=88, subsampling=0)
    return data.getvalue()
