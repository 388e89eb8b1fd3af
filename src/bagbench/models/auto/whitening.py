"""The spaces in which experts look for instances."""

from typing import NamedTuple

import torch
from torch import Tensor

from bagbench.models.auto.pooling import Baseline, Shape
from bagbench.models.auto.training_set import TrainingSet
from bagbench.models.scan.sample import shrunk_correlation

_RIDGE = 0.5  # of the mean variance: directions with less are mostly rare features that misfire
_OFFSETS = 0.05  # the share of the variance between bags from which they count as offset


class Space(NamedTuple):
    whitener: Tensor  # (M, M) symmetric
    independent: bool  # whether the features' correlations are mere chance
    baseline: Baseline

    @property
    def shape(self) -> Shape:
        """By which a search centres the instances, whatever their window."""
        return Shape(3, 3, self.baseline)


def spaces(data: TrainingSet) -> list[Space]:
    """One for each `Baseline` in turn, as far as bags are offset and neighbours are alike."""
    sample = data.sample
    found = [_space(sample, len(sample), Baseline.COHORT)]
    _, owners, counts = data.owners.unique(return_inverse=True, return_counts=True)
    owners, free = owners.to(sample.device), len(sample) - len(counts)
    sums = sample.new_zeros(len(counts), sample.shape[1]).index_add_(0, owners, sample)
    within = sample - (sums / counts[:, None].to(sums))[owners]
    variance = float(within.square().mean()) * len(sample) / max(free, 1)
    if data.tiles is not None:
        found.append(Space(_whitener(data.tiles.double(), variance), False, Baseline.BAG))
        found.append(_space(within, free, Baseline.SURROUNDINGS))
    elif free and variance < (1 - _OFFSETS) * sample.square().mean():
        found.append(_space(within, free, Baseline.BAG))
    return found


def _space(rows: Tensor, count: int, baseline: Baseline) -> Space:
    covariance = (rows.T @ rows).double().cpu() / count
    spread = covariance.diagonal().sqrt().clamp(min=0.05)
    correlation = shrunk_correlation(covariance / torch.outer(spread, spread), count)
    if correlation is None:
        return Space(torch.diag(1 / spread).float(), True, baseline)
    covariance = correlation * torch.outer(spread, spread)
    return Space(_whitener(covariance, float(covariance.diagonal().mean())), False, baseline)


def _whitener(covariance: Tensor, variance: float) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    variances = variances.clamp(min=0)
    gains: Tensor = variances.sqrt() / (variances + _RIDGE * variance)
    return torch.mm(axes * gains, axes.T).float()
