"""The training bags as `scan` sees them: standardised, in folds, and read a batch at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, in_order
from bagbench.io.errors import InputError
from bagbench.models.folds import assign_folds
from bagbench.models.scan.raster import FEW, Raster, candidate_windows, layout_of, typical_bags
from bagbench.tasks.base import Array

_FOLDS = 16
_UNCORRELATED = 0.9  # from this shrinkage on, the features count as independent
_TILE = 6  # its side, in instances
_SMOOTH = 1.5  # the variance of a tile's sum, over that of independent instances


class Sample:
    """N bags of T instances in F folds. Only values per instance are kept, never the features."""

    def __init__(self, bags: BagSource, labels: Array) -> None:
        self.bags = bags
        self.labels = torch.from_numpy(labels).bool()
        if self.labels.all() or not self.labels.any():
            raise InputError(
                "scan needs positive and negative training bags, and got only one kind. Add bags "
                "of the other."
            )
        self.sizes = torch.from_numpy(bags.sizes)
        self.positive = self.labels.repeat_interleave(self.sizes)  # (T,)
        self.bag_folds = assign_folds(self.labels.byte().argsort(stable=True), bags.groups, _FOLDS)
        self.fold_count = int(self.bag_folds.max()) + 1
        self.folds = self.bag_folds.repeat_interleave(self.sizes)  # (T,)
        self.grain, *extent = layout_of(typical_bags(bags))
        self.windows = candidate_windows(*extent)
        self._measure()

    def _measure(self) -> None:
        """One pass for the rasters and the moments."""
        width, count = self.bags.width, len(self.folds)
        self.centre = self.bags.batch([0]).features.mean(0)  # near enough for the sums to be exact
        total = torch.zeros(width, dtype=torch.float64, device=self.bags.device)
        gram = total.new_zeros(width, width)
        self.rasters = []
        for batch in in_order(self.bags):
            centred = batch.features - self.centre
            total += centred.sum(0)
            gram += centred.T @ centred
            self.rasters.append(Raster(batch, self.grain, remember=count <= FEW))
            if batch.positions is None:  # even if the typical bags have them
                self.windows = candidate_windows(1, 1)
        if not gram.isfinite().all():
            raise InputError("the features hold NaN or infinite values. Remove those instances.")
        self.centre = self.centre + (total / count).to(self.centre.dtype)
        covariance = (gram / count - torch.outer(total, total) / count**2).cpu()
        spread = covariance.diagonal().clamp(min=0).sqrt()
        constant = spread <= 1e-6 * self.centre.abs().cpu()
        self.gain = torch.where(constant, 0, 1 / spread)  # (M,) standardises a centred feature
        self.correlation = shrunk_correlation(covariance * torch.outer(self.gain, self.gain), count)

    def _centred(self) -> Iterator[tuple[slice, Tensor]]:
        """Each batch's rows among the T, and its centred features."""
        first = 0
        for batch in in_order(self.bags):
            last = first + len(batch.features)
            yield slice(first, last), batch.features - self.centre
            first = last

    def tile_covariance(self) -> Tensor | None:
        """(M, M) the covariance of sums over tiles, or None if instances are independent.

        What varies slowly across a slide does not average out in a window. This covariance says
        so, where that of single instances does not.
        """
        width, count = self.bags.width, 0
        gram = self.gain.new_zeros(width, width)
        for raster, (_, features) in zip(self.rasters, self._centred(), strict=True):
            sums = raster.tile_sums(features, _TILE)
            gram += (sums.T @ sums).cpu()
            count += len(sums)
        covariance = gram / count * torch.outer(self.gain, self.gain)
        if covariance.diagonal().mean() < _SMOOTH:
            return None
        return covariance + (width / count + 1e-3) * torch.eye(width)

    def by_raster(self, values: Tensor) -> Iterator[tuple[Raster, Tensor]]:
        """Each batch's raster, with its part of the (T,) `values`."""
        parts = values.split([len(raster.owner) for raster in self.rasters])
        return zip(self.rasters, parts, strict=True)

    def project(self, directions: Tensor) -> Tensor:
        """(T,) each standardised instance along its fold's row of the (F, M) `directions`."""
        weights = (directions * self.gain).to(self.centre).T
        values = torch.cat(
            [
                (features @ weights).cpu().gather(1, self.folds[rows, None])
                for rows, features in self._centred()
            ]
        )
        return values.squeeze(1).double()

    def weighted_sums(self, weights: Tensor) -> Tensor:
        """(F, M) each fold's sum of standardised instances under the (T,) `weights`."""
        sums = self.gain.new_zeros(self.fold_count, self.bags.width)
        for rows, features in self._centred():
            by_fold = weights.new_zeros(self.fold_count, len(features))
            by_fold.scatter_(0, self.folds[None, rows], weights[None, rows])
            sums += (by_fold.to(features) @ features).cpu()
        return sums * self.gain

    def fold_sums(self, values: Tensor) -> Tensor:
        """(T,) to (F, 1)."""
        return values.new_zeros(self.fold_count).index_add_(0, self.folds, values)[:, None]


def without_each(sums: Tensor) -> Tensor:
    """(F, ...) sums per fold to (F + 1, ...): the total without each fold, then with all."""
    total = sums.sum(0, keepdim=True)
    return torch.cat([total - sums, total])


def shrunk_correlation(correlation: Tensor, count: int) -> Tensor | None:
    """Schäfer and Strimmer's estimate of the correlations, or None if they are mere chance."""
    width = int(correlation.diagonal().count_nonzero())  # constant features have none
    off_diagonal = correlation.fill_diagonal_(0)
    chance = width * (width - 1) / count
    if chance >= _UNCORRELATED * (seen := float(off_diagonal.square().sum())):
        return None
    return ((1 - max(chance / seen, 1e-3)) * off_diagonal).fill_diagonal_(1)
