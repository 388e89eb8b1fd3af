"""What a fit may say of its signal. Each claim has a test of its own, on held-out bags.

A lesion adds a tail to its bag's scores, where a diffuse signal moves them all. The instances of a
compact lesion also have neighbours that score high.
"""

from collections.abc import Sequence
from enum import IntEnum

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto.pooling import SHARP, neighbours
from bagbench.models.auto.training_set import Part, TrainingSet

_SIGNIFICANT = 2.5  # standard errors
_TAIL = 1.5  # the sharpness at which a bag's highest instances are averaged
_DIFFUSE = 0.5  # a signal is diffuse if its tails grow by less than this share of the mean's shift
_LOPSIDED = 1.5  # a small lesion adds over so many times as much to the upper tail as to the lower
_COMPACT, _SCATTERED = 0.15, 0.3  # of a lesion's score that neighbours have: at least, and at most
DECISIVE = 5.0  # nats by which a family must beat all others for a finding to describe it


class Claim(IntEnum):
    """The numbers are stored with the weights."""

    SIGNAL, TOGETHER, LOCAL, DIFFUSE, SPREAD, COMPACT, SCATTERED, KINDS = range(8)


_WORDS = {
    Claim.SIGNAL: "Found a signal.",
    Claim.TOGETHER: "It is in two kinds of instance that occur together.",
    Claim.LOCAL: "It lies in some of the instances of bags with {holders}.",
    Claim.DIFFUSE: "It is diffuse: most or all of a bag's instances are shifted.",
    Claim.SPREAD: "It is in the spread or the extremes of the features.",
    Claim.COMPACT: "They form compact lesions.",
    Claim.SCATTERED: "They are scattered.",
    Claim.KINDS: "They are of more than one kind.",
}
_DESCRIBED = {"two kinds": Claim.TOGETHER, "range": Claim.SPREAD}  # families
_NONE = "No finding: cross-validation on the training bags cannot rule out chance."


def in_words(claims: Sequence[int], holders: Sequence[str]) -> str:
    text = " ".join(_WORDS[Claim(claim)] for claim in claims)
    return text.format(holders=" and with ".join(holders)) or _NONE


def measure(part: Part, maps: Tensor) -> Tensor:
    """(B, 5, S) from a (2, T, S) map for each side of the labels, as windows pool it and alone.

    The first measure is the mean. The others are from that mean: to the peak, to the lowest and
    the highest instances, and to the neighbours of the highest.
    """
    _, batch, raster = part
    near = raster.means(maps[1])[raster.owner]  # for an instance without neighbours
    if batch.positions is not None:
        sums, counts = neighbours(raster, maps[1])
        near = torch.where(counts > 0, sums / counts, near)
    rows = []
    for bag in torch.cat([maps, near[None]]).split(batch.sizes.tolist(), dim=1):
        pooled, alone, beside = bag - bag.mean(1, keepdim=True)
        lowest, highest = (-_TAIL * alone).softmax(0), (_TAIL * alone).softmax(0)
        tails = (
            (SHARP * pooled).softmax(0) * pooled,
            -lowest * alone,
            highest * alone,
            highest * beside,
        )
        rows.append(torch.cat([bag[1].mean(0)[None], torch.stack(tails).sum(1)]))
    return torch.stack(rows)


class Tests:
    """Whether the (N, 5, S) measures of bags go with their sides' (N, S) residuals."""

    def __init__(self, measured: Tensor, residuals: Tensor, data: TrainingSet) -> None:
        self._measured, self._objective = measured, data.objective
        self._has_windows, self._has_classes = len(data.windows) > 1, data.task.has_classes
        logs = torch.tensor(data.bags.sizes).double().log()[:, None]
        self._size = F.normalize(logs - logs.mean(), dim=0, eps=1e-6)
        self._residuals = self._unit(residuals)

    def claims(self, gains: Tensor, families: Sequence[str]) -> tuple[list[Claim], Tensor]:
        """The claims about a signal, and whether the bags on each of the (S,) sides hold a lesion.

        `gains` has the nats of each expert, and `families` its family.
        """
        mean, peak, low, high, near = self._measured.unbind(1)
        best = {
            name: gains[torch.tensor([f == name for f in families])].max() for name in set(families)
        }
        first, second = sorted(best, key=lambda name: (-float(best[name]), name))[:2]
        winner = first if (lead := best[first] - best[second]) > DECISIVE else ""
        if winner in _DESCRIBED:
            return [Claim.SIGNAL, _DESCRIBED[winner]], torch.zeros(mean.shape[1], dtype=torch.bool)
        # A small lesion raises its bag's peak. One in most of a bag raises the mean, and
        # leaves the rest behind as a lower tail.
        small = self._rises(peak) & (self._errors(peak - _DIFFUSE * mean) > 0)
        # Mere wider noise raises the peak too, but neither one tail alone nor the mean, and the
        # range family explains it as well as any.
        small &= (
            (self._errors(high - _LOPSIDED * low) > 1)
            | self._rises(mean)
            | (best[first] > best["range"] + DECISIVE)
        )
        large = self._rises(mean) & self._rises(low) & (self._errors(low - _DIFFUSE * mean) > 0)
        if not (holders := small | large).any():
            is_diffuse = self._diffuse(mean, low, high).any()
            return [Claim.SIGNAL, Claim.DIFFUSE] if is_diffuse else [Claim.SIGNAL], holders
        claims = [Claim.SIGNAL, Claim.LOCAL]
        compact = self._rises(near) & (self._errors(near - _COMPACT * high) > 0)
        if self._has_windows and compact[holders].all():
            claims.append(Claim.COMPACT)
        elif (
            self._has_windows and (self._rises(_SCATTERED * high - near) & ~compact)[holders].all()
        ):
            claims.append(Claim.SCATTERED)
        if winner == "any kind" and lead > 2 * DECISIVE:  # it also wins if one search went astray
            claims.append(Claim.KINDS)
        return claims, holders

    def _diffuse(self, mean: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """(S,) whether the tails change too little for a lesion in half of a bag, or in less.

        Such a lesion that raised the mean by d would lengthen each tail by about `_TAIL` × d².
        """
        rise = 2 * (mean * self._residuals).sum(0) / len(mean) ** 0.5  # d, between the sides
        allowed = (_TAIL * rise).clamp(0, _DIFFUSE) * mean
        bounds = [self._rises(allowed + tail) for tail in (low, -low, high, -high)]
        if not self._has_classes:  # a share from none to all makes middling labels' bags widest
            bounds.append(~self._rises(low + high, self._unit(-self._residuals.square())))
        return torch.stack(bounds).all(0)

    def _rises(self, values: Tensor, units: Tensor | None = None) -> Tensor:
        return self._errors(values, units) > _SIGNIFICANT

    def _errors(self, values: Tensor, units: Tensor | None = None) -> Tensor:
        """(S,) by how many standard errors (N, S) values go with the residuals, or `units`."""
        terms = self._unit(values) * (self._residuals if units is None else units)
        correlations = terms.sum(0)
        effects = torch.tensor([self._objective.design_effect(side) for side in terms.T])
        return (
            correlations
            * (max(len(terms) - 3, 0) / effects / (1 - correlations**2).clamp(min=1e-9)).sqrt()
        )

    def _unit(self, values: Tensor) -> Tensor:
        """Without what the bags' sizes explain: a larger bag has longer tails, lesion or not."""
        values = values - values.mean(0)
        return F.normalize(values - self._size * (self._size * values).sum(0), dim=0, eps=1e-6)
