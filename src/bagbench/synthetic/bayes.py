"""The Bayes estimator of the Shifted Mean process, for bags and for instances."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from bagbench.bags.store import Bags, require_bags
from bagbench.config.process import Process
from bagbench.io.errors import InputError
from bagbench.synthetic import places
from bagbench.synthetic.lesions import Content, contents, lesion_shape
from bagbench.synthetic.noise import log_density_ratio, whitened_shift
from bagbench.synthetic.slide_tumour import Tumour


def process_of(bags: Bags) -> tuple[Process, float]:
    """The settings and the shift Δ that synthetic bags were drawn with."""
    require_bags(bags)
    if not {"data", "delta"} <= bags.settings.keys():
        raise InputError("these bags are not synthetic, so they have no Bayes estimator.")
    return Process(**bags.settings["data"]), bags.settings["delta"]


def bayes_log_odds(bags: Bags) -> NDArray[np.float64]:
    """(B,) the exact log-odds that each bag is positive, eqs 9–11, in time linear in the bag.

    For a slide, this and the posterior are within 1e-5: its offset is integrated numerically.
    """
    return np.array([_total(positive) - _total(negative) for negative, positive in _evidence(bags)])


def instance_posterior(bags: Bags) -> NDArray[np.float64]:
    """(T,) the exact probability that each instance is shifted, given its bag's features."""
    posteriors = []
    for classes in _evidence(bags):
        totals = [_total(ways) for ways in classes]
        parts = [
            way.cover(np.exp(way.log_weight - own) * expit(own - other))
            for ways, own, other in zip(classes, totals, totals[::-1], strict=True)
            for way in ways
        ]
        posteriors.append(np.sum(parts, axis=0))
    return np.asarray(np.minimum(np.concatenate(posteriors), 1.0))


def _total(ways: list[places.Evidence]) -> float:
    return float(np.logaddexp.reduce([way.log_weight for way in ways]))


def _evidence(bags: Bags) -> Iterator[list[list[places.Evidence]]]:
    """For each bag, the evidence for all that it may hold if negative, and then if positive."""
    data, delta = process_of(bags)
    assert bags.positions is not None
    kinds = range(data.kinds)
    ratios = np.stack([log_density_ratio(bags.features, data, delta, kind) for kind in kinds])
    shifts = np.stack([whitened_shift(data, delta, kind) for kind in kinds])
    products = shifts @ shifts.T
    if data.layout == "slide":
        for rows in map(slice, bags.starts, bags.sizes.cumsum()):
            yield _weigh_slide(ratios[0, rows], bags.positions[rows], products[0, 0], data)
        return
    widths = np.maximum.reduceat(bags.positions[:, 0], bags.starts) + 1
    classes = list(zip(contents(data), (0, np.log(data.q_pos / (1 - data.q_pos))), strict=True))
    for values, width in zip(np.split(ratios, bags.starts[1:], axis=1), widths, strict=True):
        bag = values.reshape(data.kinds, -1, width)
        yield [
            [_weigh(bag, content, prior - np.log(len(held)), products, data) for content in held]
            for held, prior in classes
        ]


def _weigh_slide(
    ratios: places.Array, positions: NDArray[np.int64], product: float, data: Process
) -> list[list[places.Evidence]]:
    """The offset adds one amount to every ratio. If the slide is negative, it is N(mean, sd²)."""
    size = len(ratios)
    w = data.offset**2 / (data.sigma**2 + size * data.offset**2)
    mean, sd = w * (ratios.sum() + size * product / 2), np.sqrt(w * product)
    tumour = Tumour(positions, data).evidence(ratios - mean, sd, logit(data.q_pos))
    return [[places.no_lesion(ratios[None], (1, size), 0)], [tumour]]


def _weigh(
    ratios: places.Array, content: Content, prior: float, products: places.Array, data: Process
) -> places.Evidence:
    """From a bag's (kinds, H, W) log density ratios, and the whitened shifts' inner products."""
    kinds, (_, height, width) = list(content), ratios.shape
    ratios, shape = ratios[kinds], lesion_shape(data, (height, width))
    if not kinds:
        return places.no_lesion(ratios, shape, prior)
    if data.offset:
        # Over a bag's instances, an innovation then has the precision I − w·11ᵀ. Every place
        # shifts as many instances, so the second term changes them all by the same amount.
        size, count, products = height * width, shape[0] * shape[1], products[np.ix_(kinds, kinds)]
        w = data.offset**2 / (data.sigma**2 + size * data.offset**2)
        along_shifts = ratios.sum() + size * products.trace() / 2
        prior += w * count * (count * products.sum() / 2 - along_shifts)
    if data.lesion == "scattered":
        return places.scattered(ratios, shape, prior)
    return (places.one_block if len(kinds) == 1 else places.two_blocks)(ratios, shape, prior)
