"""Empirical Bayes shrinkage, which decides how sparse a direction is."""

import math

import torch
from torch import Tensor


def shrink(scores: Tensor) -> Tensor:
    """(F, M) z-scores to their posterior means, up to a positive factor for each row.

    A coordinate is zero, or with probability π Gaussian with variance τ². π runs from one feature
    in M to all of them, and the pair that explains the last row best serves every row.
    """
    width = scores.shape[1]
    shares = torch.logspace(-math.log2(width), 0, width.bit_length(), 2, dtype=scores.dtype)
    variances = torch.logspace(-2, 6, 33, dtype=scores.dtype)
    slabs = _log_bayes_factors(scores[-1], variances[:, None])  # (V, M)
    fits = torch.logaddexp(slabs + shares.log()[:, None, None], (-shares).log1p()[:, None, None])
    share, variance = divmod(int(fits.sum(2).argmax()), len(variances))
    odds = _log_bayes_factors(scores, variances[variance]) + shares[share].logit()
    return odds.sigmoid() * scores


def _log_bayes_factors(scores: Tensor, variance: Tensor) -> Tensor:
    return (scores.square() * variance / (1 + variance) - variance.log1p()) / 2


def shrink_each(sums: Tensor, margins: Tensor) -> Tensor:
    """As `shrink`, on a coarser grid, for (F, ..., M) many directions with noise of any scale.

    Most coordinates are taken to be noise, so their median gives its scale. A dense direction then
    looks like noise too, and chance can make it sparse, unless that needs (...) `margins` in nats.
    """
    noise = sums[-1].abs().median(-1, keepdim=True).values / 0.6745
    scores = sums / noise.maximum(1e-3 * sums[-1].abs().amax(-1, keepdim=True)).clamp(min=1e-30)
    shares = torch.logspace(-math.log2(sums.shape[-1]), 0, 5, 2).repeat_interleave(5)[:, None]
    variances = torch.logspace(-1, 3, 5).repeat(5)[:, None]
    slabs = _log_bayes_factors(scores[-1, ..., None, :], variances)
    fits = torch.logaddexp(slabs + shares.log(), (-shares).log1p()).sum(-1)
    best = (fits - margins[..., None] * (shares[:, 0] < 1)).argmax(-1)
    return (_log_bayes_factors(scores, variances[best]) + shares[best].logit()).sigmoid() * scores
