"""For each slide that a model has predicted: a picture, GeoJSON for QuPath, and its top patches."""

import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bagbench.cohorts.listing import read_slides
from bagbench.config.registry import label_of
from bagbench.config.slides import Heatmaps
from bagbench.io.atomic import StrPath, write_text
from bagbench.io.csv import write_csv
from bagbench.io.formats import stamp
from bagbench.io.names import encode
from bagbench.io.progress import Progress
from bagbench.report.scene import add_colour_bar, colour_scale, map_titles
from bagbench.report.style import drawing
from bagbench.scoring.answer import by_validation
from bagbench.scoring.maps import SCORE, SlideMaps, read_maps
from bagbench.scoring.predictions import for_people, read_predictions
from bagbench.studies.own_cohort.pictures import Pictures, Tiles, pictures_of
from bagbench.studies.own_cohort.review import write_pictures
from bagbench.studies.own_cohort.scan_figure import draw_stored_scan, laid_out
from bagbench.studies.own_cohort.scan_pictures import is_scan
from bagbench.tasks import task_of
from bagbench.tasks.base import CLASS_MAP

_PATCHES_ACROSS = 8

_log = logging.getLogger(__name__)


class Run(NamedTuple):
    model: str
    fold: int
    slides: StrPath
    patches: StrPath = ""


def write_heatmaps(
    folder: StrPath,
    runs: Sequence[Run],
    slide_table: StrPath,
    cohort_folder: Path,
    images: Mapping[str, StrPath],
    origins: Mapping[str, Sequence[float]],
    settings: Heatmaps,
    tiles: Tiles | None = None,
    review: bool = False,
) -> None:
    """A slide comes from the first fold that tests it, by that fold's chosen model.

    `cohort_folder` is that of the cohort that owns the bags. `images` and `tiles` have the pixels
    at hand. Without positions, only the list is written. `review` adds that page's pictures.
    `origins` are the corners of the scanned areas, where the label table states them.
    """
    slides = {row["slide_id"]: row for row in read_slides(slide_table).to_dict("records")}
    tops, progress = [], Progress(len(slides), "slide")
    for name, model, verdict, maps in _mapped(runs, settings.slides):
        progress.advance()
        ranking = np.argsort(-maps.values[SCORE], kind="stable")
        tops.append(top := _listed(name, maps, ranking[: settings.top]))
        if maps.positions is None:
            continue
        each = min(settings.top, math.ceil(len(ranking) / 2))
        ends = {"highest": ranking[:each].tolist(), "lowest": ranking[each:][::-1][:each].tolist()}
        rows = sorted({*top["patch"], *(ends["lowest"] if review else ())})
        known = f" ({slides[name]['label_name']})" if slides[name]["label_name"] else ""
        title, file = f"{name}{known}. {model}: {verdict}", Path(folder, f"{encode(name)}.png")
        if is_scan(cohort_folder, name):
            draw_stored_scan(
                file, title, maps, top["patch"].to_numpy(), cohort_folder, slides[name]
            )
            if review:
                write_pictures(folder, name, laid_out(cohort_folder, name, maps, rows), ends, model)
            continue
        image = images.get(name) or tiles or {}
        pictures = pictures_of(cohort_folder, slides[name], maps, rows, image)
        if pictures.remark:
            _log.warning("%s: %s", name, pictures.remark)
        if review:
            write_pictures(folder, name, pictures, ends, model)
        _draw(file, title, pictures, top)
        if pictures.maps.frame.in_microns:
            _log.warning("%s gets no GeoJSON, as its positions are in µm. Give its `mpp`.", name)
        else:
            origin = origins.get(name) or maps.frame.origin or pictures.origin
            shapes = geojson(pictures.maps, ranking[: settings.tiles], top["patch"], origin)
            write_text(Path(folder, f"{encode(name)}.geojson"), json.dumps(shapes))
    listing = pd.concat(tops or [pd.DataFrame(columns=["slide_id", "rank", "patch", SCORE])])
    write_csv(Path(folder, "top_patches.csv"), listing.sort_values(["slide_id", "rank"]))


def worst_first(runs: Sequence[Run]) -> pd.DataFrame:
    """Each slide as the chosen model of the first fold that tests it answers it."""
    chosen = (_ranked(runs, fold)[0] for fold in sorted({run.fold for run in runs}))
    slides = pd.concat(map(_answers, chosen)).drop_duplicates("slide_id")
    if "error" not in slides:  # new slides stay in their order
        return slides
    return slides.sort_values("error", ascending=False, kind="stable")


def _ranked(runs: Sequence[Run], fold: int) -> list[Run]:
    """One fold's runs, the best by validation first."""
    if len(rivals := [run for run in runs if run.fold == fold]) == 1:
        return rivals
    details = [read_predictions(run.slides)[1] for run in rivals]
    scores = pd.DataFrame(own["choice"] for own in details).assign(model=[r.model for r in rivals])
    return [rivals[at] for at in by_validation(scores, task_of(details[0])).index]


def _answers(run: Run) -> pd.DataFrame:
    """A row for each test slide or new slide. `bag` is its `slide_id` in `predictions.csv`."""
    frame, details = read_predictions(run.slides)
    task = task_of(details)
    if "part" in frame:
        frame = task.errors(frame.query("part == 'test'"))
    frame = frame.assign(model=run.model, fold=run.fold, by=label_of(run.model, task))
    bags = for_people(frame, task)["slide_id"]
    doubts = np.where(frame.get("unfamiliar", False), ", but it is unlike the training bags", "")
    verdicts = np.strings.add(task.verdicts(frame), doubts)
    return frame.assign(verdict=verdicts, bag=bags).explode("slide_id")


def _mapped(runs: Sequence[Run], limit: int | None) -> Iterator[tuple[str, str, str, SlideMaps]]:
    """The worst errors, each with the name, verdict and maps of the best model that has maps."""
    slides = worst_first(runs)[:limit]
    for fold in sorted(set(slides["fold"])):
        for run in (rivals := _ranked(runs, fold)):
            if SCORE in next(iter((maps := read_maps(run.patches)).values())).values:
                break
        else:
            _log.warning("%s scores no patch, so it has no heatmap.", rivals[0].model)
            return
        own = slides.loc[slides["fold"] == fold, ["slide_id"]].merge(_answers(run))
        for name, model, verdict in own[["slide_id", "by", "verdict"]].to_numpy():
            yield name, model, verdict, maps[name]


def _listed(name: str, maps: SlideMaps, rows: Any) -> pd.DataFrame:
    """`patch` is the row in the slide's bag."""
    places = {} if maps.positions is None else dict(zip("xy", maps.positions[rows].T, strict=True))
    values = {kind: column[rows] for kind, column in maps.values.items()}
    ranks = np.arange(len(rows)) + 1
    return pd.DataFrame({"slide_id": name, "rank": ranks, "patch": rows, **places, **values})


def _draw(path: Path, title: str, pictures: Pictures, top: pd.DataFrame) -> None:
    scene, maps = pictures.scene, pictures.maps
    scaled, pixels = (
        maps.scaled(),
        [pictures.patches[row] for row in top["patch"] if pictures.patches],
    )
    titles = map_titles(scaled)
    kinds = {kind: name for kind, name in titles.items() if kind.startswith(CLASS_MAP)} or titles
    across = 2 if len(kinds) < 4 else 4
    heights = [math.ceil((1 + len(kinds)) / across) * (5.7 / across * scene.aspect + 0.25)]
    strips = math.ceil(len(pixels) / _PATCHES_ACROSS)
    heights += [1.05 * strips] if pixels else []
    with drawing([path], top, sum(heights) + 0.3, note=pictures.remark) as figure:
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
