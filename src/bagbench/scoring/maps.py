"""A model's values for every patch of a slide: how they are stored, and how they are scaled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bagbench.bags.frame import Frame
from bagbench.io.atomic import StrPath
from bagbench.io.formats import read_frame, write_frame

Values = NDArray[np.floating[Any]]

SCORE = "score"  # the model's own score of a patch, which for most is its attention
UNCERTAINTIES = ("total_uncertainty", "data_uncertainty", "model_uncertainty")


@dataclass(frozen=True)
class SlideMaps:
    values: Mapping[str, Values]  # (T,) each; empty for a model that scores no patch
    absolute: bool = False  # whether the score lies in [0, 1] and means the same on any slide
    positions: NDArray[np.int64] | None = None  # (T, 2) corners in level-0 pixels
    step: float | None = None
    frame: Frame = field(default_factory=Frame)

    def ranked(self) -> dict[str, Values]:
        """The paper's measures: scores as they are, and uncertainties min-max scaled together."""
        names = [name for name in UNCERTAINTIES if name in self.values]
        if not names:
            return dict(self.values)
        together = _min_max(np.stack([self.values[name] for name in names]))
        return {**self.values, **dict(zip(names, together, strict=True))}

    def stretched(self) -> dict[str, Values]:
        """What thresholds apply to: every model's score min-max scaled on this slide.

        A softmax over thousands of patches never nears 0.1, and one rule must serve all models.
        """
        return {n: v if n in UNCERTAINTIES else _min_max(v) for n, v in self.ranked().items()}

    def scaled(self) -> dict[str, Values]:
        """Every map within [0, 1], for a picture of this one model on this one slide."""
        return self.ranked() if self.absolute else self.stretched()


def percentiles(values: Values, among: Iterable[Values]) -> Values:
    """The share of all patches `among` that score lower. No model's scale can sway it."""
    pooled = np.sort(np.concatenate(list(among)))
    return np.asarray(pooled.searchsorted(values, "left") / len(pooled))


def scaled_together(slides: Sequence[Values]) -> list[Values]:
    """Min-max scaled over all slides at once, so that a quiet slide stays quiet."""
    ends = np.cumsum([len(values) for values in slides])[:-1]
    return np.split(_min_max(np.concatenate(slides)), ends)


def _min_max(values: Values) -> Values:
    """Scaled to [0, 1]. A constant map becomes zero."""
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))


def write_maps(path: StrPath, slides: Mapping[str, SlideMaps]) -> None:
    """A row per patch, in the order of the bags' rows."""
    parts = [
        ({} if maps.positions is None else dict(zip("xy", maps.positions.T, strict=True)))
        | dict(maps.values)
        for maps in slides.values()
    ]
    sizes = [len(next(iter(part.values()), ())) for part in parts]
    owners = pd.Categorical.from_codes(np.arange(len(parts)).repeat(sizes), pd.Index(list(slides)))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    frame = pd.DataFrame({"slide_id": owners, **columns})
    details = {
        "slides": [[s, size, slides[s].step] for s, size in zip(slides, sizes, strict=True)],
        "frames": {s: vars(maps.frame) for s, maps in slides.items() if maps.frame != Frame()},
        "absolute": all(maps.absolute for maps in slides.values()),
    }
    write_frame(path, frame, "patch predictions", details)


def read_maps(path: StrPath) -> dict[str, SlideMaps]:
    frame, details = read_frame(path, "patch predictions")
    columns = {name: frame[name].to_numpy() for name in frame if name not in ("slide_id", "x", "y")}
    places = frame[["x", "y"]].to_numpy(np.int64) if "x" in frame else None
    slides, start = {}, 0
    for slide, size, step in details["slides"]:
        rows = slice(start, start := start + size)
        positions = None if step is None or places is None else places[rows]
        values = {str(name): column[rows] for name, column in columns.items()}
        placing = Frame.of(details.get("frames", {}).get(slide, {}))
        slides[slide] = SlideMaps(values, details["absolute"], positions, step, placing)
    return slides
