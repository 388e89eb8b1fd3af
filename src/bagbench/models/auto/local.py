"""Experts that look for instances: one for each shape of lesion and each way to pool it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.auto import pooling
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.pooling import Baseline, Readout, Shape
from bagbench.models.auto.search import Search
from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.auto.whitening import spaces
from bagbench.models.scan.raster import Raster

_SKEWED, _SURE = 0.5, 2.5  # the skewness, and its standard errors, from which a map is flipped


class Local(Fitted):
    shapes: Tensor  # (C, 4) the fields of `Shape`
    sides: Tensor  # (S, O) which output each side of the labels raises or lowers
    directions: Tensor  # (C, S, D, M)
    flips: Tensor  # (C, S, D) -1 where a direction points away from its lesion, and otherwise 1

    def __init__(self) -> None:
        super().__init__()
        self.flips = torch.ones(())

    def fit(self, data: TrainingSet) -> Tensor:
        """(K + 1, C, S, D, M) the directions without each fold, and last those that are kept."""
        task, device = data.task, data.sample.device
        sides, kinds = torch.eye(task.outputs), pooling.KINDS if task.has_negatives else 1
        if task.outputs == 1:  # instances may raise it, or lower it
            sides = torch.cat([sides, -sides])
        shapes, found = [], []
        for space in spaces(data.sample, data.owners, data.resemblance > 0):
            own = [
                shape for each in space.baselines for shape in pooling.shapes(data.typical, each)
            ]
            shapes += own
            found.append(Search(data, space, own, sides, kinds).run().flatten(3, 4))
        fits = torch.cat(found).transpose(0, 1).contiguous().to(device)
        self.shapes, self.sides = torch.tensor(shapes).to(device), sides.to(device)
        self.directions = fits[-1].clone()
        return fits

    def forget_unused(self, shares: Tensor) -> None:
        """A search that found nothing may have settled on one bag, which must not be stored."""
        used = torch.zeros(self.directions.shape[:3])
        for shape, side, start, stop in self._in_use(shares):
            used[self._shapes().index(shape), side, start:stop] = 1
        self.directions = torch.where(used[..., None].to(self.directions) > 0, self.directions, 0)

    def orient(self, data: TrainingSet, fits: Tensor) -> Tensor:
        """Find the `flips`, and give the directions of all fits as a map needs them.

        Beside a strong lesion, ordinary instances stand out from their bag or their surroundings
        in the opposite direction. A search can settle on that halo, which predicts well. It shows
        as a negative skew of the scores in the bags that hold the lesion.
        """
        targets = (data.targets() @ self.sides.cpu().T)[..., None]  # (N, K + 1, S, 1)
        skews = torch.zeros(len(targets), *fits.shape[:-1])
        centred = {c: s for c, s in enumerate(self._shapes()) if s.baseline != Baseline.COHORT}
        for rows, batch in data.batches() if centred else ():
            raster = Raster(batch)
            for index, shape in centred.items():
                values = (batch.features @ fits[:, index].flatten(0, 2).T).cpu()
                own = pooling.skewness(raster, values, shape)
                skews[rows, :, index] = own.unflatten(1, fits[:, index].shape[:3])
        terms = targets[:, :, None] * (skews - skews.mean(0))
        excess = 2 * terms.sum(0) / targets.abs().sum(0)[:, None]
        flipped = (excess < -_SKEWED) & (F.normalize(terms, dim=0).sum(0) < -_SURE)
        flips = torch.where(flipped, -1.0, 1.0).to(fits)
        self.flips = flips[-1].clone()
        return fits * flips[..., None]

    def project(
        self, batch: Batch, fits: Tensor | None = None, folds: Sequence[int] = ()
    ) -> Tensor:
        """(T, C, S, D) the instances along the directions, or along those of their bags' folds."""
        if fits is None:
            values = batch.features @ self.directions.flatten(0, 2).T
        else:
            bags = zip(batch.split(batch.features), folds, strict=True)
            values = torch.cat([bag @ fits[fold].flatten(0, 2).T for bag, fold in bags])
        return values.cpu().double().view(len(values), *self.directions.shape[:3])

    def forward(self, batch: Batch, values: Tensor) -> Tensor:
        """(B, E, O), from what `project` gives."""
        raster, sides = Raster(batch), self.sides.cpu()
        pairs = zip(values.unbind(1), self._shapes(), strict=True)
        peaks = torch.cat([pooling.read(raster, *pair) for pair in pairs], 1)  # (B, C × R, S)
        return (peaks * sides.sum(1)).reshape(len(batch), -1, sides.shape[1])

    def experts(self) -> list[tuple[Shape, Readout, int]]:
        """The shape, the readout and the side of each. With many classes, one reads all sides."""
        sides = range(len(self.sides) // self.sides.shape[1])
        return list(product(self._shapes(), pooling.readouts(self.directions.shape[2]), sides))

    def evidence(self, batch: Batch, values: Tensor, shares: Tensor) -> Tensor:
        """(2, T, O) the instances' standard deviations towards each output, under (E,) shares.

        The first are as the experts' windows pool them, and the second each instance's alone.
        """
        raster, shapes, sides = Raster(batch), self._shapes(), self.sides.cpu().double()
        total = sides.new_zeros(2, len(values), sides.shape[1])
        for (shape, side, start, stop), share in self._in_use(shares).items():
            own = pooling.centre(raster, values[:, shapes.index(shape), side, start:stop], shape)
            maps = torch.stack([pooling.surroundings(raster, kind, shape) for kind in own.T])
            total += share * torch.stack([maps.amax(0), own.amax(1)])[..., None] * sides[side]
        return total

    def _in_use(self, shares: Tensor) -> dict[tuple[Shape, int, int, int], float]:
        """The (E,) shares, summed by the shape, the side, and the first and last directions."""
        totals = defaultdict[tuple[Shape, int, int, int], float](float)
        for (shape, readout, first), share in zip(self.experts(), shares.tolist(), strict=True):
            for side in range(first, first + self.sides.shape[1]) if share else ():
                totals[shape, side, readout.directions.start, readout.directions.stop] += share
        return totals

    def _shapes(self) -> list[Shape]:
        return [Shape(*row) for row in self.shapes.tolist()]
