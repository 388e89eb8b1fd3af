"""One slide as a picture: its thumbnail, its outlines, and a map over its patches."""

import base64
import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import FuncNorm, Normalize, PowerNorm
from matplotlib.figure import FigureBase
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from bagbench.bags.frame import Frame
from bagbench.cohorts.truth import read_tumour
from bagbench.io.names import encode
from bagbench.report.style import MAP_COLOURS, OUTLINE_COLOUR
from bagbench.scoring.maps import SCORE
from bagbench.scoring.measures import MAPS
from bagbench.tasks.base import CLASS_MAP
from bagbench.wsi.thumbnail import Thumbnail, read_thumbnail

Window = tuple[float, float, float, float]  # left, top, right and bottom, in level-0 pixels

PERCENTILE = "percentile"  # a colour scale, beside those of the maps

_MOST_CELLS = 2000  # along a side of a drawn map; beyond it a cell shows its highest patch
_OPACITY = 0.5  # of a map over tissue


@dataclass(frozen=True)
class Scene:
    positions: NDArray[np.int64]
    step: float
    mpp: float | None = None
    thumbnail: Thumbnail | None = None
    tumour: shapely.Geometry | None = None

    @classmethod
    def of(
        cls,
        folder: Path,
        slide: Mapping[Any, Any],
        positions: NDArray[np.int64],
        step: float,
        frame: Frame,
    ) -> Self:
        """From a cohort's folder and the slide's row of `slides.csv`. Its pixels are square."""
        picture = folder / "thumbnails" / f"{encode(slide['slide_id'])}.jpg"
        outlined = slide["localisation"] in ("outlined", "partial")
        return cls(
            frame.cells(positions, step),
            step,
            None if pd.isna(slide["mpp"]) else slide["mpp"],
            read_thumbnail(picture) if picture.exists() else None,
            shapely.transform(read_tumour(folder, slide["slide_id"]), frame.squared)
            if outlined
            else None,
        )

    def as_json(self) -> dict[str, Any]:
        """All but the positions."""
        facts: dict[str, Any] = {"step": self.step, "mpp": self.mpp}
        if self.tumour is not None:
            facts["tumour"] = shapely.to_wkt(self.tumour.simplify(self.step / 50), 1)
        if self.thumbnail:
            self.thumbnail.image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
            facts["jpeg"] = base64.b64encode(jpeg.getvalue()).decode()
            facts["downsample"] = self.thumbnail.downsample
            facts["origin"] = self.thumbnail.origin
        return facts

    @classmethod
    def from_json(cls, facts: Mapping[str, Any], positions: NDArray[np.int64]) -> Self:
        thumbnail = None
        if "jpeg" in facts:
            image = Image.open(io.BytesIO(base64.b64decode(facts["jpeg"])))
            thumbnail = Thumbnail(image, facts["downsample"], facts.get("origin", (0, 0)))
        tumour = shapely.from_wkt(facts.get("tumour"))
        return cls(positions, facts["step"], facts["mpp"], thumbnail, tumour)

    @property
    def window(self) -> Window:
        """All the patches, with a margin."""
        left, top = self.positions.min(axis=0) - self.step / 2
        right, bottom = self.positions.max(axis=0) + 1.5 * self.step
        return left, top, right, bottom

    @property
    def outlines(self) -> list[NDArray[np.float64]]:
        rings = [] if self.tumour is None else shapely.get_rings(shapely.get_parts(self.tumour))
        return [shapely.get_coordinates(ring) for ring in rings]

    @property
    def aspect(self) -> float:
        """The window's height over its width, kept within what a page can hold."""
        left, top, right, bottom = self.window
        return float(np.clip((bottom - top) / (right - left), 0.4, 1.6))

    @property
    def close_up(self) -> Window:
        """A square around the largest lesion, or all the patches if there is no outline."""
        if self.tumour is None or self.tumour.is_empty:
            return self.window
        left, top, right, bottom = max(shapely.get_parts(self.tumour), key=shapely.area).bounds
        x, y = (left + right) / 2, (top + bottom) / 2
        reach = max(0.8 * (right - left), 0.8 * (bottom - top), 4 * self.step)
        if 2 * reach >= np.ptp(self.positions, axis=0).max():  # the whole bag is no larger
            return self.window
        return x - reach, y - reach, x + reach, y + reach

    def draw(
        self, axes: Axes, values: ArrayLike | None, kind: str = SCORE, window: Window | None = None
    ) -> None:
        """Draw a map of `values` in [0, 1] over the slide, or the slide alone with a scale bar."""
        left, top, right, bottom = window or self.window
        if self.thumbnail:
            width, height = np.multiply(self.thumbnail.image.size, self.thumbnail.downsample)
            x, y = self.thumbnail.origin
            # Under a map the tissue is grey, or its stain would pass for the map's colours.
            image = self.thumbnail.image if values is None else self.thumbnail.image.convert("L")
            axes.imshow(image, "gray", vmin=0, vmax=255, extent=(x, x + width, y + height, y))
        if values is not None:
            self._draw_map(axes, values, colour_scale(kind), _OPACITY if self.thumbnail else 1)
        elif not self.thumbnail:
            grey = ScalarMappable(Normalize(0, 1), "Greys")
            self._draw_map(axes, np.full(len(self.positions), 0.3), grey, 1)
        if lines := self.outlines:
            axes.add_collection(LineCollection(lines, colors=OUTLINE_COLOUR, linewidths=0.9))
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[], aspect="equal")
        axes.grid(visible=False)
        axes.spines[:].set(visible=True, color="#BBBBBB", linewidth=0.5)
        if values is None and self.mpp:
            _draw_scale_bar(axes, (right - left) * self.mpp)

    def grid(self, values: ArrayLike) -> tuple[NDArray[np.float64], Window]:
        corner = self.positions.min(axis=0)
        cell = self.step * (np.ptp(self.positions, axis=0).max() // (self.step * _MOST_CELLS) + 1)
        columns, rows = ((self.positions - corner + self.step / 2) // cell).astype(int).T
        grid = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        np.fmax.at(grid, (rows, columns), values)
        right, bottom = corner + cell * np.array(grid.shape[::-1])
        return grid, (corner[0], corner[1], right, bottom)

    def _draw_map(self, axes: Axes, values: ArrayLike, scale: ScalarMappable, alpha: float) -> None:
        grid, (left, top, right, bottom) = self.grid(values)
        axes.imshow(grid, scale.cmap, alpha=alpha, extent=(left, right, bottom, top)).set_norm(
            scale.norm
        )


def colour_scale(kind: str) -> ScalarMappable:
    """Scores are coloured by their square root, since under SDPR a lesion may score only 0.1.

    Percentiles are coloured by the logarithm of the share above them, since lesions are rare.
    """
    if kind == PERCENTILE:
        there_and_back = (lambda p: -np.log10(np.maximum(1 - p, 1e-9)), lambda v: 1 - 10.0**-v)
        return ScalarMappable(FuncNorm(there_and_back, 0, 0.999), MAP_COLOURS)
    return ScalarMappable(PowerNorm(0.5 if kind == SCORE else 1, 0, 1), MAP_COLOURS)


def map_titles(kinds: Collection[str]) -> dict[str, str]:
    """Of those of a slide's maps that are shown."""
    classes = {k: f"For {k.removeprefix(CLASS_MAP)}" for k in kinds if k.startswith(CLASS_MAP)}
    return {kind: title for kind, title in MAPS.items() if kind in kinds} | classes


def add_colour_bar(figure: FigureBase, axes: Any, kind: str, label: str = "") -> None:
    """As pale as the maps on `axes`."""
    alpha = min(image.get_alpha() or 1 for panel in np.ravel(axes) for image in panel.images)
    scale = colour_scale(kind)
    bar = figure.colorbar(scale, ax=axes, label=label, shrink=0.8, pad=0.015, alpha=alpha)
    if kind == PERCENTILE:
        bar.set_ticks([0, 0.5, 0.9, 0.99, 0.999], labels=["0", "50", "90", "99", "99.9"])
        bar.set_label(f"{label}, percentile")
    else:
        bar.set_ticks([0, 0.1, 0.5, 1] if kind == SCORE else [0, 0.5, 1])
    bar.ax.spines[:].set_visible(False)


def _draw_scale_bar(axes: Axes, microns: float) -> None:
    """A round length of at most a third of the `microns` that the axes span."""
    decade = 10 ** np.floor(np.log10(microns / 3))
    length = max(factor * decade for factor in (1, 2, 5) if factor * decade <= microns / 3)
    label = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    place: dict[str, Any] = {"transform": axes.transAxes, "color": "black"}
    axes.plot([0.04, 0.04 + length / microns], [0.04, 0.04], linewidth=1.5, **place)
    backing = {"color": "white", "alpha": 0.7, "pad": 0.5, "linewidth": 0}
    axes.text(0.04, 0.07, label, fontsize=6, va="bottom", bbox=backing, **place)
