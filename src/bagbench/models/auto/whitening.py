"""The spaces in which experts look for instances."""

from typing import NamedTuple

import torch
from torch import Tensor

from bagbench.models.auto.pooling import Baseline
from bagbench.models.scan.sample import shrunk_correlation

_RIDGE = 0.5  # of the mean variance: directions with less are mostly rare features that misfire
_OFFSETS = 0.05  # the share of the variance between bags from which they count as offset


class Space(NamedTuple):
    whitener: Tensor  # (M, M) symmetric
    independent: bool  # whether the features' correlations are mere chance
    baselines: tuple[Baseline, ...]


def spaces(sample: Tensor, owners: Tensor, smooth: bool) -> list[Space]:
    """The space of raw instances, and a within-bag one if bags are offset or `smooth`."""
    found = [_space(sample, len(sample), (Baseline.COHORT,))]
    _, owners, counts = owners.unique(return_inverse=True, return_counts=True)
    owners, free = owners.to(sample.device), len(sample) - len(counts)
    sums = sample.new_zeros(len(counts), sample.shape[1]).index_add_(0, owners, sample)
    within = sample - (sums / counts[:, None].to(sums))[owners]
    inside = within.square().sum() / max(free, 1)
    if free and (smooth or inside < (1 - _OFFSETS) * sample.square().sum() / len(sample)):
        found.append(_space(within, free, (Baseline.BAG, Baseline.SURROUNDINGS)[: 1 + smooth]))
    return found


def _space(rows: Tensor, count: int, baselines: tuple[Baseline, ...]) -> Space:
    covariance = (rows.T @ rows).double().cpu() / count
    spread = covariance.diagonal().sqrt().clamp(min=0.05)
    correlation = shrunk_correlation(covariance / torch.outer(spread, spread), count)
    if correlation is None:
        return Space(torch.diag(1 / spread).float(), True, baselines)
    variances, axes = torch.linalg.eigh(correlation * torch.outer(spread, spread))
    variances = variances.clamp(min=0)
    gains = variances.sqrt() / (variances + _RIDGE * variances.mean())
    return Space((axes * gains @ axes.T).float(), False, baselines)
