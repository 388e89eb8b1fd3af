"""Finds directions in feature space along which instances tell the labels apart.

Each pass finds where every bag peaks along the present direction. The next direction is the
covariance of the features there with the labels, whitened. A bag's peaks are only sought along a
direction that was estimated without that bag, so the search cannot lock on to its noise.

One pass serves all searches, whose axes are C shapes, K fits, S sides of the labels, and G sets
of D directions. In the first set every direction sees every bag, so they find things that occur
together. In the second they compete for a bag, so they find kinds of which any one will do.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.auto.pooling import SHARP, Placements, Shape, centre
from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.auto.whitening import Space
from bagbench.models.scan.raster import Raster
from bagbench.models.scan.sample import without_each
from bagbench.models.scan.shrink import shrink_each

_PASSES, _PARTS = 12, 8
_CONTRAST = 2 / 3  # the weight of bags on the other side, so that what all bags hold cannot win
_MEMORY = 0.2  # the last estimate's share in the next, which keeps the search from swinging
_JITTER = 0.5  # of the further directions' starts
_SCREENED = 512  # bags that are enough to find single features by


class Search:
    def __init__(
        self, data: TrainingSet, space: Space, shapes: Sequence[Shape], sides: Tensor, kinds: int
    ) -> None:
        """`sides` is (S, O): each row picks an output, and whether it is to rise or to fall."""
        self._data, self._space, self._shapes, self._kinds = data, space, shapes, kinds
        self._targets = data.targets() @ sides.T  # (N, K, S)
        self._pulls = torch.where(self._targets > 0, self._targets, _CONTRAST * self._targets)
        self._parts = torch.randperm(len(self._targets)) % _PARTS

    def run(self) -> Tensor:
        """(C, K, S, G, D, M) the directions over standardised features, the strongest first."""
        units = self._starts()  # (parts + 1, C, …, M): without each part, then with all
        scale, estimate = torch.ones(units.shape[1:-1]), torch.zeros_like(units)
        for _ in range(_PASSES):
            directions = self._apart(units) @ self._space.whitener / scale[..., None]
            moments, spread, merit = self._pass(directions[:-1])
            estimate = _MEMORY * estimate + without_each(moments @ self._space.whitener)
            order = merit.argsort(dim=-1, descending=True, stable=True)
            estimate = estimate.take_along_dim(order[None, ..., None], dim=-2)
            scale, units = (scale * spread).take_along_dim(order, dim=-1), self._units(estimate)
        return self._apart(units[-1]) @ self._space.whitener / scale[..., None]

    def _starts(self) -> Tensor:
        """The covariance of the bags' means with the labels, shaken for the further directions."""
        data, (_, fits, sides) = self._data, self._targets.shape
        moments = torch.zeros(_PARTS, fits, sides, data.bags.width)
        for rows, batch in data.batches():
            means = torch.stack([bag.mean(0) for bag in batch.split(batch.features)]).cpu()
            own = self._targets[rows, ..., None] * means[:, None, None]
            moments.index_add_(0, self._parts[rows], own)
        units = self._units(without_each(moments @ self._space.whitener))
        sets = min(self._kinds, 2)
        jitter = torch.randn(len(self._shapes), 1, sides, sets, self._kinds, data.bags.width)
        jitter[..., 0, 0, :] = 0
        starts = F.normalize(units[:, None, :, :, None, None] * (1 + _JITTER * jitter), dim=-1)
        if self._space.independent:
            starts = F.normalize(starts + 4 * self._outstanding()[..., None, :, :], dim=-1)
        return starts

    def _outstanding(self) -> Tensor:
        """(C, K, S, D, M) the single features whose peaks stand out among all, or else zeros.

        They need not move a bag's mean with its label, as two concepts do that must occur together.
        """
        width = self._data.bags.width
        totals = torch.zeros(len(self._shapes), *self._targets.shape[1:], 2 * width)
        for rows, batch in self._data.batches():
            if rows.start and torch.rand(()) * len(self._parts) > _SCREENED:
                continue
            raster, values = Raster(batch), batch.features.cpu() * self._space.whitener.diagonal()
            for total, shape in zip(totals, self._shapes, strict=True):
                placements = Placements(raster, shape.window)
                sums = placements.sums(centre(raster, values, shape))
                peaks = [placements.peaks(sums, sign * shape.sharpness) * sign for sign in (1, -1)]
                total += torch.einsum("bks,bm->ksm", self._pulls[rows], torch.cat(peaks, 1))
        totals -= totals.median(-1, keepdim=True).values
        noise = totals.abs().median(-1, keepdim=True).values / 0.6745
        heights, columns = F.pad(totals, (0, self._kinds)).topk(self._kinds)
        clear = heights > noise * math.sqrt(2 * math.log(2 * width))
        rises, falls = (F.one_hot(columns * clear, 2 * width) * clear[..., None]).chunk(2, dim=-1)
        return rises - falls

    def _pass(self, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each part's moments, and each search's spread of sums and the height of its peaks."""
        data, cells = self._data, directions.shape[1:-1]
        weights = directions.flatten(1, -2).to(data.sample.device)
        moments, squares, merit = torch.zeros_like(weights), torch.zeros(cells), torch.zeros(cells)
        for rows, batch in data.batches():
            bags = list(zip(batch.split(batch.features), self._parts[rows].tolist(), strict=True))
            values = torch.cat([bag @ weights[part].T for bag, part in bags]).cpu()
            peaks, variances, pulls = self._peaks(batch, values, self._pulls[rows])
            squares += variances.view(cells)
            merit += torch.einsum("bcksgd,bks->cksgd", peaks, self._pulls[rows])
            for (bag, part), pull in zip(bags, batch.split(batch.to_device(pulls)), strict=True):
                moments[part].addmm_(pull.T, bag)
        spread = (squares / len(self._parts)).sqrt().clamp(min=1e-3)
        return moments.cpu().view(directions.shape), spread, merit / spread

    @torch.enable_grad()
    def _peaks(self, batch: Batch, values: Tensor, pulls: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The bags' peaks, their sums' variances, and each instance's pull on the direction."""
        raster, peaks, variances = Raster(batch), [], []
        by_shape = values.requires_grad_().chunk(len(self._shapes), dim=1)
        for shape, own in zip(self._shapes, by_shape, strict=True):
            placements = Placements(raster, shape.window)
            sums = placements.sums(centre(raster, own, shape))
            peaks.append(placements.peaks(sums, shape.sharpness))
            variances.append((sums.detach().square() * placements.prior).sum((0, 1)))
        found = torch.stack(peaks, 1).unflatten(2, (*pulls.shape[1:], -1, self._kinds))
        each, best = found[..., 0, :].sum(-1), (SHARP * found[..., 1:, :]).logsumexp(-1).sum(-1)
        (gradient,) = torch.autograd.grad(((each + best / SHARP) * pulls[:, None]).sum(), values)
        return found.detach(), torch.stack(variances), gradient

    def _units(self, estimates: Tensor) -> Tensor:
        """Where features are independent a few may carry it all, and the rest is shrunk away."""
        return F.normalize(shrink_each(estimates) if self._space.independent else estimates, dim=-1)

    def _apart(self, units: Tensor) -> Tensor:
        """Gram–Schmidt, so that each direction of a set must find something else."""
        found: list[Tensor] = []
        for unit in units.unbind(-2):
            shared = sum((unit * earlier).sum(-1, keepdim=True) * earlier for earlier in found)
            found.append(F.normalize(unit - shared, dim=-1))
        return torch.stack(found, -2)
