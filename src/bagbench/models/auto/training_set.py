"""The training bags as every expert sees them: standardised, in folds, with their residuals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bagbench.bags.batch import BagSource, Batch, in_order
from bagbench.io.errors import InputError
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.objective import Objective
from bagbench.models.auto.pooling import windows
from bagbench.models.folds import assign_folds
from bagbench.models.interface import Stages
from bagbench.models.scan.raster import FEW, Raster, layout_of, typical_bags
from bagbench.tasks import Task
from bagbench.tasks.base import Array

_FOLDS = 5
_SAMPLE = 2**15  # instances from which the features' moments are estimated
_SKEWED = 0.5  # the median skewness from which non-negative features get a square root
_ALIKE = 0.02  # the correlation from which neighbours count as resembling each other
_TILE = 4  # its side, in instances
CLIP = 10.0  # standard deviations


class Scaler(Fitted):
    """Standardises features, after a square root if they are like counts or rectified units."""

    rooted: Tensor  # () 1 or 0
    centre: Tensor  # (M,)
    gain: Tensor  # (M,) 0 for a constant feature

    def fit(self, sample: Tensor) -> None:
        spread, centre = torch.std_mean(sample, dim=0, correction=0)
        skewness = ((sample - centre) / spread).pow(3).mean(0).nanmedian()
        self.rooted = ((sample.min() >= 0) & (skewness > _SKEWED)).float()
        spread, self.centre = torch.std_mean(self._root(sample), dim=0, correction=0)
        self.gain = torch.where(spread > 1e-6 * self.centre.abs(), 1 / spread, 0)

    def forward(self, features: Tensor) -> Tensor:
        return (self._root(features) - self.centre).mul_(self.gain).clamp_(-CLIP, CLIP)

    def _root(self, features: Tensor) -> Tensor:
        return features.clamp(min=0).sqrt_() if self.rooted else features


class Part(NamedTuple):
    rows: slice  # among the N bags
    batch: Batch  # with standardised features
    raster: Raster


class TrainingSet:
    """N bags in K folds by patient. Of their features, it keeps only a sample of fixed size."""

    def __init__(
        self, bags: BagSource, labels: Array, task: Task, scaler: Scaler, stages: Stages
    ) -> None:
        self.bags, self.task, self._scaler, self.stages = bags, task, scaler, stages
        if len(np.unique(labels, axis=0)) < 2:
            raise InputError("auto needs training bags whose labels differ. Add some.")
        self.objective = Objective(task, labels, bags.groups)
        residuals = self.objective.residuals
        self.residuals = (residuals / residuals.std()).float()  # (N, O) of the best constant
        order = self.residuals.argmax(1) if task.outputs > 1 else self.residuals[:, 0]
        shuffled = torch.randperm(len(order))
        self.folds = assign_folds(
            shuffled[order[shuffled].argsort(stable=True)], bags.groups, _FOLDS
        )
        # (N, K + 1) the bags of each fold's fit, and last those of the fit that is kept
        self.members = self.folds[:, None] != torch.arange(int(self.folds.max()) + 2)
        # (N,) whether a bag's fold was fitted to labels that differ
        varied = [len(np.unique(labels[own], axis=0)) > 1 for own in self.members.T.numpy()]
        self.tested = torch.tensor(varied)[self.folds]
        # (N, K + 1, O) the residuals, centred on the bags of each fit and 0 on the others
        self.targets = self.centred(self.residuals[:, None])
        raw, self.owners = _sample(bags)
        scaler.fit(raw)
        self.sample = scaler(raw)  # (S, M), from the bags `owners`
        typical = typical_bags(bags)
        self.layout, self._rasters = layout_of(typical), dict[int, Raster]()
        self.windows = windows(self.layout)
        self.resemblance = _resemblance(replace(typical, features=scaler(typical.features)))
        self.means, self.tiles = stages.once("moments", self._moments)

    def parts(self) -> Iterator[Part]:
        """One pass over the bags."""
        first = 0
        for batch in in_order(self.bags):
            rows = slice(first, first := first + len(batch))
            raster = self._rasters.get(first) or Raster(batch, self.layout.grain)
            if self.bags.sizes[:first].sum() <= FEW:
                self._rasters[first] = raster
            yield Part(rows, replace(batch, features=self._scaler(batch.features)), raster)

    def centred(self, values: Tensor) -> Tensor:
        """(N, K + 1, ...) less their mean over each fit's bags, and 0 on the other bags."""
        members = self.members.view(*self.members.shape, *[1] * (values.ndim - 2))
        return (values - (values * members).sum(0) / members.sum(0)) * members

    def _moments(self) -> tuple[Tensor, Tensor | None]:
        """(N, M) the means of bags, and if neighbours are alike, the (M, M) covariance of tiles.

        What varies slowly across a slide does not average out in a window, and only tiles show so.
        """
        means, gram, count = [], self.sample.new_zeros(self.bags.width, self.bags.width), 0
        for _, batch, raster in self.parts():
            means.append(torch.stack([bag.mean(0) for bag in batch.split(batch.features)]))
            if self.resemblance:
                within = batch.features.sub_(means[-1][batch.owner])
                tiles = raster.tile_sums(within, _TILE)
                gram, count = gram.addmm_(tiles.T, tiles), count + len(tiles)
        return torch.cat(means).cpu(), gram.cpu() / count if count else None


def _sample(bags: BagSource) -> tuple[Tensor, Tensor]:
    """Instances at random, as many of each bag as it has up to an equal share, and their bags."""
    sizes = torch.from_numpy(bags.sizes)
    share = max(_SAMPLE / len(sizes), 2) if sizes.sum() > _SAMPLE else np.inf
    features, owners, first = [], [], 0
    for batch in in_order(bags):
        if not batch.features.sum(1).isfinite().all():
            raise InputError("the features hold NaN or infinite values. Remove those instances.")
        owner = torch.repeat_interleave(batch.sizes)
        kept = (torch.rand(len(owner)) * batch.sizes[owner] < share).nonzero().squeeze(1)
        features.append(batch.features[batch.to_device(kept)])
        owners.append(first + owner[kept])
        first += len(batch)
    return torch.cat(features), torch.cat(owners)


def _resemblance(batch: Batch) -> float:
    """The correlation of neighbours' features once their bag's mean is off; 0 if it is slight."""
    if batch.positions is None:
        return 0.0
    features = torch.cat([bag - bag.mean(0) for bag in batch.split(batch.features.cpu())])
    following = batch.neighbours([(1, 0), (0, 1)])
    own, side = (following >= 0).nonzero()[:_SAMPLE].T
    pairs = features[own].flatten(), features[following[own, side]].flatten()
    correlation = float(torch.cosine_similarity(*pairs, dim=0))
    return correlation if correlation > _ALIKE else 0.0
