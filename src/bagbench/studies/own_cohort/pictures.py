"""Where the pixels of one slide's heatmap and review come from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from bagbench.bags.frame import Frame
from bagbench.bags.store import read_header
from bagbench.cohorts.inventory import Source
from bagbench.cohorts.tiles.listing import read_tile
from bagbench.io.atomic import StrPath
from bagbench.io.names import slide_file
from bagbench.io.sources import opening
from bagbench.report.scene import Scene
from bagbench.scoring.maps import SlideMaps
from bagbench.wsi.faults import BadSlideError
from bagbench.wsi.reader import SlideReader
from bagbench.wsi.thumbnail import Thumbnail

Tiles = Mapping[tuple[str, int, int], Source]  # by their slide, x and y
Row = Mapping[Any, Any]  # of `slides.csv`

_LONGEST, _FEWEST_PIXELS = 2048, 24  # of a picture, and of a patch that is cut from a thumbnail
_WHITE, _GREY = 200, 10  # glass is brighter than the first, with channels closer than the second


@dataclass(frozen=True)
class Pictures:
    maps: SlideMaps  # in the image's level-0 pixels, if there is an image that fits
    scene: Scene
    patches: Mapping[int, Image] = field(default_factory=dict)  # by their rows in the bag
    origin: tuple[float, float] = (0, 0)  # of the image's scanned area
    remark: str = ""  # why its image is left out, or in doubt


def pictures_of(
    folder: Path, slide: Row, maps: SlideMaps, rows: Sequence[int], image: StrPath | Tiles
) -> Pictures:
    """With the patches in `rows` of the bag. A slide without any pixels has no tiles as `image`."""
    assert maps.positions is not None
    assert maps.step is not None
    found = Pictures(maps, Scene.of(folder, slide, maps.positions, maps.step, maps.frame))
    if isinstance(image, Mapping):
        return replace(found, patches=_from_tiles(slide["slide_id"], found.scene, rows, image))
    try:
        with SlideReader(image) as scan:
            own = found if found.scene.thumbnail else _imported(folder, slide, found, scan)
            side = own.maps.frame.side or own.scene.step
            corners = own.scene.positions[rows] - (side - own.scene.step) / 2
            size = min(max(1, round(side)), _LONGEST)
            pixels = (scan.read(x, y, side, size) for x, y in corners)
            patches = dict(zip(rows, pixels, strict=True))
            return replace(own, patches=patches, origin=(scan.bounds[0], scan.bounds[1]))
    except BadSlideError as error:
        return replace(found, remark=f"Its image is left out: {error}")


def _from_tiles(name: str, scene: Scene, rows: Sequence[int], tiles: Tiles) -> dict[int, Image]:
    """The tiles themselves, or else pieces of a thumbnail that is sharp enough."""
    corners, picture = scene.positions[rows], scene.thumbnail
    if tiles:
        with opening() as opener:
            read = [read_tile(tiles[name, x, y], opener) for x, y in corners.tolist()]
        return {row: tile for row, tile in zip(rows, read, strict=True) if tile and all(read)}
    if picture is None or scene.step / picture.downsample < _FEWEST_PIXELS:
        return {}
    boxes = np.hstack([corners, corners + scene.step]) - np.tile(picture.origin, 2)
    pieces = (picture.image.crop(tuple(box)) for box in (boxes / picture.downsample).tolist())
    return dict(zip(rows, pieces, strict=True))


def _imported(folder: Path, slide: Row, bare: Pictures, scan: SlideReader) -> Pictures:
    """Positions that came in µm become pixels by the image's own scale, if it states one."""
    mpp = slide["mpp"] if slide["mpp"] > 0 else scan.mpp  # it is 1 for positions in µm
    maps, bag, scale = bare.maps, folder / "bags" / slide_file(slide["slide_id"]), np.ones(2)
    came_in_microns = bag.exists() and "in_microns" in read_header(bag).settings
    if scan.mpp and (maps.frame.in_microns or came_in_microns):
        scale, mpp = mpp / np.array([scan.mpp, scan.mpp * scan.aspect]), scan.mpp
    elif maps.frame.in_microns:
        raise BadSlideError("it states no scale, and the positions are in µm. Give its `mpp`.")
    frame = Frame(maps.frame.side and maps.frame.side * scale[0], scan.aspect, maps.frame.origin)
    positions = np.rint(scale * np.array(maps.positions)).astype(np.int64)
    step, within = scale[0] * bare.scene.step, positions - scan.bounds[:2]
    if count := ((within >= scan.bounds[2:]) | (within <= -frame.size(step))).any(axis=1).sum():
        raise BadSlideError(
            f"{count} of the {len(positions)} patches lie outside it. Give the slide that the "
            "features were made from, at its full size."
        )
    maps = replace(maps, positions=positions, step=step, frame=frame)
    shrink = 2 ** max(0, math.ceil(math.log2(max(scan.width, scan.height) / _LONGEST)))
    thumbnail = Thumbnail(scan.overview(shrink), shrink)
    scene = replace(Scene.of(folder, slide, positions, step, frame), thumbnail=thumbnail, mpp=mpp)
    return Pictures(maps, scene, remark=_doubt(scene, thumbnail, scan.mpp))


def _doubt(scene: Scene, thumbnail: Thumbnail, mpp: float | None) -> str:
    """Why an image that holds all the patches may still not be theirs."""
    shrink = max(1, int(scene.step / thumbnail.downsample / 2))
    means = np.asarray(thumbnail.image.reduce(shrink))
    centres = (scene.positions + scene.step / 2) // (shrink * thumbnail.downsample)
    x, y = centres.astype(int).clip(0, np.subtract(means.shape[1::-1], 1)).T
    glass = ((means[y, x].min(axis=1) > _WHITE) & (np.ptp(means[y, x], axis=1) < _GREY)).mean()
    if glass > 0.5:
        return f"{glass:.0%} of its patches lie on bare glass. Check its image and its positions."
    if scene.mpp and mpp and not math.isclose(scene.mpp, mpp, rel_tol=0.05):
        return f"Its image states {mpp:.3g} µm/px, and not {scene.mpp:.3g}. Check its `mpp`."
    return ""
