"""What the training bags' maps say of a lesion: which bags hold it, and whether it is compact.

A lesion adds a tail to its bag's scores, where a diffuse signal moves them all.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.bags.batch import Batch

_AROUND = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
_NEIGHBOUR_WEIGHT = 4.0  # relative to an instance's own, per unit of their correlation
_SIGNIFICANT = 2.5  # standard errors
_ONE_SIDED = 0.9  # the share from which the answer rests on one side's instances alone
_WHOLE_SHARE = 0.25  # the whole-bag experts' share at which a lead of one side stops counting
_LOCAL_SHARE = 0.05  # the local experts' share from which their map is used alone
_SCATTERED, _COMPACT = 0.25, 0.55  # of a lesion's score, that its instances' neighbours share


def smoothed(batch: Batch, scores: Tensor, resemblance: float) -> Tensor:
    """(T, O) scores, averaged with their neighbours'."""
    if batch.positions is None or not resemblance:
        return scores
    sums, counts = _around(batch, scores)
    return (scores + _NEIGHBOUR_WEIGHT * resemblance * sums) / (
        1 + _NEIGHBOUR_WEIGHT * resemblance * counts
    )


def tails(batch: Batch, down: Tensor, neither: Tensor, up: Tensor) -> Tensor:
    """(B, 3, 2, 4, O) three measures of each bag's lower and upper tail, in four maps.

    The (2, T, O) scores, as windows pool them and alone, are those of the experts that look for
    instances that lower the answer, of those on whole bags, and of those that look for instances
    that raise it. The maps are of all three, and of all but the last, the first and the second.

    The measures are the length of the pooled scores' tail, the variance in the tail of the scores
    alone, and their covariance there with the neighbours'.
    """
    owner, sizes = torch.repeat_interleave(batch.sizes), batch.sizes[:, None, None, None]

    def means(values: Tensor) -> Tensor:
        return values.new_zeros(len(sizes), *values.shape[1:]).index_add_(0, owner, values) / sizes

    maps = torch.stack([down + neither + up, down + neither, neither + up, down + up], 2)
    maps = maps.transpose(0, 1) - means(maps.transpose(0, 1))[owner]
    pooled, alone = torch.stack([-maps, maps], 2).unbind(1)
    near = torch.zeros_like(alone)
    if batch.positions is not None:
        sums, counts = _around(batch, alone.flatten(1))
        near = (sums / counts.clamp(min=1)).view_as(alone)
    length = means(pooled.relu() ** 4) ** 0.25
    return torch.stack([length, means(alone.relu() * alone), means(alone.relu() * near)], 1)


@dataclass(frozen=True)
class Tails:
    measured: Tensor  # by `tails`, for N bags
    residuals: Tensor  # (N, O)
    down: float  # the share of the experts that look for instances that lower the answer
    up: float

    def holders(self) -> Tensor:
        """(2,) whether bags with low labels hold a lesion, and whether those with high ones do."""
        lengths = self.measured[:, 0]
        lower, upper = self._standard_errors(lengths[:, [0, 1], [1, 2]])
        if lower < -_SIGNIFICANT and upper > _SIGNIFICANT and max(self.down, self.up) < _ONE_SIDED:
            return torch.tensor([True, True])
        # Either side sees a diffuse signal, so its lead counts only if whole bags' experts lag.
        lead = (self.up - self.down) * max(0, 1 - (1 - self.up - self.down) / _WHOLE_SHARE)
        wider = self._standard_errors(lengths[:, :, :1].sum(1)) + _SIGNIFICANT * lead
        return torch.cat([wider < -_SIGNIFICANT, wider > _SIGNIFICANT]).flatten()

    def compactness(self) -> float:
        """From 0, if the instances that go with the labels lie apart, to 1 if they lie together.

        The whole-bag experts were fitted to these bags, so their map counts only if no other does.
        """
        moments = self.measured[:, 1:, :, 3 if self.down + self.up > _LOCAL_SHARE else 0]
        if not self._standard_errors(moments[:, 1]).abs().max() > _SIGNIFICANT:
            return 0.0
        variances, covariances = (moments * self.residuals[:, None, None]).sum(0)
        shared = (covariances * variances).sum() / variances.square().sum().clamp(min=1e-300)
        return float(((shared - _SCATTERED) / (_COMPACT - _SCATTERED)).clamp(0, 1))

    def _standard_errors(self, values: Tensor) -> Tensor:
        """(K, O) by how many each of (N, K, O) values is correlated with the residuals."""
        units = F.normalize(values - values.mean(0), dim=0)
        correlations = (units * F.normalize(self.residuals, dim=0)[:, None]).sum(0)
        return correlations * ((len(values) - 2) / (1 - correlations**2).clamp(min=1e-9)).sqrt()


def _around(batch: Batch, values: Tensor) -> tuple[Tensor, Tensor]:
    """(T, D) the sums over each instance's neighbours, and (T, 1) their number."""
    around = batch.neighbours(_AROUND)
    present = (around >= 0)[..., None].to(values)
    return (values[around] * present).sum(1), present.sum(1)
