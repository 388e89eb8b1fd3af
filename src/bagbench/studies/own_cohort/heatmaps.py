"""For each slide that a model has predicted: a picture, GeoJSON for QuPath, and its top patches."""

import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL.Image import Image

from bagbench.cohorts.listing import read_slides
from bagbench.config.registry import label_of
from bagbench.config.slides import Heatmaps
from bagbench.io.atomic import StrPath, write_text
from bagbench.io.csv import write_csv
from bagbench.io.formats import stamp
from bagbench.io.names import encode
from bagbench.io.progress import Progress
from bagbench.report.scene import Scene, add_colour_bar, colour_scale
from bagbench.report.style import drawing
from bagbench.scoring.answer import by_validation
from bagbench.scoring.maps import SCORE, SlideMaps, read_maps
from bagbench.scoring.measures import MAPS
from bagbench.scoring.predictions import read_predictions
from bagbench.tasks import task_of
from bagbench.tasks.base import CLASS_MAP
from bagbench.wsi.reader import SlideReader, origin_of

_PATCHES_ACROSS, _PATCH_PIXELS, _FEWEST_PIXELS = 8, 224, 24

_log = logging.getLogger(__name__)


class Run(NamedTuple):
    model: str
    fold: int
    slides: StrPath
    patches: StrPath


def write_heatmaps(
    folder: StrPath,
    runs: Sequence[Run],
    slide_table: StrPath,
    cohort_folder: Path,
    images: Mapping[str, StrPath],
    origins: Mapping[str, Sequence[float]],
    settings: Heatmaps,
) -> None:
    """A slide comes from the first fold that tests it, by that fold's chosen model.

    `cohort_folder` is that of the cohort that owns the bags. `images` are the slides whose pixels
    are at hand. Without positions, only the list is written.
    `origins` are the corners of the scanned areas, where the label table states them.
    """
    slides = {row["slide_id"]: row for row in read_slides(slide_table).to_dict("records")}
    tops, progress = [], Progress(len(slides), "slide")
    for name, verdict, maps in islice(_tested(runs), settings.slides):
        ranking = np.argsort(-maps.values[SCORE], kind="stable")
        top = _listed(name, maps, ranking[: settings.top])
        tops.append(top)
        if maps.positions is not None and maps.step is not None:
            scene = Scene.of(cohort_folder, slides[name], maps.positions, maps.step, maps.frame)
            known = f" ({slides[name]['label_name']})" if slides[name]["label_name"] else ""
            title = f"{name}{known}. {verdict}"
            pixels = _read_patches(images.get(name), top, scene)
            _draw(Path(folder, f"{encode(name)}.png"), title, scene, maps, top, pixels)
            if maps.frame.in_microns:
                _log.warning(
                    "%s gets no GeoJSON, as its positions are in µm. Give its `mpp`.", name
                )
            else:
                origin = origins.get(name) or maps.frame.origin or origin_of(images.get(name))
                shapes = geojson(maps, ranking[: settings.tiles], ranking[: settings.top], origin)
                write_text(Path(folder, f"{encode(name)}.geojson"), json.dumps(shapes))
        progress.advance()
    listing = pd.concat(tops or [pd.DataFrame(columns=["slide_id", "rank", "patch", SCORE])])
    write_csv(Path(folder, "top_patches.csv"), listing.sort_values(["slide_id", "rank"]))


def _chosen(runs: Sequence[Run]) -> Iterator[tuple[Run, dict[str, SlideMaps]]]:
    """For each fold, the best by validation of the models that score patches."""
    for fold in sorted({run.fold for run in runs}):
        rivals = [run for run in runs if run.fold == fold]
        if len(rivals) > 1:
            details = [read_predictions(run.slides)[1] for run in rivals]
            scores = pd.DataFrame(own["choice"] for own in details)
            scores["model"] = [run.model for run in rivals]
            rivals = [rivals[at] for at in by_validation(scores, task_of(details[0])).index]
        for run in rivals:
            if SCORE in next(iter((maps := read_maps(run.patches)).values())).values:
                yield run, maps
                break
        else:
            _log.warning("%s scores no patch, so it has no heatmap.", rivals[0].model)
            return


def _tested(runs: Sequence[Run]) -> Iterator[tuple[str, str, SlideMaps]]:
    seen = set()
    for run, maps in _chosen(runs):
        frame, details = read_predictions(run.slides)
        if "part" in frame:
            frame = frame.query("part == 'test'")
        task = task_of(details)
        slides = frame.assign(verdict=task.verdicts(frame)).explode("slide_id")
        for name, verdict in zip(slides["slide_id"], slides["verdict"], strict=True):
            if name not in seen:
                seen.add(name)
                yield name, f"{label_of(run.model, task)}: {verdict}", maps[name]


def _listed(name: str, maps: SlideMaps, rows: Any) -> pd.DataFrame:
    """`patch` is the row in the slide's bag."""
    places = {} if maps.positions is None else dict(zip("xy", maps.positions[rows].T, strict=True))
    values = {kind: column[rows] for kind, column in maps.values.items()}
    ranks = np.arange(len(rows)) + 1
    return pd.DataFrame({"slide_id": name, "rank": ranks, "patch": rows, **places, **values})


def _read_patches(image: StrPath | None, top: pd.DataFrame, scene: Scene) -> list[Image]:
    """From the slide, or else from a picture that is sharp enough, as one made of tiles is."""
    corners, picture = scene.positions[top["patch"]], scene.thumbnail
    if image is not None:
        with SlideReader(image) as scan:
            return [scan.read(x, y, scene.step, _PATCH_PIXELS) for x, y in corners.tolist()]
    if picture is None or scene.step / picture.downsample < _FEWEST_PIXELS:
        return []
    boxes = np.hstack([corners, corners + scene.step]) - np.tile(picture.origin, 2)
    return [picture.image.crop(tuple(box)) for box in (boxes / picture.downsample).tolist()]


def _draw(
    path: Path, title: str, scene: Scene, maps: SlideMaps, top: pd.DataFrame, pixels: list[Image]
) -> None:
    scaled = maps.scaled()
    classes = {k: f"For {k.removeprefix(CLASS_MAP)}" for k in scaled if k.startswith(CLASS_MAP)}
    kinds = classes or {kind: name for kind, name in MAPS.items() if kind in scaled}
    across = 2 if len(kinds) < 4 else 4
    heights = [math.ceil((1 + len(kinds)) / across) * (5.7 / across * scene.aspect + 0.25)]
    strips = math.ceil(len(pixels) / _PATCHES_ACROSS)
    heights += [1.05 * strips] if pixels else []
    with drawing([path], top, sum(heights) + 0.3) as figure:
        figure.suptitle(title, fontweight="bold")
        parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        grid = parts[0].subplots(math.ceil((1 + len(kinds)) / across), across).ravel()
        scene.draw(grid[0], None)
        grid[0].set_title("Slide and top patches")
        for rank, (x, y) in zip(top["rank"], scene.positions[top["patch"]], strict=True):
            badge = {"boxstyle": "circle,pad=0.15", "color": "white", "alpha": 0.8, "linewidth": 0}
            centre = x + scene.step / 2, y + scene.step / 2
            grid[0].text(*centre, rank, fontsize=6, ha="center", va="center", bbox=badge)
        for axes in grid[1 + len(kinds) :]:
            axes.set_axis_off()
        for axes, kind in zip(grid[1:], kinds, strict=False):
            scene.draw(axes, scaled[kind], kind)
            add_colour_bar(parts[0], axes, kind)
            says_scaled = across == 2 and (kind != SCORE or not maps.absolute)
            axes.set_title(f"{kinds[kind]}, scaled to this slide" if says_scaled else kinds[kind])
        for index, patch in enumerate(pixels):
            axes = parts[1].add_subplot(strips, _PATCHES_ACROSS, index + 1, xticks=[], yticks=[])
            axes.imshow(patch)
            axes.set_title(f"{index + 1}: {top[SCORE].iloc[index]:.2g}")
            axes.set_axis_off()


def geojson(maps: SlideMaps, tiles: Any, top: Any, origin: Sequence[float]) -> dict[str, Any]:
    """The rows `tiles` as QuPath's tiles, measured and coloured, and `top` as annotations.

    QuPath counts from `origin`, the corner of the scanned area.
    """
    assert maps.positions is not None
    assert maps.step is not None
    positions, (width, height) = maps.positions - origin, maps.frame.size(maps.step).tolist()
    colours = colour_scale(SCORE).to_rgba(maps.scaled()[SCORE], bytes=True)[:, :3]

    def feature(row: int, **properties: Any) -> dict[str, Any]:
        x, y = positions[row].tolist()
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]
        measurements = {kind: float(f"{values[row]:.5g}") for kind, values in maps.values.items()}
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [ring]},
            "properties": {**properties, "measurements": measurements},
        }

    features = [feature(row, objectType="tile", color=colours[row].tolist()) for row in tiles]
    features += [
        feature(row, objectType="annotation", name=f"top {rank}") for rank, row in enumerate(top, 1)
    ]
    return {
        "type": "FeatureCollection",
        "features": features,
        **stamp("heatmap", origin=list(origin)),
    }
