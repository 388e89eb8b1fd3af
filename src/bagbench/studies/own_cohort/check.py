"""The check picture of a slide: its tissue, its patches and its outlines over the thumbnail.

There is one for every slide, so it is drawn with Pillow, which starts far sooner than matplotlib.
"""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from bagbench.bags.frame import Frame
from bagbench.bags.store import read_bags
from bagbench.cohorts.truth import read_tumour
from bagbench.io.atomic import StrPath, atomic_path
from bagbench.io.formats import read_frame
from bagbench.report.glyphs import covered, house_font, spelled
from bagbench.report.privacy import without_paths
from bagbench.wsi.thumbnail import Thumbnail, read_thumbnail

Legend = Mapping[str, tuple[int, int, int]]

_LEGEND = {
    "tissue": (0, 158, 115),
    "patch": (0, 114, 178),
    "positive patch": (240, 228, 66),
    "outline": (0, 0, 0),
}
_SIDE = 1200  # pixels; smaller thumbnails are enlarged
_EMS = 45  # across a picture, which sets the size of its heading's letters
_NARROWEST_GRID = 10  # pixels between lines; a finer grid would hide the tissue


def draw_check(
    path: StrPath, slide: str, bag: StrPath, pictures: tuple[StrPath, StrPath], labels: str | None
) -> None:
    """`pictures` are the thumbnail and the tissue mask; `labels` is the file of patch labels."""
    patches = read_bags(bag, features=False)
    thumbnail, mask = map(read_thumbnail, pictures)
    zoom, size = _enlarged(thumbnail)
    image = thumbnail.image.resize(size)
    scale = zoom / thumbnail.downsample  # picture pixels in a level-0 pixel
    pen = ImageDraw.Draw(image, "RGBA")

    reason, positive = patches.settings.get("reason"), np.zeros(len(patches.features), bool)
    remarks, placing = [*patches.settings.get("remarks", ())], Frame.of(patches.settings)
    if labels is not None:
        frame, details = read_frame(labels, "patch labels")
        remarks.append(details.get("remark", ""))
        reason = reason or details["reason"]
        positive = frame["label"].to_numpy(bool) if len(frame) else positive
    if len(patches) and patches.positions is not None and patches.step is not None:
        _draw_patches(
            pen, placing.squared(patches.positions) * scale, patches.step * scale, positive
        )
    _draw_tissue(image, mask, scale)
    if labels is not None and (tumour := read_tumour(Path(labels).parents[1], slide)):
        for ring in shapely.get_rings(shapely.get_parts(tumour)):
            points = (placing.squared(shapely.get_coordinates(ring)) * scale).ravel().tolist()
            pen.line(points, _LEGEND["outline"], width=3, joint="curve")

    if reason:
        text = f"{slide} is bad: {reason}"
    else:
        mpp = patches.settings["mpp"]
        text = f"{slide}: {len(positive):,} patches of {(patches.step or 0) * mpp:.0f} µm"
        text += f", {positive.sum():,} positive" if labels else ", no outlines"
        text = "; ".join(filter(None, [text, *remarks]))
        _draw_scale_bar(pen, image.size, mpp / scale)
    write_check(path, image, text, _LEGEND)


def write_check(path: StrPath, image: Image.Image, text: str, legend: Legend) -> None:
    page = _with_heading(image, spelled(without_paths(text), covered(house_font())), legend)
    with atomic_path(path) as partial:
        page.save(partial, quality=88, subsampling=0)


def without_heading(check: Image.Image, thumbnail: Thumbnail) -> Image.Image:
    """A check picture without the text that names its slide. The legend stays."""
    _, (_, height) = _enlarged(thumbnail)
    em = check.width // _EMS
    top = check.height - height - round(1.5 * em) - em // 2
    return check.crop((0, top, check.width, check.height))


def _enlarged(thumbnail: Thumbnail) -> tuple[float, tuple[int, int]]:
    """The factor to enlarge by, and the new size. An unreadable slide's picture is one pixel."""
    width, height = thumbnail.image.size
    zoom = max(1.0, _SIDE / max(width, height))
    return zoom, (round(width * zoom), round(height * zoom) if width * height > 1 else 1)


def font_of(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(house_font(), size)


def _draw_patches(
    pen: ImageDraw.ImageDraw,
    corners: NDArray[np.floating],
    side: float,
    positive: NDArray[np.bool_],
) -> None:
    lines = side >= _NARROWEST_GRID
    for (x, y), marked in zip(corners.tolist(), positive.tolist(), strict=True):
        left, top = round(x), round(y)
        box = (left, top, max(left, round(x + side) - 1), max(top, round(y + side) - 1))
        if marked:
            pen.rectangle(box, fill=(*_LEGEND["positive patch"], 90 if lines else 170))
        if lines:
            pen.rectangle(box, outline=_LEGEND["patch"])
        elif not marked:  # a chequered tint still shows the grid
            dark = (round(x / side) + round(y / side)) % 2
            pen.rectangle(box, fill=(*_LEGEND["patch"], 35 + 45 * dark))


def _draw_tissue(image: Image.Image, mask: Thumbnail, scale: float) -> None:
    width, height = (max(1, round(side * mask.downsample * scale)) for side in mask.image.size)
    area = mask.image.convert("L").resize((width, height), Image.Resampling.BILINEAR)
    edge = area.point(lambda value: 255 * (value > 127)).filter(ImageFilter.FIND_EDGES)
    # The same as MaxFilter(3), which would take half the time of the whole picture.
    thick = edge.filter(ImageFilter.BoxBlur(1)).point(lambda value: 255 * (value > 0))
    image.paste(_LEGEND["tissue"], (0, 0, width, height), thick)


def _draw_scale_bar(pen: ImageDraw.ImageDraw, size: tuple[int, int], microns: float) -> None:
    """`microns` is the size of one pixel of the picture."""
    length = 10 ** math.floor(math.log10(size[0] * microns / 3))
    bottom = size[1] - 20
    pen.line([20, bottom, 20 + length / microns, bottom], "black", width=5)
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    pen.text(
        (20, bottom - 8), text, "black", font_of(20), "ld", stroke_width=2, stroke_fill="white"
    )


def _with_heading(image: Image.Image, text: str, legend: Legend) -> Image.Image:
    width = max(image.width, 720)
    em = width // _EMS
    lines, font = textwrap.wrap(text, 72), font_of(em)
    line_height = round(1.5 * em)
    top = line_height * (len(lines) + 1) + em
    page = Image.new("RGB", (width, top + image.height), "white")
    page.paste(image, ((width - image.width) // 2, top))
    pen = ImageDraw.Draw(page)
    for index, line in enumerate(lines):
        pen.text((em, em // 2 + index * line_height), line, "black", font)
    x, y = float(em), em // 2 + len(lines) * line_height
    for name, colour in legend.items():
        pen.rectangle((x, y, x + em, y + em), colour)
        pen.text((x + 1.4 * em, y), name, "#555555", font)
        x += font.getlength(name) + 3 * em
    return page
