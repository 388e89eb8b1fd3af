"""Synthetic points with the distribution of the training rows, which copy none of them.

They are stored with the weights, so they must reveal no patient's features. They are drawn from a
mixture of Gaussians and reveal only that: means of many bags, and one covariance of low rank.
"""

import torch
from torch import Tensor

_MIN_BAGS = 5  # bags behind each mean, and rows behind each axis of the covariance
_ROWS = 8192  # that are enough to fit the mixture
_BLUR = 0.2  # standard deviations of noise at least, for rows that many bags have in common


def draw_landmarks(rows: Tensor, owners: Tensor, count: int, spread: float = 1.0) -> Tensor:
    """(L, P), at most `count`, for (R, P) standardised rows from the bags `owners`.

    They scatter about the means by `spread` times as much as the rows do.
    """
    device, chosen = rows.device, torch.randperm(len(rows))[:_ROWS]
    rows, count = rows.cpu()[chosen], min(count, 4 * len(rows))
    centres, nearest = _clusters(rows, owners[chosen], count)
    residuals, rank = rows - centres[nearest], min(len(rows) // _MIN_BAGS, rows.shape[1], 256)
    axes = rows[:0]
    if rank:
        _, lengths, units = torch.svd_lowrank(residuals, rank)
        axes = (units * lengths).T / len(rows) ** 0.5
    rest = residuals.square().mean() - axes.square().sum() / rows.shape[1]
    noise = torch.randn(count, rows.shape[1]) * rest.clamp(min=_BLUR**2).sqrt()
    noise += torch.randn(count, rank) @ axes
    return (centres[torch.arange(count) % len(centres)] + spread * noise).to(device)


def _clusters(rows: Tensor, owners: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """k-means that drops clusters until each spans enough bags: the means, and each row's."""
    centres, bags = rows[: max(1, min(most, len(rows) // _MIN_BAGS))], int(owners.max()) + 1
    while True:
        nearest = torch.addmm(centres.square().sum(1), rows, centres.T, alpha=-2).argmin(1)
        counts = (nearest * bags + owners).bincount(minlength=len(centres) * bags).view(-1, bags)
        sizes = counts.sum(1).clamp(min=1)
        centres = torch.zeros_like(centres).index_add_(0, nearest, rows) / sizes[:, None]
        effective = counts.sum(1).square() / counts.square().sum(1).clamp(min=1)  # Kish's number
        few = int((effective < _MIN_BAGS).sum())
        if not few or len(centres) == 1:
            return centres, nearest
        centres = centres[effective.argsort(stable=True)[(few + 2) // 3 :]]
