"""From instances' values along some directions to a bag's."""

from collections.abc import Collection
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from bagbench.models.scan.raster import Layout, Placements, Raster, Window

KINDS = 4  # directions in a set, where a bag may hold more than one thing
CAP = 3.0  # standard deviations, at which an instance's evidence levels off in a search or a map
SHARP = 3.0  # between the mean over placements, at 0, and the best placement
ANY_SIZE: Window = (0, 0)  # stands for whichever of the other windows stands out in a bag
_GRID_SIDES, _RUN_LENGTHS = (2, 3, 5, 9), (2, 3, 6, 12)


class Baseline(IntEnum):
    """What an instance must stand out from."""

    COHORT, BAG, SURROUNDINGS = range(3)


class Shape(NamedTuple):
    """What an expert looks for."""

    rows: int
    columns: int
    baseline: Baseline

    @property
    def window(self) -> Window:
        return self.rows, self.columns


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

    def across_kinds(self, peaks: Tensor) -> Tensor:
        """(..., kinds) to (...): a soft minimum or maximum."""
        power = -self.sharpness if self.together else self.sharpness
        return (power * peaks).logsumexp(-1) / power


CAPS = (2.0, 8.0)  # for the heavy tails of real features, and for light ones
_READOUTS = (
    *(Readout(sharpness, cap) for sharpness in (1.0, 2.0, 4.0) for cap in CAPS),
    *(Readout(SHARP, cap, kinds) for kinds in (2, 3, 4) for cap in CAPS),
    *(Readout(SHARP, cap, 2, together=True) for cap in CAPS),
)


def readouts(directions: int) -> list[Readout]:
    return [readout for readout in _READOUTS if readout.directions.stop <= directions]


def windows(layout: Layout) -> list[Window]:
    """Single instances, and squares or runs of up to half of a typical bag."""
    _, height, width = layout
    sides = _GRID_SIDES if min(height, width) > 1 else _RUN_LENGTHS
    cut = dict.fromkeys((min(side, height), min(side, width)) for side in sides)
    return [
        (1, 1),
        *((rows, columns) for rows, columns in cut if 2 * rows * columns <= height * width),
    ]


def centre(raster: Raster, values: Tensor, shape: Shape, transposed: bool = False) -> Tensor:
    """(T, D) less the mean of what they must stand out from. Slopes take it `transposed`."""
    if shape.baseline == Baseline.COHORT:
        return values
    if shape.baseline == Baseline.BAG:
        return values - raster.means(values)[raster.owner]
    around = raster.surroundings(max(shape.window) // 2 + 1)
    if transposed:
        return values - around.spread(values[:, None] / around.counts)
    return values - (around.sums(values) / around.counts).squeeze(1)


def capped(values: Tensor, cap: float = CAP) -> Tensor:
    return cap * (values / cap).tanh()


def deviations(placements: Placements, values: Tensor) -> Tensor:
    """(T, D) to (B, P, D): the placements' sums, as large as one value if all are noise."""
    return placements.sums(values).div_(placements.counts.clamp(min=1).sqrt().to(values))


def peaks(placements: Placements, sums: Tensor, sharpness: float) -> Tensor:
    """(B, P, D) to (B, D): a soft maximum."""
    return (sharpness * sums + placements.log_prior.to(sums)).logsumexp(1) / sharpness


def read(
    raster: Raster, values: Tensor, shape: Shape, wanted: Collection[Readout]
) -> dict[Readout, Tensor]:
    """(T, S, D) values along D directions for S sides, to each readout's (B, S, kinds) peaks."""
    placements, found = raster.placements(shape.window), {}
    centred, prior = centre(raster, values.flatten(1), shape), placements.log_prior.float().mT
    for cap in {readout.cap for readout in wanted}:
        sums = deviations(placements, capped(centred, cap)).mT.contiguous()
        sums = sums.unflatten(1, values.shape[1:])  # (B, S, D, P): sums along P are faster so
        for readout in (readout for readout in wanted if readout.cap == cap):
            odds = torch.add(
                prior[:, None], sums[:, :, readout.directions], alpha=readout.sharpness
            )
            found[readout] = odds.logsumexp(3) / readout.sharpness
    return found


def covering(raster: Raster, values: Tensor, window: Window) -> Tensor:
    """(T, D) to (T, D): a soft maximum of the window's placements over each instance."""
    if window == (1, 1):
        return values
    placements = raster.placements(window)
    return placements.log_spread(SHARP * deviations(placements, capped(values))) / SHARP


def neighbours(raster: Raster, values: Tensor) -> tuple[Tensor, Tensor]:
    """(T, D) the sums over the others in each instance's 3 × 3 cells, and (T, 1) their number."""
    around = raster.surroundings(1)
    return around.sums(values).squeeze(1) - values, around.counts.squeeze(1) - 1
