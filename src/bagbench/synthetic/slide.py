"""Draws bags that are like slides: pieces of tissue, in regions of several kinds, with tumour.

The kinds' means differ in every direction but that of the whitened shift. So the regions say
nothing of the tumour, and the Bayes estimator has no need to find them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from bagbench.config.process import SLIDE_PATCHES, Process
from bagbench.synthetic.noise import shape_noise, shift_vector, whitened_shift
from bagbench.synthetic.slide_tumour import Tumour

Drawn = tuple[NDArray[Any], ...]  # sizes, features, positions, labels, and what is shifted


def draw_slides(data: Process, n: int, delta: float, stream: int, mixed: bool) -> Drawn:
    """Each slide has a stream of its own, so more slides begin with the same ones."""
    quantiles, classes = np.random.RandomState([stream, 2]).random_sample((n, 2)).T
    sizes = np.interp(quantiles, list(SLIDE_PATCHES), list(SLIDE_PATCHES.values())) * data.scale
    sizes, labels = np.maximum(sizes.round(), data.min_patches).astype(int), classes < data.q_pos
    if mixed:  # which changes nothing if both classes are there
        labels[[classes.argmin(), classes.argmax()]] = True, False
    means = np.random.RandomState([data.direction_seed, 3]).normal(size=(data.tissues, data.m))
    along = whitened_shift(data, 1.0, 0)
    means = data.tissue_sd * (means - np.outer(means @ along, along) / (along @ along))
    features = np.empty((sizes.sum(), data.m), np.float32)
    positions, marks = [], []
    for bag, rows in enumerate(np.split(features, sizes.cumsum()[:-1])):
        source = np.random.RandomState([stream, 4, bag])
        places, kinds = draw_tissue(len(rows), data.tissues, source)
        rows[:] = source.normal(0, data.sigma, rows.shape)
        rows += (means + source.normal(0, data.offset, data.m))[kinds]
        shape_noise(rows, data, stream)
        rows += data.mu
        tumour = Tumour(places, data).draw(source) if labels[bag] else np.zeros(len(rows), bool)
        rows[tumour] += shift_vector(data, delta)
        positions.append(places)
        marks.append(tumour)
    return sizes, features, np.concatenate(positions), labels.astype(np.int8), np.concatenate(marks)


def draw_tissue(
    size: int, kinds: int, source: np.random.RandomState
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (S, 2) positions of a slide's patches, row after row, and the kind of each."""
    side = int(np.sqrt(2.5 * size)) + 1
    grid = np.indices((side, side)).reshape(2, -1)

    def hills(count: int, at: NDArray[np.int64]) -> NDArray[np.float64]:
        """A smooth random field, with about `count` hills and hollows across the slide."""
        return np.asarray(map_coordinates(source.normal(size=(count + 1,) * 2), at * count / side))

    # Each piece grows around its centre, and stops short of the edge and of the next piece.
    centres = 0.2 + 0.3 * np.array(np.divmod(source.permutation(9)[: source.randint(3, 7)], 3))
    warped = grid / side + 0.03 * np.stack([hills(6, grid), hills(6, grid)])
    distances = np.hypot(*(warped[:, None] - centres[:, :, None]))
    nearest, second = np.sort(distances * source.uniform(1, 1.6, (len(distances), 1)), axis=0)[:2]
    edge = np.minimum(grid + 1, side - grid).min(axis=0) / side
    depth = nearest + 0.01 / (second - nearest + 1e-9) + 0.005 / edge + 0.015 * hills(16, grid)
    tissue = grid[:, np.sort(np.argsort(depth, kind="stable")[:size])]
    # A kind's own level makes it common on one slide and rare on the next.
    regions = [hills(10, tissue) + source.normal(0, 0.5) for _ in range(kinds)]
    return (tissue.T - tissue.min(axis=1))[:, ::-1], np.argmax(regions, axis=0)
