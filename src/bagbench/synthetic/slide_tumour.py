"""Where tumour lies on a slide: its prior given the tissue, draws from it, and sums over it.

A slide has one of 20 grades, which sets its amount of tumour and its number of lesions. The main
lesion is a disc around any patch. Smaller discs lie in the cells of a coarse grid, at most one to
a cell and none in the cells near the main lesion. So no lesions overlap, and given the grade and
the main lesion the cells are independent. Glass cuts off whatever part of a disc lies on it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.signal import fftconvolve

from bagbench.config.process import SLIDE_PATCHES, Process
from bagbench.synthetic.places import Array, Evidence

Centres = Callable[[], Array]  # works out the chance of each disc around each patch, as (G + A, S)

# CAMELYON16's quantiles, in patches of 256 px at level 0. We chose the ends.
_TUMOUR = {0: 1, 0.1: 8, 0.25: 31, 0.5: 250, 0.75: 1500, 0.9: 9500, 1: 30_000}
_LESIONS = {0: 1, 0.25: 3, 0.5: 8, 0.75: 24, 1: 100}
_GRADES = (np.arange(20) + 0.5) / 20  # as quantiles of both
_SMALL_AREAS = np.array([1, 4, 12, 32, 64])
_FULLEST = 0.8  # the share of the tissue, or of the cells, that a grade may ask for
_STEP = 1.25  # between offsets, in standard deviations: a relative error of 2·exp(−2π²/step²)
_NEGLIGIBLE = 16  # nats below the likeliest offset


class Tumour:
    """The prior on a slide of S patches, for G grades and A sizes of small lesion."""

    def __init__(self, positions: NDArray[np.int64], data: Process) -> None:
        self.x, self.y = (positions - positions.min(axis=0)).T
        size, shape = len(positions), (self.y.max() + 1, self.x.max() + 1)
        self._tissue = np.zeros(shape)
        self._tissue[self.y, self.x] = 1
        amounts, lesions = (
            np.exp(np.interp(_GRADES, list(table), np.log(list(table.values()))))
            for table in (_TUMOUR, _LESIONS)
        )
        amounts = np.maximum(amounts * data.scale, 1)
        fits = amounts <= _FULLEST * size
        amounts, lesions = amounts[fits], lesions[fits]
        # A grade that few slides have room for is that much likelier on those that do.
        needed, sizes = amounts / _FULLEST, np.array(list(SLIDE_PATCHES.values())) * data.scale
        too_small = np.interp(needed, sizes, list(SLIDE_PATCHES)) * (needed > data.min_patches)
        weights = 1 / (1 - too_small)
        self.grades = weights / weights.sum()  # (G,)

        areas = np.unique(np.maximum(np.round(_SMALL_AREAS * data.scale), 1)).astype(int)
        mix = areas <= np.maximum(amounts / lesions, areas[0])[:, None]
        mix = mix / mix.sum(axis=1, keepdims=True)
        counts = np.minimum(lesions - 1, amounts / 2 / (mix @ areas))
        # A main disc is as large as it must be to cover the rest, on average over its places.
        reach = max(*shape, areas[-1])
        padded = np.pad(self._tissue, [(0, reach + 1 - side) for side in shape])
        pairs = fftconvolve(padded, padded[::-1, ::-1]).round()
        down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
        steps = np.argsort(np.hypot(down - 0.3, across - 0.35), axis=None, kind="stable")
        covered = pairs.ravel()[steps].cumsum() / size
        mains = covered.searchsorted(amounts - counts * (mix @ areas) - 0.5) + 1
        steps = np.stack([down.ravel()[steps], across.ravel()[steps]], axis=1)
        self.discs = [steps[:area] for area in (*mains, *areas)]  # as steps in y and x from a patch

        small = self.discs[len(mains) :]
        side = np.ptp(small[-1]) + 3
        self._grid = (shape[0] - 1) // side + 1, (shape[1] - 1) // side + 1
        cells, within = np.divmod(np.stack([self.y, self.x], axis=1), side)
        self.cell = np.ravel_multi_index(tuple(cells.T), self._grid)  # (S,)
        self.fits = np.array(  # (A, S) whether the disc around a patch stays in its cell
            [((within >= -d.min(axis=0)) & (within < side - d.max(axis=0))).all(1) for d in small]
        )
        counts /= (1 - amounts / size) ** 2  # about the share of cells that the main lesion leaves
        odds = counts / (1 - np.minimum(counts * side**2 / size, _FULLEST))
        # (G, A) the odds of a small lesion at one place that it fits, against none in that cell
        self.odds = odds[:, None] * mix / np.maximum(self.fits.sum(axis=1), 1)
        spans = np.array([-(-abs(disc).max() // side) for disc in self.discs[: len(mains)]])
        self._bands = [
            (abs(np.arange(n) - np.arange(n)[:, None]) <= spans[:, None, None]).astype(float)
            for n in self._grid
        ]

    def near(self, values: Array) -> Array:
        """(G, cells) sums of such values, over the cells that a main lesion in each may reach."""
        rows, columns = self._bands
        return np.asarray(rows @ values.reshape(-1, *self._grid) @ columns).reshape(values.shape)

    def draw(self, source: np.random.RandomState) -> NDArray[np.bool_]:
        """(S,) which patches of a positive slide are tumour."""
        grades, size = len(self.grades), len(self.cell)
        grade, centre = source.choice(grades, p=self.grades), source.randint(size)
        centres, taken = np.zeros((len(self.discs), size)), np.zeros((grades, np.prod(self._grid)))
        centres[grade, centre] = taken[grade, self.cell[centre]] = 1
        taken = self.near(taken)[grade] > 0
        # In each cell the places race, against a runner with odds of 1 that stands for no lesion.
        speeds = self.odds[grade, :, None] * self.fits / source.exponential(size=self.fits.shape)
        fastest = 1 / source.exponential(size=len(taken))
        np.maximum.at(fastest, self.cell, speeds.max(axis=0))
        centres[grades:] = (speeds == fastest[self.cell]) & ~taken[self.cell]
        return self._spread(centres) > 0.5

    def evidence(self, ratios: Array, spread: float, prior: float) -> Evidence:
        """From (S,) log density ratios that are all too large by one N(0, spread²) amount."""
        grades, size = len(self.grades), len(ratios)
        both = np.stack([ratios, np.ones(size)])
        sums, counts = np.stack([self._under(both, disc) for disc in self.discs], axis=1)
        sums[:grades] += np.log(self.grades / size)[:, None]
        sums[grades:][~self.fits] = -np.inf
        with np.errstate(divide="ignore"):
            odds = np.log(self.odds)[:, :, None]

        def by_cell(places: Array) -> tuple[Array, Array]:
            """The log-sums of each cell's places, and of all that it may hold in each grade."""
            cells = np.full((len(places), np.prod(self._grid)), -1e300)  # finite, to be subtracted
            for row, values in zip(cells, places, strict=True):
                np.logaddexp.at(row, self.cell, values)
            return cells, np.logaddexp.reduce(odds + cells, axis=1, initial=0)

        unseen = by_cell(np.where(self.fits, 0, -np.inf))[1]

        def given(error: float) -> tuple[float, Centres]:
            places = sums - error * spread * counts
            main, small = places[:grades], places[grades:]
            cells, totals = by_cell(small)
            gains = totals - unseen
            main += (gains.sum(axis=1, keepdims=True) - self.near(gains))[:, self.cell]
            main -= (top := main.max())
            total = np.exp(np.maximum(main, -600, out=main), out=main).sum()

            def centres() -> Array:
                held = np.array([np.bincount(self.cell, r, cells.shape[1]) for r in main], float)
                free = held.sum(axis=1, keepdims=True) - self.near(held)
                chosen = (free[:, None] * np.exp(odds + cells - totals[:, None])).sum(axis=0)
                shares = np.exp(small - cells[:, self.cell])
                return np.asarray(np.concatenate([main, chosen[:, self.cell] * shares]) / total)

            return top + np.log(total), centres

        terms = _over_normal(given, spread * size)
        total = np.logaddexp.reduce([log for log, _ in terms])

        def cover(chance: float) -> Array:
            mean = sum(np.exp(log - total) * centres() for log, centres in terms)
            return np.maximum(self._spread(np.asarray(mean)), 0) * chance

        return Evidence(total + prior, cover)

    def _spread(self, centres: Array) -> Array:
        """From the chances of each disc's places to those of the patches."""
        pairs = zip(centres, self.discs, strict=True)
        return np.asarray(sum(self._under(c[None], -disc)[0] for c, disc in pairs if c.any()))

    def _under(self, values: Array, disc: NDArray[np.int64]) -> Array:
        """For each row of (…, S) values, their sum under the disc around each patch."""
        reach, image = abs(disc).max(), np.zeros((len(values), *self._tissue.shape))
        kernel = np.zeros((1, 2 * reach + 1, 2 * reach + 1))
        kernel[0, *(reach - disc).T], image[:, self.y, self.x] = 1, values
        return np.asarray(fftconvolve(image, kernel, "same", axes=(1, 2))[:, self.y, self.x])


def _over_normal(
    given: Callable[[float], tuple[float, Centres]], steepest: float
) -> list[tuple[float, Centres]]:
    """The trapezoid rule's terms that matter to the mean of exp f(z), for a standard normal z.

    f is the first of what `given` returns: a log-sum of lines with slopes from −`steepest` to 0.
    It is convex, so a chord bounds it, and a stretch that cannot matter is never looked into.
    """
    stretches = [(-int(steepest / _STEP) - 6, 6)]
    found = {node: given(node * _STEP) for node in stretches[0]}
    while stretches:
        low, high = stretches.pop()
        best = max(f - (node * _STEP) ** 2 / 2 for node, (f, _) in found.items()) - _NEGLIGIBLE
        slope = (found[high][0] - found[low][0]) / (high - low) / _STEP
        z = np.clip(slope, (low + 1) * _STEP, (high - 1) * _STEP)
        if high - low > 1 and found[low][0] + slope * (z - low * _STEP) - z**2 / 2 > best:
            middle = (low + high) // 2
            found[middle] = given(middle * _STEP)
            stretches[:0] = [(low, middle), (middle, high)]
    terms = [(f - (node * _STEP) ** 2 / 2, centres) for node, (f, centres) in found.items()]
    return [(log + np.log(_STEP / np.sqrt(2 * np.pi)), each) for log, each in terms if log > best]
