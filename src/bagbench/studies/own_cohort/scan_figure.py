"""A model's score along a scan, beside its top slices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import ImageOps
from PIL.Image import Image

from bagbench.cohorts.truth import read_patch_labels
from bagbench.io.atomic import StrPath
from bagbench.report.scene import Scene
from bagbench.report.style import CLASS_COLOURS, GROUP_COLOURS, OUTLINE_COLOUR, drawing
from bagbench.scoring.maps import SCORE, SlideMaps
from bagbench.studies.own_cohort.pictures import Pictures
from bagbench.studies.own_cohort.scan_pictures import montage, slice_pictures
from bagbench.tasks.base import CLASS_MAP
from bagbench.wsi.thumbnail import Thumbnail

_ACROSS = 4
_SLICE, _SHEET = 256, 4096  # the most pixels across each


def laid_out(folder: Path, bag: str, maps: SlideMaps, rows: Sequence[int]) -> Pictures:
    """For the review page: the slices side by side, as if they were a slide's patches."""
    assert maps.positions is not None
    numbers = maps.positions[:, 0].tolist()
    columns = math.ceil(math.sqrt(len(numbers)))
    side = min(_SLICE, _SHEET // columns)
    scene = Scene(side * np.stack(np.divmod(np.arange(len(numbers)), columns)[::-1], axis=1), side)
    if not (slices := slice_pictures(folder, bag, numbers)):
        return Pictures(
            maps, scene, remark="Each square is a slice. There are no pictures of them."
        )
    sheet = montage(
        [ImageOps.pad(one, (side, side)) for one in slices], numbers, (), side * columns
    )
    scene = replace(scene, thumbnail=Thumbnail(sheet, 1))
    return Pictures(maps, scene, {row: slices[row] for row in rows})


def draw_stored_scan(
    path: StrPath, title: str, maps: SlideMaps, top: Any, folder: Path, bag: Mapping[Any, Any]
) -> None:
    """From the folder of the cohort that owns the bags, and the bag's row of `slides.csv`."""
    assert maps.positions is not None
    name, is_outlined = bag["slide_id"], bag["localisation"] in ("outlined", "partial")
    labels = read_patch_labels(folder, name)["label"].to_numpy() if is_outlined else None
    pictures = slice_pictures(folder, name, maps.positions[top, 0].tolist())
    draw_along_scan(path, title, maps, top, pictures, labels)


def draw_along_scan(
    path: StrPath,
    title: str,
    maps: SlideMaps,
    top: Any,
    pictures: Sequence[Image] = (),
    labels: NDArray[Any] | None = None,
) -> None:
    """`top` are rows of the bag, the highest first, and `pictures` show those slices.

    The head is at the top, as in a standing patient.
    """
    assert maps.positions is not None
    numbers, scores = maps.positions[:, 0], maps.values[SCORE]
    classes = {
        k: f"For {k.removeprefix(CLASS_MAP)}" for k in maps.values if k.startswith(CLASS_MAP)
    }
    rows = math.ceil(len(pictures) / _ACROSS)
    with drawing([path], pd.DataFrame(), max(2.9, 1.35 * rows + 0.3)) as figure:
        figure.suptitle(title, fontweight="bold")
        grid = figure.add_gridspec(max(rows, 1), 1 + _ACROSS, width_ratios=[1.7] + [1] * _ACROSS)
        axes = figure.add_subplot(grid[:, 0] if pictures else grid[:, :])
        for index, number in enumerate(numbers[labels == 1] if labels is not None else ()):
            shade: dict[str, Any] = {"color": OUTLINE_COLOUR, "alpha": 0.25, "linewidth": 0}
            axes.axhspan(number - 0.5, number + 0.5, label=None if index else "Positive", **shade)
        axes.plot(scores, numbers, color=CLASS_COLOURS[0], label="Score" if classes else None)
        for index, (kind, name) in enumerate(classes.items(), start=1):
            colour = GROUP_COLOURS[index % len(GROUP_COLOURS)]
            axes.plot(maps.values[kind], numbers, color=colour, linewidth=0.7, label=name)
        axes.plot(scores[top], numbers[top], "o", color=CLASS_COLOURS[0], clip_on=False)
        axes.set(xlabel="Score", ylabel="Slice", ylim=(numbers.min() - 0.5, numbers.max() + 0.5))
        axes.set_xlim(min(0, axes.get_xlim()[0]), 1 if maps.absolute else None)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize=6, frameon=True)
        for index, (picture, row) in enumerate(zip(pictures, top, strict=False)):
            axes = figure.add_subplot(grid[index // _ACROSS, 1 + index % _ACROSS])
            axes.imshow(np.asarray(picture))
            axes.set_title(f"Slice {numbers[row]}: {scores[row]:.2g}", fontsize=7)
            axes.set_axis_off()
