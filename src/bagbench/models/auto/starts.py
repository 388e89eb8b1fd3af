"""Where a search for directions starts."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto import pooling
from bagbench.models.auto.pooling import SHARP
from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.auto.whitening import Space

_JITTER = 0.5  # of the further directions
_SCREENED = 2**17  # instances that are enough to find single features by
_SINGLE = 4.0  # the weight of a feature that stands out, beside the means' direction


def starts(data: TrainingSet, space: Space, targets: Tensor, units: Tensor, kinds: int) -> Tensor:
    """(parts + 1, K, S, G, D, M) from the (parts + 1, K, S, M) `units` that the bags' means give.

    The very first direction is that of the means. The others are shaken, and where features are
    independent, each leans towards one that stands out under the (N, K, S) targets.
    """
    jitter = torch.randn(targets.shape[2], min(kinds, 2), kinds, data.bags.width)
    jitter[:, 0, 0] = 0
    found = F.normalize(units[:, :, :, None, None] * (1 + _JITTER * jitter), dim=-1)
    if not space.independent:
        return found
    single = _outstanding(data, space, targets.clamp(min=0), kinds)
    sets = [single] if kinds == 1 else [F.pad(single[:, :, :-1], (0, 0, 1, 0)), single]
    return F.normalize(found + _SINGLE * torch.stack(sets, 2), dim=-1)


def _outstanding(data: TrainingSet, space: Space, weights: Tensor, kinds: int) -> Tensor:
    """(K, S, D, M) the single features whose peaks stand out among all, or else zeros.

    They need not move a bag's mean with its label, as two concepts do that must occur together.
    """
    width = data.bags.width
    totals = torch.zeros(len(data.windows), *weights.shape[1:], 2 * width)
    for rows, batch, raster in data.parts():
        if rows.start and torch.rand(()) * data.bags.sizes.sum() > _SCREENED:
            continue
        values = batch.features.cpu() * space.whitener.diagonal()
        values = pooling.capped(pooling.centre(raster, values, space.shape))
        for total, placements in zip(totals, map(raster.placements, data.windows), strict=True):
            sums = pooling.deviations(placements, values)
            peaks = [pooling.peaks(placements, sums, sign * SHARP) * sign for sign in (1, -1)]
            total += torch.einsum("bks,bm->ksm", weights[rows], torch.cat(peaks, 1))
    totals -= totals.median(-1, keepdim=True).values
    noise = totals.abs().median(-1, keepdim=True).values / 0.6745
    heights, columns = F.pad((totals / noise.clamp(min=1e-12)).amax(0), (0, kinds)).topk(kinds)
    clear = heights > math.sqrt(2 * math.log(2 * width))
    rises, falls = (F.one_hot(columns * clear, 2 * width) * clear[..., None]).chunk(2, dim=-1)
    return rises - falls
