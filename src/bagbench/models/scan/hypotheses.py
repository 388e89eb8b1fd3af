"""Given a direction: which window, and how large a shift?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.scan.noise import Noise
from bagbench.models.scan.raster import WHOLE_BAG, Raster, Window
from bagbench.models.scan.sample import Sample

KEPT = 64  # hypotheses in a fitted model


@dataclass(frozen=True)
class Mixture:
    """H weighted hypotheses, each a window and a shift, and the map from their ratio to a logit."""

    noise: Noise
    windows: Tensor  # (H, 2)
    shifts: Tensor  # (H,)
    log_weights: Tensor  # (H,)
    slope: float
    bias: float
    generative: bool  # whether the training bags bore the one-window model out

    @property
    def mean_shift(self) -> float:
        """In the units of the projections."""
        return float(self.log_weights.exp() @ self.shifts) * self.noise.scale

    def log_ratios(self, raster: Raster, values: Tensor) -> tuple[Tensor, Tensor]:
        """(B,) log likelihood ratios, and (T,) each instance's chance of lying in the window."""
        ratios, covers = [], []
        for window, members in self._groups():
            placements = raster.placements(window)
            sums = placements.sums(self.noise.evidence(values, self.shifts[members]))
            odds = (sums + self.log_weights[members]).logsumexp(2, True) + placements.log_prior
            ratios.append(odds.logsumexp((1, 2)))
            covers.append(placements.spread(odds.softmax(1)).squeeze(1))
        by_window = torch.stack(ratios)
        shares = by_window.softmax(0)[:, raster.owner]
        return by_window.logsumexp(0), (shares * torch.stack(covers)).sum(0).clamp(max=1)

    def local_shift(self, raster: Raster, values: Tensor) -> Tensor:
        """(T,) the mean of the best window's placements over each instance, in the noise's units.

        It leaves out the size of the shift, which means nothing once a slope rescales the ratios.
        """
        window = self._groups()[0][0]
        shifts = ((values - self.noise.location) / self.noise.scale)[:, None]
        if window == WHOLE_BAG:
            return shifts.squeeze(1)
        placements = raster.placements(window)
        sums = placements.spread(placements.sums(shifts))
        return (sums / placements.spread(placements.counts)).squeeze(1)

    def _groups(self) -> list[tuple[Window, Tensor]]:
        live = self.log_weights.isfinite()
        windows = dict.fromkeys((rows, columns) for rows, columns in self.windows[live].tolist())
        return [(w, live & (self.windows == torch.tensor(w)).all(1)) for w in windows]


@dataclass(frozen=True)
class Weighing:
    mixture: Mixture
    evidence: float  # log marginal likelihood of the bags, over that of pure background
    fit: float  # log likelihood of the labels, over that of their base rate
    ranking: list[Window]  # best first


def weigh(
    sample: Sample, values: Tensor, background: Tensor, windows: Sequence[Window], shifts: int
) -> Weighing:
    """Weigh each window with each of so many shifts, given the (T,) projections `values`.

    `background` is each instance's chance of being unshifted. The weights are the posterior of the
    one-window model, unless the labels speak clearly for a hypothesis with a slope and a bias of
    its own. Then that model is wrong, as it is where neighbours resemble each other.
    """
    sizes = torch.logspace(math.log10(0.05), math.log10(20), shifts, dtype=torch.float64)
    hypotheses = torch.tensor(windows).repeat_interleave(shifts, 0), sizes.repeat(len(windows))
    labels = sample.labels
    base = float(labels.double().mean().logit())
    chance = label_likelihood(labels, torch.full((len(labels),), base))

    light = Noise.gaussian(values, background)
    noise = light.or_heavier(values, background)
    ratios = _log_ratios(sample, values, noise, windows, sizes)  # (N, H)
    totals = ratios[labels].sum(0)
    logits = (ratios + totals.log_softmax(0)).logsumexp(1) + base
    fit = float(label_likelihood(labels, logits) - chance)
    evidence = float(totals.logsumexp(0)) - math.log(len(totals))

    if noise != light:  # under a t, the evidence of an extreme instance falls again
        ratios = _log_ratios(sample, values, light, windows, sizes)
    slopes, biases, fits = _calibrate(ratios, labels)
    fits -= chance + math.log(len(labels))  # Schwarz's price of two parameters
    generative = float(fits.max()) - math.log(len(fits)) <= fit
    merits = totals if generative else fits
    kept = merits.argsort(descending=True, stable=True)[: KEPT if generative else 1]
    kept = kept[merits[kept] > merits.max() - 10]
    weights = merits[kept].log_softmax(0)
    mixture = Mixture(noise, hypotheses[0][kept], hypotheses[1][kept], weights, 1.0, base, True)
    if not generative:
        slope, bias, fit = float(slopes[kept]), float(biases[kept]), float(fits[kept])
        mixture = replace(mixture, noise=light, slope=slope, bias=bias, generative=False)
    order = merits.view(len(windows), shifts).amax(1).argsort(descending=True, stable=True)
    return Weighing(mixture, evidence, fit, [windows[index] for index in order])


def label_likelihood(labels: Tensor, logits: Tensor) -> Tensor:
    """The log likelihood of (N,) labels under (..., N) logits."""
    return F.logsigmoid(torch.where(labels, logits, -logits)).sum(-1)


def _log_ratios(
    sample: Sample, values: Tensor, noise: Noise, windows: Sequence[Window], shifts: Tensor
) -> Tensor:
    """(N, windows × shifts) each bag's log likelihood ratio under each hypothesis."""
    batches = []
    for raster, part in sample.by_raster(values):
        evidence = noise.evidence(part, shifts).float()
        each = map(raster.placements, windows)
        ratios = [log_total(own.sums(evidence).add_(own.log_prior.float())) for own in each]
        batches.append(torch.cat(ratios, 1).double())
    return torch.cat(batches)


def log_total(placements: Tensor) -> Tensor:
    """The log-sum-exp of (B, P, D) over placements, which it overwrites."""
    peak = placements.amax(1, keepdim=True)
    total = placements.sub_(peak).clamp_(min=-60).exp_().sum(1)  # the floor avoids slow denormals
    return total.log() + peak.flatten(1)


def _calibrate(ratios: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Platt's scaling of each of the (N, H) columns: its slope, bias and log likelihood."""
    spread, centre = torch.std_mean(ratios, dim=0)
    spread = spread.clamp(min=1e-9)
    x = ((ratios - centre) / spread).T  # (H, N)
    ones = float(labels.sum())
    targets = torch.where(labels, (ones + 1) / (ones + 2), 1 / (len(labels) - ones + 2))
    slope = x.new_zeros(len(x), 1)
    bias = slope + labels.double().mean().logit()
    for _ in range(8):  # Newton's method, with a weak ridge on both so that it cannot run away
        chances = (slope * x + bias).sigmoid()
        error, weight = targets - chances, chances * (1 - chances)
        weighted = weight * x
        xx, x1, one = (v.sum(1, keepdim=True) for v in (weighted * x, weighted, weight))
        xx, one = xx + 0.1, one + 0.1
        along, level = (error * x).sum(1, keepdim=True) - 0.1 * slope, error.sum(1, keepdim=True)
        determinant = xx * one - x1.square()
        slope = (slope + (one * along - x1 * level) / determinant).clamp(min=1e-3)
        bias = bias + (xx * level - x1 * along) / determinant
    fits = label_likelihood(labels, slope * x + bias)
    slopes = slope.squeeze(1) / spread
    return slopes, bias.squeeze(1) - slopes * centre, fits
