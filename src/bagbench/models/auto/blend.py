"""Weighs the experts by their outputs for bags that they were not fitted to."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto.objective import Objective

# The gain in log likelihood over a constant that is needed to report a finding, and those between
# which the searching experts come into use. They are high, as the folds' fits share bags and gain
# more by chance.
FOUND, _SEARCHING = 5.0, (1.5, 3.5)
_JOINT = 5.0  # nats by which fitted weights of the families must beat their average
_NEGLIGIBLE = 1e-3  # of the weights' sum


class Blend(NamedTuple):
    weights: Tensor  # (E,) of the experts' outputs as they are
    bias: Tensor  # (O,)
    shares: Tensor  # (E,) of the answer's spread; they sum to 1
    gains: Tensor  # (E,) nats of each expert alone, against a constant
    merits: Tensor  # (E,) the log of its tempered posterior chance, up to a constant
    evidence: float  # nats for any expert


def blend(
    objective: Objective, outputs: Tensor, priors: Tensor, families: Tensor, plain: int
) -> Blend:
    """From (E, N, O) outputs, and each expert's (E,) prior chance and family.

    This is Bayesian model averaging. Its likelihood is tempered by about its own standard error,
    since no expert is the truth and one that is a little behind is no worse.

    On little evidence, only the first `plain` experts are used. The others search for unusual
    instances, and would find some under any labels. No slope is taken to be less than its standard
    error: a few patients can hide a signal from cross-validation that still ranks new bags.
    """
    centre = outputs.mean(1, keepdim=True)
    spread = (outputs - centre).square().mean((1, 2)).sqrt()
    gain = torch.where(spread > 1e-6 * centre.abs().amax((1, 2)), 1 / spread, 0)
    standard = (outputs - centre) * gain[:, None, None]
    slopes, gains = objective.apart(standard)
    overstated = objective.design_effect((objective.residuals * standard[gains.argmax()]).sum(1))
    gains, least = gains / overstated, objective.standard_error * overstated**0.5
    merits = gains / max(2, math.sqrt(gains.max().clamp(min=0)) / 2) + priors.log()
    evidence = float((gains + priors.log().log_softmax(0)).logsumexp(0))

    def calibrated(mixes: Tensor) -> tuple[Tensor, Tensor, float]:
        mixes = mixes * slopes.clamp(min=least) * (gain > 0)
        mixes = F.normalize(mixes * (mixes > _NEGLIGIBLE * mixes.sum(1, keepdim=True)), p=1)
        weights, bias, gained = objective.jointly(torch.einsum("fe,eno->fno", mixes, standard))
        return weights.clamp(min=least if len(mixes) == 1 else 0) @ mixes, bias, gained / overstated

    searching = min(max((evidence - _SEARCHING[0]) / (_SEARCHING[1] - _SEARCHING[0]), 0), 1)
    mix = F.pad(merits[:plain].softmax(0), (0, len(merits) - plain)).lerp(
        merits.softmax(0), searching
    )
    weights, bias, gained = calibrated(mix[None])
    if evidence > FOUND:
        outside = families != families.unique()[:, None]
        jointly = calibrated(merits.masked_fill(outside, -torch.inf).softmax(1))
        if jointly[2] > gained + _JOINT:
            weights, bias, _ = jointly
    shares = weights / weights.sum() if weights.any() else mix
    belief = 1 / (1 + math.exp(FOUND - 1 - evidence))  # answers tend to a constant without it
    weights, bias = belief * weights * gain, objective.base.lerp(bias, belief)
    return Blend(weights, bias - weights @ centre.squeeze(1), shares, gains, merits, evidence)
