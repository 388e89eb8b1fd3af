"""The convolutional CRF of Cui et al., section 3.3, on a grid with holes."""

import math

import torch
from torch import Tensor

from bagbench.bags.batch import Batch
from bagbench.models.gated import softmax_by_bag

_OFFSETS = [(dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dx or dy]


def smooth(batch: Batch, values: Tensor, sigma: float, softmax: bool = False) -> Tensor:
    """C(·) for (T, ...) values: a normalised 3×3 Gaussian over each bag's grid.

    A place without a patch holds zero, as in a dense convolution. Neighbours are gathered, so the
    cost follows the patches and not the area that they span.
    """
    weights = [math.exp(-(dx**2 + dy**2) / (2 * sigma**2)) for dx, dy in _OFFSETS]
    neighbours = batch.to_device(batch.neighbours(_OFFSETS).T + 1)  # 0 is no patch
    total = softmax_by_bag(batch, values) if softmax else values
    padded = torch.cat([torch.zeros_like(total[:1]), total])
    for weight, rows in zip(weights, neighbours, strict=True):
        total = total.add(padded.index_select(0, rows), alpha=weight)
    return total / (1 + sum(weights))
