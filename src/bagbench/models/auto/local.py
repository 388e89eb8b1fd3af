"""Experts that look for instances: one for each shape of lesion and each way to pool it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.auto import pooling
from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.pooling import ANY_SIZE, SHARP, Baseline, Readout, Shape
from bagbench.models.auto.search import find_directions
from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.auto.whitening import Space
from bagbench.models.scan.raster import Raster

_SKEWED, _SURE = 0.5, 2.5  # the skewness, and its standard errors, from which a map is flipped


class Local(Fitted):
    shapes: Tensor  # (C, 3) the fields of `Shape`
    grain: Tensor  # () the side of a window's cells, in grid steps
    sides: Tensor  # (S, O) which output each side of the labels raises or lowers
    directions: Tensor  # (C, S, D, M) along which the shape's sums have a deviation of 1
    flips: Tensor  # (C, S, D) -1 where a direction points away from its lesion, and otherwise 1

    def fit(self, data: TrainingSet, spaces: Sequence[Space]) -> tuple[Tensor, Tensor]:
        """The directions and the flips of K + 1 fits: without each fold, and last those kept."""
        task, device = data.task, data.sample.device
        sides, kinds = torch.eye(task.outputs), pooling.KINDS if task.has_negatives else 1
        if task.outputs == 1:  # instances may raise it, or lower it
            sides = torch.cat([sides, -sides])
        windows = [*data.windows, ANY_SIZE] if len(data.windows) > 1 else data.windows
        self.shapes = torch.tensor([(*window, s.baseline) for s in spaces for window in windows])
        self.grain, self.sides = torch.tensor(data.layout.grain), sides
        found = find_directions(data, spaces, sides, kinds).to(device)
        fits, flips = _for_shapes(data, found, self._shapes(), data.targets @ sides.T)
        self.directions, self.flips = fits[-1].clone(), flips[-1].clone()
        return fits, flips

    def forget_unused(self, shares: Tensor) -> None:
        """A search that found nothing may have settled on one bag, which must not be stored."""
        used = torch.zeros(self.directions.shape[:3])
        for index, side, start, stop in self._in_use(shares):
            used[self._parts(index), side, start:stop] = 1
        self.directions = torch.where(used[..., None].to(self.directions) > 0, self.directions, 0)

    def project(
        self, batch: Batch, fits: Tensor | None = None, folds: Sequence[int] = ()
    ) -> Tensor:
        """(T, C, S, D) the instances along the directions, or along those of their bags' folds."""
        if fits is None:
            values = batch.features @ self.directions.flatten(0, 2).T
        else:
            bags = zip(batch.split(batch.features), folds, strict=True)
            values = torch.cat([bag @ fits[fold].flatten(0, 2).T for bag, fold in bags])
        return values.cpu().view(len(values), *self.directions.shape[:3])

    def forward(self, raster: Raster, values: Tensor, weights: Tensor | None = None) -> Tensor:
        """(B, E, O), from what `project` gives. Experts with (E,) `weights` of 0 may give 0."""
        sides, shapes = self.sides.cpu(), self._shapes()
        readouts = pooling.readouts(values.shape[3])
        used = torch.ones(len(self.experts())) if weights is None else weights
        pairs = used.view(len(shapes), len(readouts), -1).any(2).nonzero().tolist()
        needed = defaultdict[int, set[Readout]](set)
        for index, place in pairs:
            for part in self._parts(index):
                needed[part].add(readouts[place])
        peaks = {c: pooling.read(raster, values[:, c], shapes[c], own) for c, own in needed.items()}
        outputs = values.new_zeros(len(raster.sizes), len(shapes), len(readouts), len(sides))
        for index, place in pairs:
            readout = readouts[place]
            each = torch.stack([peaks[part][readout] for part in self._parts(index)])
            best = (readout.sharpness * each).logsumexp(0) / readout.sharpness
            outputs[:, index, place] = readout.across_kinds(best)
        return (outputs * sides.sum(1)).reshape(len(outputs), -1, sides.shape[1])

    def experts(self) -> list[tuple[Shape, Readout, int]]:
        """The shape, the readout and the side of each. With many classes, one reads all sides."""
        sides = range(len(self.sides) // self.sides.shape[1])
        return list(product(self._shapes(), pooling.readouts(self.directions.shape[2]), sides))

    def evidence(self, raster: Raster, values: Tensor, shares: Tensor) -> Tensor:
        """(2, T, O) the instances' standard deviations towards each output, under (E,) shares.

        The first are as the experts' windows pool them, and the second are not even centred.
        """
        shapes, sides = self._shapes(), self.sides.cpu().double()

        @cache
        def covered(part: int, side: int, start: int, stop: int) -> Tensor:
            own = pooling.centre(raster, values[:, part, side, start:stop], shapes[part])
            return pooling.covering(raster, own.double(), shapes[part].window)

        total = sides.new_zeros(2, len(values), sides.shape[1])
        for (index, side, start, stop), share in self._in_use(shares).items():
            parts = self._parts(index)
            each = torch.stack([covered(part, side, start, stop) for part in parts])
            both = (SHARP * each).logsumexp(0) / SHARP, values[:, parts[0], side, start:stop]
            total += share * torch.stack(both).amax(2, keepdim=True) * sides[side]
        return total

    def _in_use(self, shares: Tensor) -> dict[tuple[int, int, int, int], float]:
        """The (E,) shares, summed by the shape, the side, and the first and last directions."""
        totals, experts = defaultdict[tuple[int, int, int, int], float](float), self.experts()
        for place in shares.nonzero().flatten().tolist():
            index, (_, readout, first) = place * len(self.shapes) // len(experts), experts[place]
            span, share = readout.directions, float(shares[place])
            for side in range(first, first + self.sides.shape[1]):
                totals[index, side, span.start, span.stop] += share
        return totals

    def _parts(self, index: int) -> list[int]:
        """The shapes that one reads: itself, or if it has any size, the others of its baseline."""
        shapes = self._shapes()
        if shapes[index].window != ANY_SIZE:
            return [index]
        return [c for c in range(index) if shapes[c].baseline == shapes[index].baseline]

    def _shapes(self) -> list[Shape]:
        return [Shape(*row) for row in self.shapes.tolist()]


def _for_shapes(
    data: TrainingSet, found: Tensor, shapes: Sequence[Shape], targets: Tensor
) -> tuple[Tensor, Tensor]:
    """The (spaces, K + 1, S, D, M) directions as each shape reads them, and their flips.

    A shape's sums have a deviation of 1 in the bags on the other side, which hold no lesion.
    """
    spaces, cells = [int(shape.baseline) for shape in shapes], found.shape[1:-1]
    squares, skews = torch.zeros(len(targets), len(shapes), cells.numel()), []
    for rows, batch, raster in data.parts():
        values = [(batch.features @ each.flatten(0, 2).T).cpu() for each in found]
        for index, (shape, space) in enumerate(zip(shapes, spaces, strict=True)):
            if shape.window != ANY_SIZE:
                placements = raster.placements(shape.window)
                sums = pooling.deviations(placements, pooling.centre(raster, values[space], shape))
                squares[rows, index] = (placements.log_prior.exp().float() * sums.square_()).sum(1)
        within = pooling.centre(raster, torch.cat(values, 1), Shape(1, 1, Baseline.BAG))
        skews.append(raster.means(within**3) / raster.means(within**2).clamp(min=1e-12) ** 1.5)
    others = F.normalize(targets.clamp(max=0).neg(), p=1, dim=0)
    spreads = torch.einsum("nks,ncksd->cksd", others, squares.unflatten(2, cells)).sqrt()
    fits = found[spaces] * torch.where(spreads > 1e-3, 1 / spreads, 0)[..., None].to(found)
    means = torch.einsum("nm,cksdm->ncksd", data.means, found.cpu())
    flipped = _is_halo(targets[:, None, ..., None], means, torch.cat(skews).view_as(means))
    flipped[Baseline.COHORT] = False  # it has no halo
    flips = (1 - 2.0 * flipped)[spaces]
    return fits.transpose(0, 1).contiguous(), flips.transpose(0, 1)


def _is_halo(targets: Tensor, means: Tensor, skews: Tensor) -> Tensor:
    """Whether a direction points away from its lesion, from each of the (N, ...) bags' scores.

    Beside a strong lesion, ordinary instances stand out from their bag in the opposite direction.
    A search can settle on that halo, which predicts well. The scores of the bags that hold the
    lesion then have a lower mean, or where offsets hide that, a negative skew.
    """
    terms = [targets * (each - each.mean(0)) for each in (means, skews)]
    raised, skewed = (F.normalize(each, dim=0).sum(0) for each in terms)
    excess = 2 * terms[1].sum(0) / targets.abs().sum(0)
    return torch.where(raised.abs() > _SURE, raised < 0, (excess < -_SKEWED) & (skewed < -_SURE))
