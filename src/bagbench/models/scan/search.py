"""Finds the direction of the shift, by expectation and maximisation across folds.

Plain EM in hundreds of features locks on to its own noise: a window that looks shifted by chance
pulls the direction towards itself. Here a bag's window is only ever sought along a direction that
the other folds gave, so the likelihoods that come out can be trusted to compare fits.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from bagbench.models.scan.hypotheses import Mixture, Weighing, weigh
from bagbench.models.scan.sample import Sample, without_each
from bagbench.models.scan.screen import screen
from bagbench.models.scan.shrink import shrink

_ROUNDS = 12
_SETTLED = 0.9995  # the correlation between the projections of two rounds
_COARSE, _FINE = 18, 56  # sizes of shift, during the search and at its end


@dataclass(frozen=True)
class Basis:
    """Coordinates in which a shift may be sparse. None stands for the identity."""

    analyse: Tensor | None = None  # (M, M) from a shift to those coordinates
    detect: Tensor | None = None  # (M, M) from those coordinates to the shift's best detector


@dataclass(frozen=True)
class Candidate:
    direction: Tensor  # (M,) over the standardised features
    weighing: Weighing
    values: Tensor  # (T,) each training instance along the direction found without its fold


def candidates(sample: Sample) -> Iterator[Candidate]:
    """The best single feature as it is; then fits from it, and from the difference of means."""
    bases, filters = [Basis()], None
    if sample.correlation is not None:
        precision, whitening = _powers(sample.correlation, -1, -0.5)
        bases = [Basis(None, precision), Basis(whitening, whitening), Basis()]
        filters = precision / precision.diagonal().sqrt()
    search = _Search(sample)
    single = _times(screen(sample, filters), filters)
    yield search.keep(single)
    yield search.refine(single, bases[0])
    if (covariance := sample.tile_covariance()) is not None:
        bases.append(Basis(*_powers(covariance, -0.5, -0.5)))
    evenly = sample.positive / sample.sizes.double().repeat_interleave(sample.sizes)
    moments = sample.weighted_sums(evenly)
    for basis in bases:
        yield search.refine(search.estimate(moments, evenly, basis), basis)


class _Search:
    """Directions are (F + 1, M): one without each fold, and last the one from all bags."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        ones = torch.ones(len(sample.folds), dtype=torch.float64)
        self._negative = (~sample.positive).double()
        self._counts = without_each(sample.fold_sums(ones))
        self._means = without_each(sample.weighted_sums(ones)) / self._counts

    def keep(self, directions: Tensor) -> Candidate:
        """Fit the window and the shift along directions that stay as they are."""
        directions = self._unit(directions)
        values = self.sample.project(directions[:-1])
        weighing = weigh(self.sample, values, self._negative, self.sample.windows, _COARSE)
        return self._finish(directions, values, self._locate(weighing.mixture, values)[1])

    def refine(self, directions: Tensor, basis: Basis) -> Candidate:
        """Locate the windows and estimate the direction in turn, until it settles."""
        sample, background = self.sample, self._negative
        directions = self._unit(directions)
        values, windows = sample.project(directions[:-1]), sample.windows
        for iteration in range(_ROUNDS):
            weighing = weigh(sample, values, background, windows, _COARSE)
            windows = sample.windows if iteration % 4 == 3 else weighing.ranking[:4]
            inside, background = self._locate(weighing.mixture, values)
            moments = self._moments(directions, values, inside, weighing.mixture.mean_shift)
            directions = self._unit(self.estimate(moments, inside, basis))
            earlier, values = values, sample.project(directions[:-1])
            if torch.cosine_similarity(earlier, values, dim=0) > _SETTLED:
                break
        return self._finish(directions, values, background)

    def _finish(self, directions: Tensor, values: Tensor, background: Tensor) -> Candidate:
        weighing = weigh(self.sample, values, background, self.sample.windows, _FINE)
        return Candidate(directions[-1], weighing, values)

    def _locate(self, mixture: Mixture, values: Tensor) -> tuple[Tensor, Tensor]:
        """(T,) each instance's chance of lying in a window, and its weight as background."""
        covers = [mixture.log_ratios(*pair)[1] for pair in self.sample.by_raster(values)]
        inside = torch.cat(covers) * self.sample.positive
        return inside, 1 - inside if mixture.generative else self._negative

    def _moments(self, directions: Tensor, values: Tensor, inside: Tensor, shift: float) -> Tensor:
        """(F, M) each fold's sum of instances, weighted by their chance of being shifted.

        Those chances came from `values`, so the sum leans along the present direction whatever
        the truth. That part is regressed out, and what the fitted shift predicts takes its place.
        """
        sample = self.sample
        lean = sample.fold_sums(inside * values)
        expected = shift * sample.fold_sums(inside * (inside - inside.mean()))
        regression = _times(directions[:-1], sample.correlation)
        return sample.weighted_sums(inside) + regression * (expected - lean)

    def estimate(self, moments: Tensor, inside: Tensor, basis: Basis) -> Tensor:
        """Regress the features on `inside`, and shrink the coefficients."""
        total = without_each(self.sample.fold_sums(inside))
        squares = without_each(self.sample.fold_sums(inside.square()))
        information = (squares - total.square() / self._counts).clamp(min=1e-12)
        scores = (without_each(moments) - total * self._means) / information.sqrt()
        return _times(shrink(_times(scores, basis.analyse)), basis.detect)

    def _unit(self, directions: Tensor) -> Tensor:
        """Scale each direction so that the instances have variance 1 along it."""
        variances = (_times(directions, self.sample.correlation) * directions).sum(1, keepdim=True)
        return directions / variances.sqrt().clamp(min=1e-100)


def _powers(matrix: Tensor, *powers: float) -> list[Tensor]:
    variances, axes = torch.linalg.eigh(matrix)
    return [axes * variances.clamp(min=1e-4).pow(power) @ axes.T for power in powers]


def _times(rows: Tensor, matrix: Tensor | None) -> Tensor:
    return rows if matrix is None else rows @ matrix.T
