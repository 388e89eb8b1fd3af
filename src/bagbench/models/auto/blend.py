"""Weighs the experts by their outputs for bags that they were not fitted to."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from bagbench.models.auto.objective import Objective

# The gain in log likelihood over a constant that is needed to report a finding, to use all experts,
# and to use the plain ones. They are high, as the folds' fits share bags and gain more by chance.
FOUND, _LIKELY, _HINT = 5.0, 3.0, 0.5
_JOINT = 5.0  # nats by which fitted weights of the families must beat their average
_NEGLIGIBLE = 1e-3  # of the weights' sum


class Blend(NamedTuple):
    weights: Tensor  # (E,) of the experts' outputs as they are
    bias: Tensor  # (O,)
    shares: Tensor  # (E,) of the answer's spread; they sum to 1
    evidence: float  # nats for any expert, against a constant


def blend(
    objective: Objective, outputs: Tensor, priors: Tensor, families: Tensor, plain: int
) -> Blend:
    """From (E, N, O) outputs, and each expert's (E,) prior chance and family.

    This is Bayesian model averaging. Its likelihood is tempered by about its own standard error,
    since no expert is the truth and one that is a little behind is no worse.

    On little evidence, only the first `plain` experts are used. The others search for unusual
    instances, and would find some under any labels.
    """
    centre = outputs.mean(1, keepdim=True)
    spread = (outputs - centre).square().mean((1, 2)).sqrt()
    gain = torch.where(spread > 1e-6 * centre.abs().amax((1, 2)), 1 / spread, 0)
    standard = (outputs - centre) * gain[:, None, None]
    slopes, gains = objective.apart(standard)
    overstated = objective.design_effect(standard[gains.argmax()])
    gains /= overstated
    merits = gains / max(2, math.sqrt(gains.max().clamp(min=0)) / 2) + priors.log()
    evidence = _evidence(gains, priors)

    def calibrated(mixes: Tensor) -> tuple[Tensor, Tensor, float]:
        mixes = mixes * slopes
        mixes = F.normalize(mixes * (mixes > _NEGLIGIBLE * mixes.sum(1, keepdim=True)), p=1)
        weights, bias, gained = objective.jointly(torch.einsum("fe,eno->fno", mixes, standard))
        return weights @ mixes, bias, gained / overstated

    if evidence < _LIKELY:
        merits[plain:] = -torch.inf
        hinted = _evidence(gains[:plain], priors[:plain]) > _HINT
        weights, bias, _ = calibrated(merits.softmax(0)[None] * hinted)
    else:
        weights, bias, gained = calibrated(merits.softmax(0)[None])
        outside = families != families.unique()[:, None]
        jointly = calibrated(merits.masked_fill(outside, -torch.inf).softmax(1))
        if jointly[2] > gained + _JOINT:
            weights, bias, _ = jointly
    shares = weights / weights.sum() if weights.any() else merits.softmax(0)
    belief = 1 / (1 + math.exp(FOUND - 1 - evidence))  # answers tend to a constant without it
    weights, bias = belief * weights * gain, objective.base.lerp(bias, belief)
    return Blend(weights, bias - weights @ centre.squeeze(1), shares, evidence)


def _evidence(gains: Tensor, priors: Tensor) -> float:
    return float((gains + priors.log().log_softmax(0)).logsumexp(0))
