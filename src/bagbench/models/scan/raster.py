"""Sums over every placement of a window in a batch of bags. All of this is on the CPU.

Only placements that hold an instance exist, so the cost follows the instances and not their area.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch
from bagbench.io.errors import InputError

Window = tuple[int, int]  # rows and columns
Integers = NDArray[np.int64]

WHOLE_BAG: Window = (2**30, 2**30)
FEW = 2**16  # instances whose placements a fit may remember between its passes
_WIDEST_GAP = 16  # empty rows or columns; a longer run is cut to this
_TOUCHING = 0.4  # the share of cells with a next one, from which a grid counts as filled
_TYPICAL = 4096  # instances that are enough to judge a grid by


class Raster:
    """B bags on a grid whose cells are `grain` steps wide. One without positions is a row.

    It can `remember` its placements, which take a few kilobytes an instance.
    """

    def __init__(self, batch: Batch, grain: int = 1, remember: bool = True) -> None:
        self.owner = torch.repeat_interleave(batch.sizes)
        self.sizes, self.grain = batch.sizes, grain
        self._placed, self._remember = batch.positions is not None, remember
        self._known: dict[Window | int, Placements] = {}
        starts = batch.sizes.cumsum(0) - batch.sizes
        if batch.positions is None:
            self.x = torch.arange(len(self.owner)) - starts[self.owner]
            self.y = torch.zeros_like(self.x)
        else:
            cells = batch.positions.T // grain
            if batch.slide_sizes is not None:  # wide cells must not join a patient's slides
                cells[0] += (_WIDEST_GAP + 1) * torch.repeat_interleave(batch.slide_sizes)
            self.x, self.y = (_close_gaps(axis, self.owner, batch.sizes) for axis in cells)
        self.heights, self.widths = (
            torch.zeros_like(batch.sizes).scatter_reduce_(0, self.owner, axis + 1, "amax")
            for axis in (self.y, self.x)
        )

    def means(self, values: Tensor) -> Tensor:
        """(T, D) to (B, D)."""
        sums = values.new_zeros(len(self.sizes), values.shape[1]).index_add_(0, self.owner, values)
        return sums / self.sizes[:, None]

    def tile_sums(self, values: Tensor, side: int) -> Tensor:
        """(T, D) summed over square tiles, each as large as one value if all are independent."""
        rows = self.owner * self.heights.max() + self.y // side
        keys = rows * self.widths.max() + self.x // side if self._placed else self.owner
        _, tiles, sizes = keys.to(values.device).unique(return_inverse=True, return_counts=True)
        sums = values.new_zeros(len(sizes), values.shape[1]).index_add_(0, tiles, values)
        return sums.div_(sizes.sqrt()[:, None])

    def placements(self, window: Window) -> "Placements":
        """They lie within their bag's bounding box, and a larger window is cut to that box."""
        if not self._placed and window not in ((1, 1), WHOLE_BAG):
            raise InputError("this fit looks at neighbours, so give these bags positions.")
        found = self._known.get(window) or self._placements(window)
        return self._known.setdefault(window, found) if self._remember else found

    def surroundings(self, reach: int) -> "Placements":
        """A placement centred on each instance, of so many rows and columns on either side."""
        return self._known.get(reach) or self._known.setdefault(reach, self._surroundings(reach))

    def _placements(self, window: Window) -> "Placements":
        owner, x, y = self.owner.numpy(), self.x.numpy(), self.y.numpy()
        if window == (1, 1) and self.grain > 1:  # an instance, and not its cell
            x, y = np.arange(len(owner)), 0 * y
            steps, corners = _slide_both(owner, x, y, window, 0 * self.sizes + len(x), self.heights)
        else:
            steps, corners = _slide_both(owner, x, y, window, self.widths, self.heights)
        bags = corners[0]
        ranks = np.arange(len(bags)) - bags.searchsorted(bags)
        shape = len(self.sizes), int(ranks.max()) + 1
        last, slots = steps.pop(), bags * shape[1] + ranks
        padded = csc_array(
            (last.data, slots[last.indices], last.indptr), (shape[0] * shape[1], last.shape[1])
        )
        return Placements(shape, [*steps, padded])

    def _surroundings(self, reach: int) -> "Placements":
        owner, x, y = self.owner.numpy(), self.x.numpy(), self.y.numpy()
        window, box = (2 * reach + 1,) * 2, (self.widths + 2 * reach, self.heights + 2 * reach)
        steps, corners = _slide_both(owner, x + reach, y + reach, window, *box)
        bounds = len(self.sizes), *(int(sides.max()) for sides in box)
        wanted, known = (np.ravel_multi_index(each, bounds) for each in ((owner, x, y), corners))
        steps[-1] = steps[-1].tocsr()[known.searchsorted(wanted)].tocsc()
        return Placements((len(owner), 1), steps)


class Placements:
    """P placements of one window in each of B bags. Empty ones fill up the bags that have fewer."""

    def __init__(self, shape: tuple[int, int], steps: list[csc_array]) -> None:
        """The product of the `steps`, matrices of 0 and 1, says which instances each one holds."""
        self._shape, self._steps, self._by_rows = shape, steps, [step.tocsr() for step in steps]
        self.counts = self.sums(torch.ones(steps[0].shape[1], 1))  # (B, P, 1) instances

    @cached_property
    def log_prior(self) -> Tensor:
        """(B, P, 1) a placement is as likely as it is full, so uniform without holes."""
        return (self.counts.double() / self.counts.sum(1, keepdim=True)).log()

    def sums(self, values: Tensor) -> Tensor:
        """(T, D) to (B, P, D): for each placement, the sum over its instances."""
        for step in self._by_rows:
            values = _times(step, values)
        return values.view(*self._shape, -1)

    def spread(self, values: Tensor) -> Tensor:
        """(B, P, D) to (T, D): for each instance, the sum over the placements that cover it."""
        values = values.flatten(0, 1)
        for step in reversed(self._steps):
            values = _times(step.T, values)
        return values

    def log_spread(self, logs: Tensor) -> Tensor:
        """As `spread`, from and to logs in double precision. They level off before overflow."""
        return self.spread(logs.clamp(-600, 600).exp()).log()


class Layout(NamedTuple):
    """How a cohort's typical bags lie on their grid."""

    grain: int
    height: int  # in cells, and 1 without positions
    width: int


def typical_bags(bags: BagSource) -> Batch:
    """The bags nearest to the median size that fill a batch, and at least one."""
    nearest = np.abs(bags.sizes - np.median(bags.sizes)).argsort(kind="stable")
    return bags.batch(nearest[: max(1, int((bags.sizes[nearest].cumsum() <= _TYPICAL).sum()))])


def layout_of(batch: Batch) -> Layout:
    """Subsampled patches have no neighbours, so cells are widened until they mostly touch."""
    if batch.positions is None:
        return Layout(1, 1, 1)
    owner, grain = np.repeat(np.arange(len(batch)), batch.sizes.numpy()), 1
    while True:
        x, y = (batch.positions // grain).T.numpy()
        x, y = x - x.min(), y - y.min()
        columns = x.max() + 2
        cells = np.unique((owner * (y.max() + 2) + y) * columns + x)
        touching = max(np.isin(cells + step, cells).mean() for step in (1, columns))
        if touching >= _TOUCHING or len(cells) <= 2 * len(batch):
            raster = Raster(batch, grain)
            return Layout(grain, int(raster.heights.median()), int(raster.widths.median()))
        grain += (grain + 3) // 4


def _times(matrix: csr_array, values: Tensor) -> Tensor:
    """Sums of rows. They are direct, since running sums would round small chances to 0."""
    if values.dtype != torch.float32:
        return torch.from_numpy(matrix @ values.numpy())
    rows, starts = torch.from_numpy(matrix.indices), torch.from_numpy(matrix.indptr[:-1])
    return F.embedding_bag(rows, values.contiguous(), starts, mode="sum")  # several times faster


def _slide_both(
    owner: Integers, x: Integers, y: Integers, window: Window, widths: Tensor, heights: Tensor
) -> tuple[list[csc_array], tuple[Integers, Integers, Integers]]:
    """Along the rows and then down the columns: the steps, and each placement's bag, x and y."""
    height, width = int(heights.max()), int(widths.max())
    across, rows, x = _slide(owner * height + y, x, window[1], widths.numpy()[owner])
    owner, y = np.divmod(rows, height)
    if height == 1 or window[0] == 1:
        return [across], (owner, x, y)
    down, columns, y = _slide(owner * width + x, y, window[0], heights.numpy()[owner])
    owner, x = np.divmod(columns, width)
    return [across, down], (owner, x, y)


def _slide(
    lines: Integers, places: Integers, side: int, lengths: Integers
) -> tuple[csc_array, Integers, Integers]:
    """Which runs of `side` places hold each point, and each run's line and first place.

    Runs lie within the `lengths` of the points' lines, and are numbered in order.
    """
    origins = lines * (longest := lengths.max())
    first = origins + (places - side + 1).clip(min=0)
    last = origins + np.minimum(places, (lengths - side).clip(min=0))
    order, counts = (origins + places).argsort(kind="stable"), last - first + 1
    new = np.minimum(np.diff(last[order], prepend=-1), counts[order])  # runs that start with it
    ends = np.empty_like(new)
    ends[order] = new.cumsum()
    starts = _ranges(last[order] + 1, new)
    runs, bounds = _ranges(ends, counts), np.cumulative_sum(counts, include_initial=True)
    held = csc_array((np.ones(len(runs), np.float32), runs, bounds), (len(starts), len(places)))
    return held, *np.divmod(starts, longest)


def _ranges(stops: Integers, counts: Integers) -> Integers:
    """So many numbers before each stop, end to end."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(stops - counts.cumsum(), counts))


def _close_gaps(places: Tensor, owner: Tensor, sizes: Tensor) -> Tensor:
    """Start each bag at 0, and draw far-apart tissue together."""
    places = places - places.min()
    order = (owner * (places.max() + 1) + places).argsort()
    ranked = places[order]
    running = ranked.diff(prepend=ranked[:1]).clamp(0, _WIDEST_GAP + 1).cumsum(0)
    closed = running - running[sizes.cumsum(0) - sizes][owner]
    return torch.empty_like(places).index_copy_(0, order, closed)


def candidate_windows(height: int, width: int) -> list[Window]:
    """The windows worth trying in bags of this typical extent, small to large.

    Beyond the small sides a step of a tenth is fine enough: such a misfit costs next to nothing.
    """
    if min(height, width) > 1:
        oblongs = [(1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2)]
        windows = [(side, side) for side in (*range(1, 9), 10, 12, 16)] + oblongs
    else:
        sides = [1]
        while sides[-1] < min(max(height, width), 256):
            sides.append(max(sides[-1] + 1, int(sides[-1] * 1.125)))
        windows = [(side, 1) if height > 1 else (1, side) for side in sides]
    fitting = [(rows, columns) for rows, columns in windows if rows <= height and columns <= width]
    return [*sorted(fitting, key=lambda window: window[0] * window[1]), WHOLE_BAG]
