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
