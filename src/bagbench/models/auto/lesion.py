"""The map of a lesion: each instance's odds of lying in a window whose scores are raised.

In a lesion, the scores' density is taken to be the background's times exp(slope × capped score).
Under Gaussian noise and a wide cap, that is a shift by the slope.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from bagbench.models.auto.fitted import Fitted
from bagbench.models.auto.pooling import CAPS
from bagbench.models.scan.raster import Raster, Window

_SLOPES = 0.5, 0.7, 1.0, 1.4, 2.0, 2.8
_LEVEL = 0.25  # the quantile that gives a bag's level, which a lesion in most of it hardly moves
_ROUNDS = 20


class Lesion(Fitted):
    background: Tensor  # the scores' mean and deviation, the usual level, and how far levels count
    tilts: Tensor  # (3, H) slopes, caps and log normalisers; one is kept
    windows: Tensor  # (W, 2), or empty if there is no lesion to map
    log_shares: Tensor  # (W,) of the windows among lesions

    def fit(
        self, parts: Sequence[tuple[Raster, Tensor]], holding: Tensor, windows: list[Window]
    ) -> None:
        """From each batch's (T,) scores, and which of the (N,) bags hold a lesion.

        The other bags' levels differ by offsets alone. A bag's level is taken off its scores as
        far as offsets explain the levels of all bags.
        """
        levels = torch.cat([_levels(*part) for part in parts])
        squares = (levels - (usual := levels[~holding].mean())).square()
        trust = (squares[~holding].mean() / squares.mean().clamp(min=1e-12)).clamp(max=1)
        self.background = torch.tensor([0, 1, usual, trust], dtype=torch.float64)
        powers = torch.tensor([1, 2])
        moments = [raster.means(self._standard(raster, own) ** powers) for raster, own in parts]
        mean, square = torch.cat(moments)[~holding].mean(0)
        self.background[:2] = torch.stack([mean, (square - mean**2).clamp(min=1e-12).sqrt()])
        self.tilts = torch.tensor([(s, cap, 0) for s in _SLOPES for cap in CAPS]).double().T
        totals = [raster.means(self._evidence(raster, own).exp()) for raster, own in parts]
        self.tilts[2] = torch.cat(totals)[~holding].mean(0).log()

        ratios = torch.cat([self._log_ratios(*part, windows) for part in parts])[holding]
        shares = ratios.new_zeros(ratios.shape[1:])
        for _ in range(_ROUNDS):  # EM for each tilt, with one more bag that has every window
            counts = (ratios + shares).softmax(1).sum(0) + 1 / len(windows)
            shares = counts.log().log_softmax(0)
        best = int((ratios + shares).logsumexp(1).sum(0).argmax())
        self.tilts, self.log_shares = self.tilts[:, [best]], shares[:, best].clone()
        self.windows = torch.tensor(windows)

    def forward(self, raster: Raster, scores: Tensor) -> Tensor:
        """(T, 1) the odds, as the standard deviations at which one instance would have them."""
        evidence, odds = self._evidence(raster, scores), []
        for window, share in zip(self.windows.tolist(), self.log_shares.tolist(), strict=True):
            placements = raster.placements(tuple(window))
            covered = placements.log_spread(placements.sums(evidence))
            odds.append(covered + share - math.log(math.prod(window)))
        slope, _, normaliser = self.tilts.cpu().unbind()
        return torch.add(torch.stack(odds).logsumexp(0), normaliser) / slope

    def _standard(self, raster: Raster, scores: Tensor) -> Tensor:
        """(T,) to (T, 1)."""
        mean, spread, usual, trust = self.background.tolist()
        offsets = _levels(raster, scores).sub(usual).mul(trust)
        return (scores - offsets[raster.owner]).sub(mean).div(spread)[:, None]

    def _evidence(self, raster: Raster, scores: Tensor) -> Tensor:
        """(T, H) each instance's log density ratio."""
        slopes, caps, normalisers = self.tilts.cpu().unbind()
        return slopes * caps * (self._standard(raster, scores) / caps).tanh() - normalisers

    def _log_ratios(self, raster: Raster, scores: Tensor, windows: list[Window]) -> Tensor:
        """(B, W, H) of each bag holding one such window."""
        evidence, each = self._evidence(raster, scores), map(raster.placements, windows)
        return torch.stack([(own.sums(evidence) + own.log_prior).logsumexp(1) for own in each], 1)


def _levels(raster: Raster, scores: Tensor) -> Tensor:
    return torch.stack([bag.quantile(_LEVEL) for bag in scores.split(raster.sizes.tolist())])
