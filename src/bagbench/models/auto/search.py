"""Finds directions in feature space along which instances tell the labels apart.

Each pass finds where every bag peaks along the present direction. The next direction is the
covariance of the features there with the labels, whitened. A bag's peaks are only sought along a
direction that was estimated without that bag's part, so the search cannot lock on to its noise.
Peaks are sought at L scales, and each counts as far as its peaks went with the labels last time.

One pass serves all searches, whose axes are K fits, S sides of the labels, and G sets of D
directions. In the first set every direction sees every bag, so they find things that occur
together. In the second they compete for a bag, so they find kinds of which any one will do.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto import pooling
from bagbench.models.auto.pooling import CAP, SHARP
from bagbench.models.auto.starts import starts
from bagbench.models.auto.training_set import Part, TrainingSet
from bagbench.models.auto.whitening import Space
from bagbench.models.scan.sample import without_each
from bagbench.models.scan.shrink import shrink_each

_PASSES, _PARTS = 12, 12
_SOFT = 1.0  # the sharpness of the first scale, at which many instances count at once
_GAUSSIAN = 2.5  # that of windows of independent features, whose noise has no long tail
_CONTRAST = 2 / 3  # the weight of bags on the other side, so that what all bags hold cannot win
_MEMORY = 0.6  # the last estimate's weight in the next, which keeps the search from swinging
_INCUMBENT = 1.0  # nats by which a direction must beat the first to take its place
_SPARSE = 6.0  # nats that the first direction needs to be sparse, so that one can stay dense
_PAIRED = 0.5  # standard errors by which two directions together must beat each alone


class _State(NamedTuple):
    units: Tensor  # (parts + 1, K, S, G, D, M) whitened: without each part, and then with all
    estimate: Tensor  # the same, before shrinking and scaling
    spreads: Tensor  # (L, K, S, G, D) of each scale's sums, in the bags on the other side
    shares: Tensor  # (L, K, S, G, D) of the scales


def find_directions(
    data: TrainingSet, spaces: Sequence[Space], sides: Tensor, kinds: int
) -> Tensor:
    """(spaces, K, S, G × D, M) directions over standardised features, the strongest first.

    `sides` is (S, O): each row picks an output, and whether it is to rise or to fall.
    """
    targets, parts = data.targets @ sides.T, torch.randperm(len(data.targets)) % _PARTS
    by_part = F.one_hot(parts, _PARTS).float()
    moments = without_each(torch.einsum("np,nks,nm->pksm", by_part, targets, data.means))
    states = []
    for space in spaces:
        of_means = _units(space, moments @ space.whitener, torch.zeros(()))
        units = starts(data, space, targets, of_means, kinds)
        ones = torch.ones(len(data.windows) + 1, *units.shape[1:-1])
        states.append(_State(_apart(units), torch.zeros_like(units), ones, ones / len(ones)))
    done, saved = data.stages.get("search", (0, states))
    states = [_State(*state) for state in saved]
    for count in range(done + 1, _PASSES + 1):
        passes = [_Pass(data, targets, parts, *pair) for pair in zip(spaces, states, strict=True)]
        for part in data.parts():
            for each in passes:
                each.add(part)
        states = [each.finish() for each in passes]
        data.stages.put("search", (count, list(map(tuple, states))))
    found = [state.units[-1] @ space.whitener for space, state in zip(spaces, states, strict=True)]
    return torch.stack(found).flatten(3, 4)


class _Pass:
    def __init__(
        self, data: TrainingSet, targets: Tensor, parts: Tensor, space: Space, state: _State
    ) -> None:
        """`targets` is (N, K, S), and `parts` has each bag's."""
        self._data, self._parts, self._space, self._state = data, parts, space, state
        self._targets = targets[..., None, None]
        self._others = F.normalize(self._targets.clamp(max=0).neg(), p=1, dim=0)
        of_windows = _GAUSSIAN if space.independent else SHARP
        self._sharpness = [_SOFT, SHARP, *[of_windows] * (len(data.windows) - 1)]
        self._weights = (state.units[:-1] @ space.whitener).flatten(1, -2).to(data.bags.device)
        self._moments = torch.zeros_like(self._weights)  # (parts, K × S × G × D, M)
        self._leans = torch.zeros(self._weights.shape[:2])
        self._squares = torch.zeros_like(state.spreads)
        self._peaks = torch.zeros(len(parts), *state.spreads.shape)

    def add(self, part: Part) -> None:
        """Add the features at each bag's peaks to the moments of its part."""
        rows, batch, raster = part
        bags = list(zip(batch.split(batch.features), self._parts[rows].tolist(), strict=True))
        values = torch.cat([bag @ self._weights[number].T for bag, number in bags]).cpu()
        limit = CAP * self._state.spreads[0].flatten()
        levelled = (pooling.centre(raster, values, self._space.shape) / limit).tanh_()
        slopes = self._slopes(part, levelled * limit).mul_(1 - levelled.square_())
        slopes = pooling.centre(raster, slopes, self._space.shape, transposed=True)
        targets = self._targets[rows].expand_as(self._peaks[rows, 0]).flatten(1)
        if self._space.independent:
            # The other side's bags hold only noise, save along the direction that they were
            # searched in. That lean is all that is taken from them.
            leans = raster.means(slopes * values) * batch.sizes[:, None] * targets.clamp(max=0)
            self._leans.index_add_(0, self._parts[rows], leans)
        contrast = 0 if self._space.independent else _CONTRAST
        slopes *= torch.where(targets > 0, targets, contrast * targets)[raster.owner]
        for (bag, number), own in zip(bags, batch.split(batch.to_device(slopes)), strict=True):
            self._moments[number].addmm_(own.T, bag)

    def _slopes(self, part: Part, values: Tensor) -> Tensor:
        """Record the bags' peaks, and give their slopes in the (T, K × S × G × D) values."""
        (rows, _, raster), (_, _, spreads, shares) = part, self._state
        scales = [raster.placements(window) for window in [(1, 1), *self._data.windows]]
        chances, cells = [], (-1, *spreads.shape[1:])
        for scale, (placements, sharpness) in enumerate(zip(scales, self._sharpness, strict=True)):
            sums, prior = pooling.deviations(placements, values), placements.log_prior.float()
            squares = (prior.exp().mT @ sums.square()).view(cells)
            self._squares[scale] += (self._others[rows] * squares).sum(0)
            odds = torch.addcmul(prior, sums, sharpness / spreads[scale].flatten(), out=sums)
            top = odds.amax(1, keepdim=True)
            total = odds.sub_(top).clamp_(min=-40).exp_().sum(1, keepdim=True)
            self._peaks[rows, scale] = ((top + total.log()) / sharpness).view(cells)
            chances.append((odds.div_(placements.counts.clamp(min=1).sqrt()), total))
        won = (SHARP * (self._peaks[rows] * shares).sum(1)).softmax(-1)
        won[..., 0, :] = 1  # the first set's directions do not compete
        slopes = torch.zeros_like(values)
        for placements, (odds, total), weight in zip(
            scales, chances, shares / spreads, strict=True
        ):
            slopes += placements.spread(odds.mul_((won * weight).flatten(1)[:, None] / total))
        return slopes

    def finish(self) -> _State:
        units, estimate, earlier, _ = self._state
        # A single feature has no noise to unlearn, and keeps its lean.
        sparsity = units.square().square().sum(-1, keepdim=True)
        leans = self._leans.view_as(sparsity[:-1]) * (1 - sparsity[:-1]) * units[:-1]
        moments = self._moments.cpu().view_as(leans) @ self._space.whitener + leans
        spreads = self._squares.sqrt().clamp(min=1e-3)
        peaks = self._peaks * (earlier / spreads)
        errors = torch.stack([self._errors(scale) for scale in peaks.unbind(1)])
        nats = len(peaks) / 2 * (errors.clamp(min=0).square() / len(peaks)).log1p()
        shares = (nats / (nats.amax(0).sqrt() / 2).clamp(min=1)).softmax(0)
        merits = (nats * shares).sum(0)
        if self._space.independent:  # the best of many features goes with any labels
            merits -= sparsity[-1, ..., 0].sqrt() * math.log(2 * units.shape[-1])
        order = self._order(merits, (peaks * shares).sum(1))[None]
        estimate = _taken(_MEMORY * estimate + without_each(moments), order[..., None])
        spreads, shares = _taken(spreads, order), _taken(shares, order)
        margins = torch.zeros(units.shape[3:-1])
        margins[0, 0] = _SPARSE
        return _State(_apart(_units(self._space, estimate, margins)), estimate, spreads, shares)

    def _order(self, merits: Tensor, peaks: Tensor) -> Tensor:
        """(K, S, G × D) each set's directions, from the best.

        The first set starts with a pair that is best together, or with the best of either set.
        """
        first, peaks, count = merits[:, :, :1], peaks[:, :, :, :1], merits.shape[-1]
        first[..., 0] += _INCUMBENT
        if count > 1:
            pairs = torch.combinations(torch.arange(count))
            joint, best = self._errors(-(-SHARP * peaks[..., pairs]).logsumexp(-1)).max(-1)
            paired = joint > self._errors(peaks).amax(-1) + _PAIRED
            members = F.one_hot(pairs[best], count).sum(-2) * paired[..., None]
            first += members * (1 + 2 * first.abs().max())
        merits, order = merits.sort(dim=-1, descending=True, stable=True)
        order += count * torch.arange(order.shape[2])[:, None]
        overtaken = merits[:, :, -1, 0] > merits[:, :, 0, 0] + _INCUMBENT
        order[:, :, 0, 0] = torch.where(overtaken, order[:, :, -1, 0], order[:, :, 0, 0])
        return order.flatten(2)

    def _errors(self, peaks: Tensor) -> Tensor:
        """By how many standard errors (N, K, S, G, D) peaks go with their fits' targets."""
        units = F.normalize(self._data.centred(peaks), dim=0)
        correlations = (units * F.normalize(self._targets, dim=0)).sum(0).clamp(-0.99, 0.99)
        return correlations * (len(peaks) / (1 - correlations.square())).sqrt()


def _taken(values: Tensor, order: Tensor) -> Tensor:
    """(any, K, S, G, D, ...) in an order that runs over G and D together."""
    return values.flatten(3, 4).take_along_dim(order, 3).view_as(values)


def _units(space: Space, estimates: Tensor, margins: Tensor) -> Tensor:
    """Where features are independent a few may carry it all, and the rest is shrunk away."""
    return F.normalize(shrink_each(estimates, margins) if space.independent else estimates, dim=-1)


def _apart(units: Tensor) -> Tensor:
    """Gram–Schmidt, so that each direction of a set must find something else."""
    found: list[Tensor] = []
    for unit in units.unbind(-2):
        shared = sum((unit * earlier).sum(-1, keepdim=True) * earlier for earlier in found)
        found.append(F.normalize(unit - shared, dim=-1))
    return torch.stack(found, -2)
