"""From instances' values along some directions to a bag's."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from bagbench.models.scan.raster import Raster, Window

KINDS = 4  # directions in a set, where a bag may hold more than one thing
CAP = 3.0  # standard deviations, at which an instance's evidence levels off in a search
SHARP, _SOFT = 3.0, 1.0  # of a search: for the best placement, and for many instances at once
_GRID_SIDES, _RUN_LENGTHS = (2, 3, 5, 9), (2, 3, 6, 12)


class Baseline(IntEnum):
    """What an instance must stand out from."""

    COHORT, BAG, SURROUNDINGS = range(3)


class Shape(NamedTuple):
    """What a search looks for."""

    rows: int
    columns: int
    sharpness: float
    baseline: Baseline

    @property
    def window(self) -> Window:
        return int(self.rows), int(self.columns)


class Readout(NamedTuple):
    """How a bag's placements are pooled, once the directions are found."""

    sharpness: float
    cap: float
    kinds: int = 1  # the strongest so many directions are read
    together: bool = False  # whether a bag needs all of them, or any

    @property
    def directions(self) -> slice:
        """Among those of both sets of a search, end to end."""
        first = KINDS if self.kinds > 1 and not self.together else 0
        return slice(first, first + self.kinds)


_CAPS = (2.0, 8.0)  # for the heavy tails of real features, and for light ones
READOUTS = (
    *(Readout(sharpness, cap) for sharpness in (1.0, 2.0, 4.0) for cap in _CAPS),
    *(Readout(SHARP, cap, kinds) for kinds in (2, 3, 4) for cap in _CAPS),
    *(Readout(SHARP, cap, 2, together=True) for cap in _CAPS),
)


def shapes(typical: Raster | None, baseline: Baseline) -> list[Shape]:
    """Single instances, and if bags have positions, windows up to half of a typical one."""
    windows = []
    if typical:
        sizes = typical.heights, typical.widths, typical.owner.bincount()
        height, width, count = (int(each.median()) for each in sizes)
        sides = _GRID_SIDES if min(height, width) > 1 else _RUN_LENGTHS
        windows = [(min(side, height), min(side, width)) for side in sides]
        windows = [(r, c) for r, c in windows if 2 * r * c <= count]
    return [Shape(1, 1, _SOFT, baseline), *(Shape(*w, SHARP, baseline) for w in [(1, 1), *windows])]


def centre(raster: Raster, values: Tensor, shape: Shape) -> Tensor:
    """(T, D) less the mean of what they must stand out from."""
    if shape.baseline == Baseline.COHORT:
        return values
    if shape.baseline == Baseline.SURROUNDINGS:
        return values - raster.means_around(values, max(shape.window) // 2 + 1)
    sizes = raster.owner.bincount()[:, None]
    sums = values.new_zeros(len(sizes), values.shape[1]).index_add(0, raster.owner, values)
    return values - (sums / sizes)[raster.owner]


def skewness(raster: Raster, values: Tensor, shape: Shape) -> Tensor:
    """(T, D) to (B, D), once the values are centred as the shape has it."""
    values, sizes = centre(raster, values, shape), raster.owner.bincount()[:, None]
    zeros = values.new_zeros(len(sizes), values.shape[1])
    squares, cubes = (zeros.index_add(0, raster.owner, values**power) / sizes for power in (2, 3))
    return cubes / squares.clamp(min=1e-12) ** 1.5


class Placements:
    """Every placement of a window in a batch of bags. The fuller it is, the more it weighs."""

    def __init__(self, raster: Raster, window: Window) -> None:
        self._raster, self._window = raster, window
        counts = raster.counts(window).flatten(1, 2).float()
        self._norms = counts.clamp(min=1).rsqrt()
        self.prior = counts / counts.sum(1, keepdim=True)  # (B, P, 1)

    def sums(self, values: Tensor, cap: float = CAP) -> Tensor:
        """(T, D) to (B, P, D): the capped values' sums, as large as one value if all are noise."""
        table = self._raster.table(cap * (values / cap).tanh())
        return self._raster.sums(table, self._window).flatten(1, 2) * self._norms

    def peaks(self, sums: Tensor, sharpness: float) -> Tensor:
        """(B, P, D) to (B, D): between the mean, for a sharpness near 0, and the maximum."""
        return (sharpness * sums + self.prior.log()).logsumexp(1) / sharpness


def read(raster: Raster, values: Tensor, shape: Shape) -> Tensor:
    """(T, S, D) values along D directions for each of S sides, to (B, readouts, S)."""
    placements, (_, sides, count) = Placements(raster, shape.window), values.shape
    values = centre(raster, values.flatten(1), shape)
    sums = {cap: placements.sums(values, cap) for cap in _CAPS}
    outputs = []
    for readout in readouts(count):
        chosen = sums[readout.cap].unflatten(2, (sides, count))[..., readout.directions].flatten(2)
        peaks = placements.peaks(chosen, readout.sharpness).unflatten(1, (sides, -1))
        power = -readout.sharpness if readout.together else readout.sharpness
        outputs.append((power * peaks).logsumexp(2) / power)
    return torch.stack(outputs, 1)


def readouts(directions: int) -> list[Readout]:
    return [readout for readout in READOUTS if readout.directions.stop <= directions]


def surroundings(raster: Raster, values: Tensor, shape: Shape) -> Tensor:
    """(T,) to (T,): a soft maximum of the window's placements over each instance."""
    if shape.window == (1, 1):
        return values
    counts = raster.counts(shape.window).squeeze(3)
    sums = raster.sums(raster.table(CAP * (values[:, None] / CAP).tanh()), shape.window).squeeze(3)
    evidence = (SHARP * sums / counts.clamp(min=1).sqrt()).exp() * (counts > 0)
    return raster.spread(evidence, shape.window).log() / SHARP
